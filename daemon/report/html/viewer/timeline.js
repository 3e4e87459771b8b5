// The live heap and the resident size over time. A click picks a moment, and a drag picks a range.
/* exported setUpTimeline, showTimeline */

const PLOT = { left: 66, right: 80, top: 16, bottom: 17 };

// Beyond so many times the heap, the resident size would flatten it, and gets a scale of its own.
const MOST_RSS_TO_SHARE_SCALE = 3;

/** @type {{from: number, to: number} | null} */
let drag = null;

/** The end of a range that stays while the keys move the other. */
let anchor = UNSET;

/** A heap whose frees are not known has a curve of what it has allocated so far. */
function curveMetric() {
  return PROFILE.heaps[view.heap].onlyAllocated ? "allocated" : "live";
}

/** The curve's amount for the filtered sites at each moment. */
function sumCurve() {
  const metric = curveMetric();
  const isPicked = siteFilter(metric);
  const isShown = PROFILE.sites.map((site) => isPicked(site) && !(site.isShared && view.process === UNSET));
  const column = (view.unit === "bytes" ? 0 : 1) + (metric === "live" ? 0 : (CHANGE_LENGTH - 1) / 2);
  const last = new Float64Array(PROFILE.sites.length);
  let sum = 0;

  const amounts = PROFILE.moments.map(({ changes }) => {
    for (let at = 0; at < changes.length; at += CHANGE_LENGTH) {
      const [site, amount] = [changes[at], changes[at + 1 + column]];
      sum += isShown[site] ? amount - last[site] : 0;
      last[site] = amount;
    }
    return Math.max(sum, 0);
  });
  if (LAST_MOMENT < 2 || PROFILE.moments[LAST_MOMENT].time > PROFILE.moments[LAST_MOMENT - 1].time) {
    amounts[LAST_MOMENT] = sumMetric(metric).amount;
  }
  return amounts;
}

/** @param {Metric} metric */
function sumMetric(metric) {
  const isCounted = (/** @type {Site} */ site) => metric !== "live" || !site.isApart || view.process !== UNSET;
  return addUp(PROFILE.sites.filter(siteFilter(metric)).filter(isCounted).map((site) => readTally(site[metric])));
}

/**
 * The resident size of the shown processes at each moment, and heaptap's share; 0 where unknown.
 * Several processes add up by their PSS, in which a shared page counts once.
 */
function sumResident() {
  const all = PROFILE.heaps[view.heap].parts.map(({ process }) => process);
  const shown = new Set(view.process === UNSET ? all : [view.process]);
  const sum = (/** @type {(sizes: number[]) => number} */ pick) =>
    PROFILE.moments.map(({ rss }) =>
      rss.reduce((total, process, at) => (at % 4 || !shown.has(process) ? total : total + pick(rss.slice(at + 1, at + 4))), 0),
    );

  if (shown.size > 1 && sum(([, , pss]) => pss).some(Boolean)) {
    return { rss: sum(([rss, , pss]) => pss || rss), ownRss: sum(() => 0), rssName: "PSS" };
  }
  return { rss: sum(([rss]) => rss), ownRss: sum(([, own]) => own), rssName: shown.size > 1 ? "RSS, summed" : "RSS" };
}

const timelineSeries = remembered(
  () => [view.heap, view.process, view.thread, view.tag, view.pick, view.unit],
  () => {
    const { parts } = PROFILE.heaps[view.heap];
    const peaking = heapMetrics().peak && parts.find(({ process }) => process === shownProcess("peak"));
    return {
      curve: sumCurve(),
      ...sumResident(),
      peak: peaking ? { time: peaking.peakTime, amount: sumMetric("peak").amount } : null,
      isOneProcess: parts.length === 1 || view.process !== UNSET,
    };
  },
);

/** @param {number} time */
function placeTime(time) {
  const width = part("timeline").clientWidth - PLOT.left - PLOT.right;
  return PLOT.left + (width * time) / PROFILE.moments[LAST_MOMENT].time;
}

/** @param {number} moment */
function placeMoment(moment) {
  return placeTime(PROFILE.moments[moment].time);
}

/** @param {number} share Of the plot's height. */
function placeShare(share) {
  const floor = part("timeline").clientHeight - PLOT.bottom;
  return floor - (floor - PLOT.top) * (share || 0);
}

/**
 * @param {number} x
 * @param {number} y
 * @param {string} className
 * @param {string} text
 */
function makeLabel(x, y, className, text) {
  return makeShape("text", { x, y, class: className }, text);
}

