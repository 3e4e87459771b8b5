// The tabs, filters, switches and keys. Each only changes the view, and is then set from it.
/* exported setUpControls, showControls, showTheme */

const TABS = ["overview", "flamegraph", "functions"];
const METRICS = [...new Set([...Object.keys(PROFILE.metrics), ...PROFILE.derived.map(({ name }) => name)])];
const TOGGLES = /** @type {const} */ (["inverted", "wrappers", "types", "allFrames"]);
const FILTERS = /** @type {const} */ (["heap", "process", "derived", "group", "thread", "tag"]);

const searchField = findElement("search", HTMLInputElement);
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

function showTheme() {
  document.documentElement.dataset.theme = view.theme || (darkScheme.matches ? "dark" : "light");
}

function switchTheme() {
  changeView({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" });
}

/** @param {typeof TOGGLES[number]} name */
function toggle(name) {
  changeView(name === "inverted" ? { inverted: !view.inverted, zoom: "" } : { [name]: !view[name] });
}

/**
 * @param {"tab" | "metric" | "unit"} name
 * @param {string[]} choices
 */
function fillSwitch(name, choices) {
  for (const choice of choices) {
    const button = makeButton("", () => changeView({ [name]: choice, brief: view.brief && name !== "metric" }), choice);
    part(name).append(Object.assign(button, { value: choice }));
  }
}

/**
 * @param {typeof FILTERS[number]} name
 * @param {[number, string][]} choices
 * @param {string} [all] The words for no filter.
 */
function fillFilter(name, choices, all) {
  const options = choices.map(([value, text]) => new Option(text, String(value)));

  part(name).replaceChildren(...(all ? [new Option(all, String(UNSET))] : []));
  options.forEach((option) => part(name).append(option));
  part(name).hidden = Boolean(all) && choices.length < 2 && view[name] === UNSET;
}

/**
 * @param {"thread" | "tag"} name
 * @param {string} none The words for the empty one.
 * @returns {[number, string][]}
 */
function labelChoices(name, none) {
  const used = new Set(offeredSites().map((site) => site[name]));
  /** @type {[number, string][]} */
  const choices = [...used].map((string) => [string, PROFILE.strings[string] || none]);
  return choices.sort((first, second) => compareTexts(first[1], second[1]));
}

/** @returns {[number, string][]} */
function processChoices() {
  const owners = shownDerived() ? PROFILE.derived.filter(({ name }) => name === view.metric) : shownHeap().parts;
  return [...new Set(owners.flatMap(({ process }) => process ?? []))].map((process) => [process, PROFILE.processes[process]]);
}

function offeredMetrics() {
  return METRICS.filter((metric) => Object.hasOwn(heapMetrics(), metric) || viewsOf(metric, UNSET).length > 0);
}

function nextMetric() {
  const metrics = offeredMetrics();
  changeView({ metric: metrics[(metrics.indexOf(view.metric) + 1) % metrics.length], brief: false });
}

const fillFilters = remembered(
  () => [shownHeap(), view.process],
  () => {
    const views = viewsInOrder();
    ["heap", "heap-count"].forEach((id) => (part(id).hidden = Boolean(shownHeap().known)));
    part("unit").hidden = !PROFILE.hasBlocks || views.length > 0;
    fillFilter("process", processChoices(), "All processes");
    fillFilter("derived", views.map((derived) => [PROFILE.derived.indexOf(derived), derived.moment]));
    part("derived").hidden = views.length < 2;
    fillFilter("group", shownGroups().map(({ index, name }) => [index, name]), "All parts");
    fillFilter("thread", labelChoices("thread", "[unnamed]"), "All threads");
    fillFilter("tag", labelChoices("tag", "[no tag]"), "All tags");
  },
);

function showPick() {
  const pick = PICKS[view.pick];

  part("pick").hidden = !pick;
  part("pick-text").replaceChildren(...(pick ? makePickText(pick) : []));
  part("pick-text").title = pick ? describePick(pick) : "";
}

function showControls() {
  fillFilters();
  showPick();
  const chosen = { ...view, derived: PROFILE.derived.findIndex((derived) => derived === shownDerived()) };
  FILTERS.forEach((name) => (findElement(name, HTMLSelectElement).value = String(chosen[name])));
  TOGGLES.forEach((name) => (part(name).ariaPressed = String(view[name])));
  for (const name of /** @type {const} */ (["tab", "metric", "unit"])) {
    for (const button of part(name).querySelectorAll("button")) {
      button.ariaPressed = String(button.value === view[name]);
      button.hidden = name === "metric" && !offeredMetrics().includes(button.value);
    }
  }
  if (searchField.value !== view.search) {
    searchField.value = view.search;
  }
}

/** Undoes the narrowest choice that is left. */
function stepBack() {
  if (view.search) {
    changeView({ search: "" });
  } else if (view.function !== UNSET) {
    changeView({ function: UNSET });
  } else if (view.zoom) {
    changeView({ zoom: "" });
  } else if (view.pick !== UNSET) {
    changeView({ pick: UNSET });
  } else {
    changeView(view.group === UNSET ? { at: UNSET, derived: UNSET } : { group: UNSET, inverted: false });
  }
}

/** @type {Record<string, () => void>} */
const KEYS = {
  1: () => changeView({ tab: TABS[0] }),
  2: () => changeView({ tab: TABS[1] }),
  3: () => changeView({ tab: TABS[2] }),
  m: nextMetric,
  b: () => changeView({ unit: view.unit === "bytes" ? "blocks" : "bytes" }),
  i: () => toggle("inverted"),
  w: () => toggle("wrappers"),
  n: () => toggle("types"),
  a: () => toggle("allFrames"),
  t: switchTheme,
  "/": () => searchField.select(),
  "?": () => findElement("help", HTMLDialogElement).showModal(),
  Backspace: zoomOut,
  Escape: stepBack,
};

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const isTyping = event.target === searchField;
  const isBrowsers = event.ctrlKey || event.metaKey || event.altKey;

  if (isTyping && ["Enter", "Escape"].includes(event.key)) {
    event.preventDefault();
    changeView({ search: event.key === "Enter" ? view.search : "" });
    const row = part("table").querySelector('tbody [tabindex="0"]');
    (view.tab !== "functions" ? part("scroller") : row instanceof HTMLElement ? row : part("table-scroller")).focus();
  } else if (!isTyping && !isBrowsers && Object.hasOwn(KEYS, event.key) && !part("help").hasAttribute("open")) {
    event.preventDefault();
    KEYS[event.key]();
  }
}

/** @param {Heap} heap */
function describeCover({ isCovered }) {
  return isCovered && `part of ${PROFILE.heaps.find(({ isTotal }) => isTotal)?.name}`;
}

function setUpControls() {
  fillSwitch("tab", TABS);
  fillSwitch("metric", METRICS);
  fillSwitch("unit", ["bytes", "blocks"]);
  ["metric", "wrappers", "inlined-legend"].forEach((id) => (part(id).hidden = PROFILE.isDiff));
  part("heap-count").textContent = PROFILE.heaps.length > 1 ? `${PROFILE.heaps.length} heaps` : "";
  fillFilter("heap", PROFILE.heaps.map((heap, index) => [index, joinClauses(heap.name, describeCover(heap))]));

  for (const name of FILTERS) {
    const picker = findElement(name, HTMLSelectElement);
    const others = name === "heap" ? { zoom: "", function: UNSET, pick: UNSET } : {};
    picker.addEventListener("change", () => changeView({ ...others, [name]: Number(picker.value) }));
  }
  TOGGLES.forEach((name) => part(name).addEventListener("click", () => toggle(name)));
  searchField.addEventListener("input", () => changeView({ search: searchField.value }, "search"));
  part("whole-heap").addEventListener("click", () => changeView({ pick: UNSET }));
  part("whole-run").addEventListener("click", () => changeView({ at: UNSET }));
  part("theme").addEventListener("click", switchTheme);
  part("show-help").addEventListener("click", KEYS["?"]);
  darkScheme.addEventListener("change", () => showView());
  addEventListener("keydown", pressKey);
}
