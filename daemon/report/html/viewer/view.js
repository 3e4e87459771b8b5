// What the reader has chosen. It lives in the URL's fragment, so a link or a reload shows the same
// view, and the browser's Back undoes a step.
/* exported view, heapMetrics, changeView, watchView, UNSET */

const UNSET = -1;

const USUAL_VIEW = {
  tab: "overview",
  heap: 0,
  process: UNSET,
  thread: UNSET,
  tag: UNSET,
  metric: PROFILE.metric,
  unit: PROFILE.unit,
  /** The moment to show, or the end of a range. */
  at: UNSET,
  /** The start of a range. */
  from: UNSET,
  inverted: false,
  wrappers: false,
  types: false,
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

/**
 * Those that a heap has, each with its caption.
 * @returns {Profile["metrics"]}
 */
function heapMetrics() {
  const allocated = PROFILE.heaps[view.heap].onlyAllocated;
  return allocated ? { allocated } : PROFILE.metrics;
}

/** Anyone can edit a URL, so whatever this profile does not have falls back to the usual. */
function mendView() {
  const heap = PROFILE.heaps[view.heap] ? view.heap : 0;
  const has = (/** @type {"process" | "thread" | "tag"} */ name) =>
    view[name] === UNSET || PROFILE.sites.some((site) => site.heap === heap && site[name] === view[name]);
  const isSound = {
    tab: ["overview", "flamegraph", "functions"].includes(view.tab),
    heap: heap === view.heap,
    process: PROFILE.heaps[heap]?.parts.some(({ process }) => process === view.process),
    thread: has("thread"),
    tag: has("tag"),
    metric: Object.hasOwn(PROFILE.metrics, view.metric),
    unit: !PROFILE.isDiff && ["bytes", "blocks"].includes(view.unit),
    at: view.at in PROFILE.moments,
    function: view.function in FUNCTIONS,
    theme: ["light", "dark"].includes(view.theme),
  };

  for (const [name, usual] of Object.entries(USUAL_VIEW)) {
    if (name in isSound && !Reflect.get(isSound, name)) {
      Reflect.set(view, name, usual);
    }
  }
  if (PROFILE.heaps[heap]?.onlyAllocated) {
    view.metric = "allocated";
  }
  if (view.metric === "peak") {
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
  mendView();
  showView();
}

/**
 * @param {Partial<View>} changes
 * @param {boolean} [isPassing] As in typing: it is not a step for Back to undo.
 */
function changeView(changes, isPassing = false) {
  Object.assign(view, changes);
  mendView();
  showView();

  const unusual = Object.entries(view).filter(([name, value]) => value !== Reflect.get(USUAL_VIEW, name));
  const fragment = `#${new URLSearchParams(unusual.map(([name, value]) => [name, String(value)]))}`;
  if (fragment !== (location.hash || "#")) {
    history[isPassing ? "replaceState" : "pushState"](null, "", fragment);
  }
}

/** @param {() => void} show Called now, and after each change. */
function watchView(show) {
  showView = show;
  addEventListener("hashchange", readFragment);
  readFragment();
}