function drawCurves() {
  const { curve, rss, rssName, peak, isOneProcess } = timelineSeries();
  const mostRss = Math.max(...rss);
  const mostHeap = Math.max(...curve, peak?.amount ?? 0);
  const sharesScale = view.unit === "bytes" && mostRss <= MOST_RSS_TO_SHARE_SCALE * mostHeap;
  const top = sharesScale ? Math.max(mostHeap, mostRss) : mostHeap;
  const topRss = sharesScale ? top : mostRss;
  const [floor, end] = [placeShare(0), placeMoment(LAST_MOMENT)];
  const [heapTop, rssTop] = [placeShare(top > 0 ? mostHeap / top : 1), placeShare(Math.max(mostRss / topRss, 0.3))];
  const heapLabel = view.unit === "bytes" ? formatAmount(mostHeap, "bytes") : formatCount(mostHeap);

  const heap = curve.map((amount, moment) => [placeMoment(moment), placeShare(amount / top)]);
  const summit = peak && [placeTime(peak.time), placeShare(peak.amount / top)];
  const dots = heap.map(([cx, cy]) => makeShape("circle", { cx, cy, r: 1.6, class: "heap-dot" }));
  if (summit && isOneProcess) {
    heap.push(summit);
    heap.sort((first, second) => first[0] - second[0]);
  }
  const resident = rss.flatMap((bytes, moment) => (bytes ? [[placeMoment(moment), placeShare(bytes / topRss)]] : []));

  const shapes = [
    makeShape("path", { d: `M${PLOT.left} ${floor}H${end}M${PLOT.left} ${heapTop}H${end}`, class: "grid" }),
    makeShape("polygon", { points: `${heap.join(" ")} ${end},${floor}`, class: "heap-area" }),
    makeShape("polyline", { points: heap.join(" "), class: "heap-line" }),
    makeShape("polyline", { points: resident.join(" "), class: "rss-line" }),
    ...dots,
    makeLabel(PLOT.left - 6, heapTop + 4, "end heap-text", heapLabel),
    makeLabel(PLOT.left - 6, heapTop + 17, "end heap-text", curveMetric() === "live" ? "live heap" : "allocated"),
  ];
  if (mostRss > 0) {
    shapes.push(makeLabel(end + 6, rssTop + 4, "", formatAmount(mostRss, "bytes")));
    shapes.push(makeLabel(end + 6, rssTop + 17, "", rssName));
  }
  return summit ? [...shapes, ...drawPeak(summit[0], summit[1])] : shapes;
}

/**
 * @param {number} x
 * @param {number} y
 */
function drawPeak(x, y) {
  const isLate = x > placeMoment(LAST_MOMENT) - 50;

  return [
    makeShape("path", { id: "peak-mark", d: `M${x} ${y - 6}l6 6l-6 6l-6 -6z`, class: view.metric === "peak" ? "chosen" : "" }),
    makeLabel(x + (isLate ? -9 : 9), y - 4, `halo ${isLate ? "end" : ""}`, "peak"),
  ];
}

function drawAxis() {
  const duration = PROFILE.moments[LAST_MOMENT].time;
  const power = 10 ** Math.floor(Math.log10(duration / 8));
  const most = Math.min((placeMoment(LAST_MOMENT) - PLOT.left) / 45, 10);
  const step = power * ([1, 2, 5, 10, 20].find((factor) => duration / (factor * power) <= most) ?? 50);

  return Array.from({ length: Math.floor(duration / step) + 1 }, (_, tick) =>
    makeLabel(placeTime(tick * step), placeShare(0) + 13, "middle", tick ? formatTime(tick * step) : "0"),
  );
}

/** Every named snapshot gets a line, and those that have room get their name too. */
function drawNames() {
  let taken = 0;

  return PROFILE.moments.flatMap(({ name }, moment) => {
    if (!name) {
      return [];
    }
    const [x, text] = [placeMoment(moment), name.slice(0, 20)];
    const reach = 3.5 * text.length + 4;
    const line = makeShape("path", { d: `M${x} ${PLOT.top - 3}V${placeShare(0)}`, class: "named" });
    if (x - reach < taken) {
      return [line];
    }
    taken = x + reach;
    return [line, makeLabel(x, PLOT.top - 6, "middle snapshot", text)];
  });
}

function drawChoice() {
  const at = view.at === UNSET ? LAST_MOMENT : view.at;
  const ends = drag ? [drag.from, drag.to] : [view.from === UNSET ? at : view.from, at];
  const [left, right] = ends.map(placeMoment).sort((first, second) => first - second);
  const height = placeShare(0) - PLOT.top;

  if (!drag && view.at === UNSET && view.metric !== "live") {
    return [];
  }
  return [makeShape("rect", { x: left, y: PLOT.top, width: Math.max(right - left, 1), height, class: "choice" })];
}

