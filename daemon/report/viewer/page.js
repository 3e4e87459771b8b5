// The page around the flamegraph: its controls, headline, search and tooltip.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function findElement(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) {
    throw new Error(`the page lacks #${id}`);
  }
  return found;
}

/** @param {string} id */
function part(id) {
  return findElement(id, HTMLElement);
}

/**
 * @param {string} tag
 * @param {string} textContent
 * @param {string} [className]
 */
function make(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

/** @param {(string | false | undefined)[]} clauses */
function joinClauses(...clauses) {
  return clauses.filter(Boolean).join(" · ");
}

const canvas = findElement("canvas", HTMLCanvasElement);
const heapPicker = findElement("heap", HTMLSelectElement);
const searchField = findElement("search", HTMLInputElement);
const flamegraph = new Flamegraph(part("scroller"), part("extent"), canvas);

const view = {
  metric: PROFILE.metric,
  unit: PROFILE.unit,
  /** @type {Box[]} */
  boxes: [],
};

function currentGraph() {
  const { graphs } = PROFILE.heaps[heapPicker.selectedIndex];
  return graphs.find((graph) => graph.metric === view.metric) ?? graphs[0];
}

/** @param {Notice[]} notices */
function showNotices(notices) {
  part("notices").replaceChildren(
    ...notices.map(({ text, isLoss }) =>
      isLoss ? make("li", `Warning: ${text}`, "loss") : make("li", `Note: ${text}`),
    ),
  );
}

function showHeadline() {
  const heap = PROFILE.heaps[heapPicker.selectedIndex];
  const graph = currentGraph();
  const { amount, uncertainty } = graph[view.unit];

  part("amount").textContent = amount;
  part("when").textContent = graph.when;
  part("remarks").textContent = joinClauses(uncertainty, heap.sampling, graph.remark);
  showNotices([...PROFILE.notices, ...heap.notices]);
  for (const button of document.querySelectorAll(".switch button")) {
    const isChosen = button.textContent === graph.metric || button.textContent === view.unit;
    button.setAttribute("aria-pressed", String(isChosen));
  }
}

/**
 * What lies in matching boxes under `focus`. A match within a match counts once.
 * @param {Box} focus
 * @param {Set<Frame>} matches
 */
function matchedAmount(focus, matches) {
  let amount = 0;
  const pending = [focus];

  for (let box; (box = pending.pop()); ) {
    if (box.isCode && matches.has(box.frame)) {
      amount += box[view.unit];
    } else {
      box.callees.forEach((callee) => pending.push(callee));
    }
  }
  return amount;
}

function search() {
  const wanted = searchField.value.toLowerCase();
  const focus = flamegraph.focus;

  flamegraph.matches = null;
  part("matched").textContent = "";
  if (wanted && focus) {
    flamegraph.matches = new Set(FRAMES.filter(({ name }) => name.toLowerCase().includes(wanted)));
    const amount = matchedAmount(focus, flamegraph.matches);
    const share = `${formatShare(amount, focus[view.unit])} of the view`;
    part("matched").textContent =
      amount > 0 ? joinClauses(focus.hasTotal && formatAmount(amount, view.unit), share) : "No match";
  }
  flamegraph.draw();
}

/** @param {Box} box */
function zoom(box) {
  part("reset").hidden = box.depth === 0;
  flamegraph.show(box, view.unit);
  search();
}

function showGraph() {
  view.boxes = unpackBoxes(currentGraph());
  showHeadline();
  zoom(view.boxes[0]);
}

/** @param {Box} box */
function describe(box) {
  const { name, file, module, isInlined } = box.frame;
  const graph = currentGraph();
  const other = view.unit === "bytes" ? "blocks" : "bytes";
  const amount = box[view.unit];
  const called = box.callees.reduce((sum, callee) => sum + callee[view.unit], 0);
  const figures = joinClauses(
    `${formatAmount(amount, view.unit)} ${formatUncertainty(graph, box, view.unit)}`,
    formatAmount(box[other], other),
    !graph.hasProcessRoots && `${formatShare(amount, view.boxes[0][view.unit])} of the heap`,
  );

  // Each callee's figure was rounded, so a smaller remainder is no allocation of its own.
  const hasOwn = called > 0 && amount - called > box.callees.length / 2;
  return [
    make("div", name, "name"),
    make("div", box.hasTotal ? figures : "Peaks at different times do not add up."),
    make("div", hasOwn ? `${formatAmount(amount - called, view.unit)} in the function itself` : ""),
    make("div", joinClauses(file && box.line ? `${file}:${box.line}` : file, isInlined && "inlined"), "faint"),
    make("div", module, "faint"),
  ];
}

/** @param {MouseEvent} event */
function point(event) {
  const box = event.type === "mouseleave" ? null : flamegraph.boxAt(event);
  const tooltip = part("tooltip");

  if (box !== flamegraph.pointed) {
    flamegraph.pointed = box;
    flamegraph.draw();
  }
  tooltip.hidden = !box;
  part("extent").style.cursor = box ? "pointer" : "";
  if (box) {
    tooltip.replaceChildren(...describe(box));
    const { offsetWidth, offsetHeight } = tooltip;
    const fitsBelow = event.clientY + offsetHeight + 24 < innerHeight;
    tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + (fitsBelow ? 18 : -offsetHeight - 12)}px`;
  }
}

/**
 * @template {string} T
 * @param {string} id
 * @param {T[]} choices
 * @param {(choice: T) => void} choose
 */
function fillSwitch(id, choices, choose) {
  for (const choice of choices) {
    part(id).appendChild(make("button", choice)).addEventListener("click", () => {
      choose(choice);
      showGraph();
    });
  }
}

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const isSearching = event.target === searchField;

  if (event.key === "/" && !isSearching) {
    event.preventDefault();
    searchField.focus();
  } else if (event.key === "Escape" && !isSearching) {
    zoom(view.boxes[0]);
  }
}

function setUpControls() {
  const metrics = PROFILE.heaps[0].graphs.map((graph) => graph.metric);

  PROFILE.heaps.forEach((heap) => heapPicker.append(make("option", heap.name)));
  fillSwitch("metrics", metrics, (metric) => (view.metric = metric));
  fillSwitch("units", ["bytes", "blocks"], (unit) => (view.unit = unit));

  heapPicker.addEventListener("change", showGraph);
  searchField.addEventListener("input", search);
  part("reset").addEventListener("click", () => zoom(view.boxes[0]));
  addEventListener("keydown", pressKey);
  canvas.addEventListener("mousemove", point);
  canvas.addEventListener("mouseleave", point);
  canvas.addEventListener("click", (event) => {
    const box = flamegraph.boxAt(event);
    if (box) {
      zoom(box);
    }
  });
}

part("subject").textContent = PROFILE.subject;
part("circumstances").textContent = PROFILE.circumstances;
if (PROFILE.heaps.length > 0) {
  setUpControls();
  showGraph();
} else {
  part("controls").hidden = true;
  showNotices(PROFILE.notices);
}
