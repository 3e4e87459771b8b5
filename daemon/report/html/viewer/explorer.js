// What surrounds the flamegraph: its tooltip, breadcrumbs and legend, and its mouse and keys.
/* exported setUpExplorer, showExplorer, describeSum, zoomOut */

const MOST_CRUMBS = 5;
const LINES_IN_TOOLTIP = 4;

const flamegraph = new Flamegraph(part("scroller"), part("extent"), findElement("canvas", HTMLCanvasElement));

/**
 * @param {Scene} scene
 * @param {Sum} sum
 * @returns {HTMLElement[]}
 */
function describeSum(scene, sum) {
  const other = Boolean(PROFILE.hasBlocks) && !scene.heap.known && formatFigure(scene, sum.other, scene.unit === "bytes" ? "blocks" : "bytes");
  const share = !scene.isChange && `${formatShare(sum.amount, scene.total.amount)} of ${view.pick === UNSET ? "all" : "the site"}`;
  const rest = joinClauses(formatUncertainty(scene, sum), other, share);
  const lines = [make("div", "figures", make("strong", "", formatFigure(scene, sum.amount)), ` ${rest}`)];

  if (scene.isChange) {
    const doubt = isWithinError(scene, sum) && "within the sampling error";
    lines.push(make("div", "", joinClauses(formatEnds(scene, sum), doubt)));
  }
  return lines;
}

/**
 * A line stands beside the box's figure only if it has all of it.
 * @param {Scene} scene
 * @param {Box} box
 * @param {Frame} frame One of the box's.
 */
function describePlace(scene, { lines, isInlined }, frame) {
  const place = formatPlace({ ...frame, line: lines.length === 1 ? lines[0].key : 0 });
  const [shown, rest] = new Allowance(LINES_IN_TOOLTIP, 0).split(lines.length > 1 ? lines : []);
  const figures = shown.map(({ key, sum }) => `${key ? `line ${key}` : "no line"}: ${formatMarkedFigure(scene, sum)}`);

  return [
    make("div", "faint", joinClauses(place, isInlined && "inlined")),
    make("div", "", joinClauses(...figures, rest.length > 0 && `${formatCount(rest.length)} more lines`)),
  ];
}

/**
 * @param {Scene} scene
 * @param {Box} box
 */
function describeBox(scene, box) {
  const { self, routine } = box;
  const frame = routine && box.frameIn(box.samples[0]);
  const lines = [make("div", "name", routine?.name ?? scene.heap.name), ...describeSum(scene, box.sum)];

  if (self.width > 0 && self.width < box.sum.width) {
    lines.push(make("div", "", `${formatFigure(scene, self.amount)} ${routine?.role === "label" ? "with no finer owner" : "in the function itself"}`));
  }
  return frame ? [...lines, ...describePlace(scene, box, frame), make("div", "faint", frame.module)] : lines;
}

/**
 * Shows the tooltip beside a point of the window, or hides it if there is nothing to say.
 * @param {HTMLElement[]} lines
 * @param {{x: number, y: number}} [point]
 */
function showTooltip(lines, { x, y } = { x: 0, y: 0 }) {
  const tooltip = part("tooltip");

  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines);
  const { offsetWidth, offsetHeight } = tooltip;
  tooltip.style.left = `${Math.min(x + 12, innerWidth - offsetWidth - 8)}px`;
  tooltip.style.top = `${y + (y + offsetHeight + 24 < innerHeight ? 18 : -offsetHeight - 14)}px`;
}

/**
 * @param {Placed | null} placed
 * @param {{x: number, y: number}} [point]
 */
function pointAt(placed, point) {
  if (placed !== flamegraph.pointed) {
    flamegraph.pointed = placed;
    flamegraph.draw();
  }
  part("extent").style.cursor = placed ? "pointer" : "";
  showTooltip(placed && flamegraph.picture ? describeBox(flamegraph.picture.scene, placed.box) : [], point);
}

/** @param {Box} box */
function zoomTo(box) {
  changeView({ zoom: box.address, function: UNSET });
}

function zoomOut() {
  const parent = flamegraph.picture?.focus.parent;
  if (parent) {
    zoomTo(parent);
  }
}

/** @param {Placed | null} placed */
function chooseBox(placed) {
  if (placed) {
    zoomTo(placed.box);
  }
}

/** @param {KeyboardEvent} event */
function steerFlamegraph(event) {
  const next = event.key.startsWith("Arrow") && !event.altKey && flamegraph.neighbour(event.key);

  if (next) {
    event.preventDefault();
    flamegraph.scrollTo(next);
    pointAt(next, flamegraph.centreOf(next));
  } else if (event.key === "Enter") {
    chooseBox(flamegraph.pointed);
  }
}

function setUpExplorer() {
  const { canvas, scroller } = flamegraph;

  canvas.addEventListener("mousemove", (event) => pointAt(flamegraph.placedAt(event), event));
  canvas.addEventListener("mouseleave", () => pointAt(null));
  canvas.addEventListener("click", (event) => chooseBox(flamegraph.placedAt(event)));
  scroller.addEventListener("keydown", steerFlamegraph);
  scroller.addEventListener("blur", () => pointAt(null));
}

/** @param {Picture} picture */
function showBreadcrumbs({ scene, focus }) {
  const crumbs = focus.lineage.map((box) => {
    const crumb = makeButton("crumb", () => zoomTo(box), box.routine ? labelOf(box.routine) : scene.heap.name);
    crumb.title = box.routine?.name ?? "Reset the zoom (Escape)";
    return crumb;
  });

  if (crumbs.length > MOST_CRUMBS + 1) {
    const [nearest] = crumbs.splice(1, crumbs.length - MOST_CRUMBS).reverse();
    nearest.textContent = "…";
    crumbs.splice(1, 0, nearest);
  }
  replaceKeepingFocus(part("crumbs"), crumbs);
}

/** @param {Picture} picture */
function showExplorer(picture) {
  const { scene, focus } = picture;

  flamegraph.show(picture);
  flamegraph.revealMarked();
  showTooltip([]);
  showBreadcrumbs(picture);
  part("change-legend").hidden = !scene.isChange;
  part("library-legend").hidden = scene.isChange || picture.isMarked !== null;
  part("direction").textContent = view.inverted ? "callers below" : "callees below";
  part("empty").hidden = focus.sum.width > 0;
  part("empty").textContent = scene.isChange ? "Nothing changed here." : "Nothing to show: try another metric or moment.";
}