function showTimeline() {
  const timeline = part("timeline");
  const history = shownHistory();
  const hasCourse = shownDerived() ? Boolean(history?.points.length) : LAST_MOMENT >= 2;

  timeline.hidden = !hasCourse || !PROFILE.moments[LAST_MOMENT].time;
  part("layers").hidden = timeline.hidden || !history;
  timeline.classList.toggle("layered", Boolean(history));
  if (!timeline.hidden && history) {
    showLayers(history);
  } else if (!timeline.hidden) {
    timeline.firstElementChild?.replaceChildren(...drawAxis(), ...drawNames(), ...drawChoice(), ...drawCurves());
    timeline.ariaValueMax = String(LAST_MOMENT);
    timeline.ariaValueNow = String(view.at === UNSET ? LAST_MOMENT : view.at);
    timeline.ariaValueText = formatMoment(Number(timeline.ariaValueNow));
  }
}

/** @param {number} time */
function momentNearest(time) {
  const distances = PROFILE.moments.map((moment) => Math.abs(moment.time - time));
  return distances.lastIndexOf(Math.min(...distances));
}

/** @param {MouseEvent} event */
function timeUnder(event) {
  const x = event.clientX - part("timeline").getBoundingClientRect().left;
  return (x - placeTime(0)) / (placeTime(1) - placeTime(0));
}

/** @param {MouseEvent} event */
function momentUnder(event) {
  return momentNearest(timeUnder(event));
}

/**
 * @param {number} first
 * @param {number} second The same as the first, for one moment.
 * @param {string} [step] As for changeView().
 */
function pickMoments(first, second, step) {
  anchor = first;
  const metric = view.metric === "peak" ? "live" : view.metric;
  changeView({ metric, from: Math.min(first, second), at: Math.max(first, second) }, step);
}

/** @param {PointerEvent} event */
function pressTimeline(event) {
  if (event.target instanceof Element && event.target.id === "peak-mark") {
    changeView({ metric: "peak" });
  } else if (event.button === 0) {
    drag = { from: momentUnder(event), to: momentUnder(event) };
    part("timeline").setPointerCapture(event.pointerId);
  }
}

/** @param {PointerEvent} event */
function moveOverTimeline(event) {
  const moment = momentUnder(event);
  const { curve, rss, ownRss, rssName } = timelineSeries();
  const share = ownRss[moment] > 0 ? ` (${formatAmount(ownRss[moment], "bytes")} of it heaptap's)` : "";
  const resident = rss[moment] > 0 && `${rssName} ${formatAmount(rss[moment], "bytes")}${share}`;
  const figures = joinClauses(formatMoment(moment), `${formatAmount(curve[moment], view.unit)} ${curveMetric()}`, resident);

  showTooltip([make("div", "", figures), make("div", "faint", "Click for this moment; drag for what grew.")], event);
  if (drag && drag.to !== moment) {
    drag.to = moment;
    showTimeline();
  }
}

function releaseTimeline() {
  const ends = drag;

  drag = null;
  if (ends) {
    pickMoments(ends.from, ends.to);
  }
}

/** @param {KeyboardEvent} event */
function steerTimeline(event) {
  const at = view.at === UNSET ? LAST_MOMENT : view.at;
  const from = view.from === UNSET ? at : view.from;
  const [fixed, moved] = anchor === at ? [at, from] : [from, at];
  const wanted = Reflect.get({ ArrowLeft: moved - 1, ArrowRight: moved + 1, Home: 0, End: LAST_MOMENT }, event.key);

  if (wanted in PROFILE.moments && !event.altKey) {
    event.preventDefault();
    pickMoments(event.shiftKey ? fixed : wanted, wanted, "timeline");
  }
}

function setUpTimeline() {
  const timeline = part("timeline");

  timeline.addEventListener("pointerdown", (event) => (shownHistory() ? pressLayers : pressTimeline)(event));
  timeline.addEventListener("pointermove", (event) => {
    const history = shownHistory();
    return history ? moveOverLayers(history, event) : moveOverTimeline(event);
  });
  timeline.addEventListener("pointerup", releaseTimeline);
  timeline.addEventListener("pointercancel", () => (drag = null));
  timeline.addEventListener("pointerleave", () => showTooltip([]));
  timeline.addEventListener("keydown", (event) => (shownHistory() ? steerLayers : steerTimeline)(event));
  new ResizeObserver(showTimeline).observe(timeline);
}
