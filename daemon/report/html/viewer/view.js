// What the reader has chosen. It lives in the URL's fragment, so a link or a reload shows the same
// view, and the browser's Back undoes a step.
/* exported view, heapMetrics, viewsInOrder, shownHeap, shownMetric, changeView, watchView, UNSET */

const UNSET = -1;

const USUAL_VIEW = {
  tab: "overview",
  heap: 0,
  process: UNSET,
  thread: UNSET,
  tag: UNSET,
  metric: PROFILE.heaps.length > 0 ? PROFILE.metric : (PROFILE.derived[0]?.name ?? ""),
  /** The view of a derived metric, unless it is the usual one. */
  derived: UNSET,
  /** The label with which a derived metric's stacks must start. */
  group: UNSET,
  /** The answers stay, in place of a derived metric's table. */
  brief: false,
  /** The site whose stacks alone are shown. */
  pick: UNSET,
  unit: PROFILE.unit,
  /** The moment to show, or the end of a range. */
  at: UNSET,
  /** The start of a range. */
  from: UNSET,
  inverted: false,
  wrappers: false,
  types: false,
  /** A function's own figure is what it allocated itself, even if it is a library's. */
  allFrames: false,
  search: "",
  /** The functions from the root to the box that takes the whole width, joined by dots. */
  zoom: "",
  function: UNSET,
  sort: "self",
  reversed: false,
  theme: "",
};

/** @typedef {typeof USUAL_VIEW} View */

/** @type {View} */
const view = { ...USUAL_VIEW };

/** @type {() => void} */
let showView = () => {};

/** The kind of the last change, while more of that kind would be the same step. */
let openStep = "";

/**
 * Those that a heap has, each with its caption.
 * @returns {Profile["metrics"]}
 */
function heapMetrics() {
  const heap = PROFILE.heaps[view.heap];
  return heap?.onlyAllocated ? { allocated: heap.onlyAllocated } : heap ? PROFILE.metrics : {};
}

/**
 * @param {string} metric
 * @param {number} process
 */
function viewsOf(metric, process) {
  return PROFILE.derived.filter((derived) => derived.name === metric && (derived.process ?? UNSET) === process);
}

/** Those between which the reader may move, the earliest first. */
function viewsInOrder() {
  return viewsOf(view.metric, view.process).sort((first, second) => first.time - second.time);
}

/** @returns {Derived | undefined} */
function shownDerived() {
  return PROFILE.derived[view.derived] ?? viewsOf(view.metric, view.process)[0];
}

/** @returns {Heap} */
function shownHeap() {
  return shownDerived() ?? PROFILE.heaps[view.heap];
}

/** Those of the derived view, or else those of all heaps. */
function shownSites() {
  const derived = shownDerived();
  return derived ? PROFILE.derivedSites[PROFILE.derived.indexOf(derived)] : PROFILE.sites;
}

/** The one of a site's tallies that is shown. */
function shownMetric() {
  return /** @type {Metric} */ (shownDerived() ? "live" : view.metric);
}

/** @returns {(site: Site) => boolean} */
function heapFilter() {
  return shownDerived() ? () => true : (site) => site.heap === view.heap;
}

/** Those of the shown heap and process. A derived view has only the sites of its process. */
function offeredSites() {
  const process = shownDerived() ? UNSET : view.process;
  return shownSites().filter(heapFilter()).filter((site) => process === UNSET || site.process === process);
}

/** @param {Partial<Record<keyof View, boolean>>} isSound */
function resetUnless(isSound) {
  for (const [name, usual] of Object.entries(USUAL_VIEW)) {
    if (name in isSound && !Reflect.get(isSound, name)) {
      Reflect.set(view, name, usual);
    }
  }
}

/** Settles whose figures are shown. */
function mendSubject() {
  const isDerived = () => viewsOf(view.metric, UNSET).length > 0;

  resetUnless({
    heap: view.heap in PROFILE.heaps,
    metric: isDerived() || (PROFILE.heaps.length > 0 && Object.hasOwn(PROFILE.metrics, view.metric)),
  });
  if (!isDerived() && PROFILE.heaps[view.heap].onlyAllocated) {
    view.metric = "allocated";
  }

  const views = viewsOf(view.metric, view.process);
  resetUnless({
    process: isDerived() ? views.length > 0 : PROFILE.heaps[view.heap].parts.some(({ process }) => process === view.process),
    derived: views.indexOf(PROFILE.derived[view.derived]) > 0,
  });
}

/** Anyone can edit a URL, so whatever this profile does not have falls back to the usual. */
function mendView() {
  mendSubject();

  const has = (/** @type {"thread" | "tag"} */ name) => view[name] === UNSET || offeredSites().some((site) => site[name] === view[name]);
  resetUnless({
    tab: ["overview", "flamegraph", "functions"].includes(view.tab),
    thread: has("thread"),
    tag: has("tag"),
    pick: view.pick in PICKS && shownSites().filter(heapFilter()).some(pickFilter(PICKS[view.pick])),
    brief: shownDerived() !== undefined,
    group: view.group === UNSET || shownGroups().includes(FUNCTIONS[view.group]),
    unit: Boolean(PROFILE.hasBlocks) && ["bytes", "blocks"].includes(view.unit),
    at: view.at in PROFILE.moments,
    function: view.function in FUNCTIONS,
    theme: ["light", "dark"].includes(view.theme),
  });
  if (shownDerived()) {
    view.unit = "bytes";
  }
  if (view.metric === "peak" || shownDerived()) {
    view.at = UNSET;
  }
  if (!(view.from in PROFILE.moments && view.from < view.at)) {
    view.from = UNSET;
  }
}

function readFragment() {
  const fields = new URLSearchParams(location.hash.slice(1));

  for (const [name, usual] of Object.entries(USUAL_VIEW)) {
    const text = fields.get(name) ?? String(usual);
    const value = typeof usual === "boolean" ? text === "true" : typeof usual === "number" ? Number(text) : text;
    Reflect.set(view, name, value);
  }
  openStep = "";
  mendView();
  showView();
}

/**
 * @param {Partial<View>} changes
 * @param {string} [step] Changes in a row that name the same, as in typing, are one step for Back to undo.
 */
function changeView(changes, step = "") {
  Object.assign(view, changes);
  mendView();
  showView();

  const unusual = Object.entries(view).filter(([name, value]) => value !== Reflect.get(USUAL_VIEW, name));
  const fragment = `#${new URLSearchParams(unusual.map(([name, value]) => [name, String(value)]))}`;
  if (fragment !== (location.hash || "#")) {
    history[step && step === openStep ? "replaceState" : "pushState"](null, "", fragment);
    openStep = step;
  } else if (step !== openStep) {
    openStep = "";
  }
}

/** @param {() => void} show Called now, and after each change. */
function watchView(show) {
  showView = show;
  addEventListener("hashchange", readFragment);
  readFragment();
}
