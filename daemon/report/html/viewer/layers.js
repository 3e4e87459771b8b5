// The timeline of resident memory: its parts, stacked. A diamond marks each account whose owners the
// page has, and a click picks the nearest.
/* exported shownHistory, showLayers, pressLayers, moveOverLayers, steerLayers */

// One account alone has no width, so it is drawn as a column.
const LONE_COLUMN = 12;

function shownHistory() {
  return viewsOf(view.metric, view.process)[0]?.history;
}

/** @param {LayerPoint} point */
function measureOf({ processes }) {
  return processes > 1 ? "PSS" : "RSS";
}

/**
 * The layers that are ever there, the lowest first.
 * @param {LayerHistory} history
 */
function usedLayers({ layers, points }) {
  return layers.map((layer, index) => ({ ...layer, index })).filter(({ index }) => points.some(({ bytes }) => bytes[index] > 0));
}

/** @param {LayerHistory} history */
function drawLayers(history) {
  const highest = history.points.reduce((first, second) => (second.total > first.total ? second : first));
  const sides = history.points.length === 1 ? [-LONE_COLUMN / 2, LONE_COLUMN / 2] : [0];
  const columns = history.points.flatMap(({ time, bytes }) => sides.map((side) => ({ x: placeTime(time) + side, bytes, sum: 0 })));
  const edge = () => columns.map(({ x, sum }) => [x, placeShare(sum / highest.total)]);

  const layers = usedLayers(history).map(({ colour, index }) => {
    const below = edge().reverse();
    columns.forEach((column) => (column.sum += column.bytes[index]));
    return makeShape("polygon", { points: [...edge(), ...below].join(" "), class: "layer", fill: `var(--part-${colour})` });
  });
  const end = placeMoment(LAST_MOMENT);
  return [
    makeShape("path", { d: `M${PLOT.left} ${placeShare(0)}H${end}M${PLOT.left} ${placeShare(1)}H${end}`, class: "grid" }),
    ...layers,
    makeLabel(PLOT.left - 6, placeShare(1) + 4, "end", formatAmount(highest.total, "bytes")),
    makeLabel(PLOT.left - 6, placeShare(1) + 17, "end", measureOf(highest)),
    makeLabel(end + 9, placeShare(1) + 4, "", "◇ owners"),
  ];
}

function drawAccounts() {
  const y = placeShare(1);

  return viewsInOrder().flatMap((derived) => {
    const x = placeTime(derived.time);
    const isChosen = derived === shownDerived();
    const mark = makeShape("path", { d: `M${x} ${y - 5}l5 5l-5 5l-5 -5z`, class: `kept ${isChosen ? "chosen" : ""}` });
    return isChosen ? [makeShape("path", { d: `M${x} ${y}V${placeShare(0)}`, class: "cursor" }), mark] : [mark];
  });
}

/** @param {LayerHistory} history */
function showLayers(history) {
  const timeline = part("timeline");
  const views = viewsInOrder();
  const legend = usedLayers(history).map(({ name, colour }) => make("span", "", makeSwatch(colour), name));

  part("layers").replaceChildren(...legend);
  timeline.firstElementChild?.replaceChildren(...drawAxis(), ...drawLayers(history), ...drawNames(), ...drawAccounts());
  timeline.ariaValueMax = String(views.length - 1);
  timeline.ariaValueNow = String(views.findIndex((derived) => derived === shownDerived()));
  timeline.ariaValueText = shownDerived()?.moment ?? "";
}

/**
 * @template {{time: number}} T
 * @param {T[]} items
 * @param {MouseEvent} event
 */
function nearestTo(items, event) {
  const time = timeUnder(event);
  return items.reduce((first, second) => (Math.abs(second.time - time) < Math.abs(first.time - time) ? second : first));
}

/** @param {Derived | undefined} derived */
function pickDerived(derived) {
  if (derived) {
    changeView({ derived: PROFILE.derived.indexOf(derived) });
  }
}

/** @param {PointerEvent} event */
function pressLayers(event) {
  if (event.button === 0) {
    pickDerived(nearestTo(viewsInOrder(), event));
  }
}

/**
 * @param {LayerHistory} history
 * @param {PointerEvent} event
 */
function moveOverLayers(history, event) {
  const point = nearestTo(history.points, event);
  const whose = point.processes > 1 ? ` of ${point.processes} processes` : "";
  const swap = point.swapped > 0 && `${formatAmount(point.swapped, "bytes")} more in swap`;
  const heading = joinClauses(formatTime(point.time), `${measureOf(point)}${whose} ${formatAmount(point.total, "bytes")}`, swap);
  const rows = usedLayers(history)
    .filter(({ index }) => point.bytes[index] > 0)
    .map(({ name, colour, index }) =>
      make("div", "row", make("span", "", makeSwatch(colour), name), make("span", "number", formatAmount(point.bytes[index], "bytes"))),
    );
  const hint = `Click for the owners at ${formatTime(nearestTo(viewsInOrder(), event).time)}.`;

  showTooltip([make("strong", "", heading), ...rows.reverse(), make("div", "faint", hint)], event);
}

/** @param {KeyboardEvent} event */
function steerLayers(event) {
  const views = viewsInOrder();
  const at = views.findIndex((derived) => derived === shownDerived());
  const wanted = Reflect.get({ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: views.length - 1 }, event.key);

  if (wanted in views && !event.altKey) {
    event.preventDefault();
    pickDerived(views[wanted]);
  }
}
