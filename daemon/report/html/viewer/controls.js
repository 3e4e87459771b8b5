// The tabs, filters, switches and keys. Each only changes the view, and is then set from it.
/* exported setUpControls, showControls, showTheme */

const TABS = ["overview", "flamegraph", "functions"];
const METRICS = /** @type {Metric[]} */ (Object.keys(PROFILE.metrics));
const TOGGLES = /** @type {const} */ (["inverted", "wrappers", "types"]);
const FILTERS = /** @type {const} */ (["heap", "process", "thread", "tag"]);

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
    const button = makeButton("", () => changeView({ [name]: choice }), choice);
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
  part(name).hidden = Boolean(all) && choices.length < 2;
}

/**
 * @param {"thread" | "tag"} name
 * @param {string} none The words for the empty one.
 * @returns {[number, string][]}
 */
function labelChoices(name, none) {
  const used = new Set(PROFILE.sites.filter(({ heap }) => heap === view.heap).map((site) => site[name]));
  /** @type {[number, string][]} */
  const choices = [...used].map((string) => [string, PROFILE.strings[string] || none]);
  return choices.sort((first, second) => compareTexts(first[1], second[1]));
}

const fillFilters = remembered(
  () => [view.heap],
  () => {
    const { parts } = PROFILE.heaps[view.heap];
    fillFilter("process", parts.map(({ process }) => [process, PROFILE.processes[process]]), "All processes");
    fillFilter("thread", labelChoices("thread", "[unnamed]"), "All threads");
    fillFilter("tag", labelChoices("tag", "[no tag]"), "All tags");
  },
);

function showControls() {
  fillFilters();
  FILTERS.forEach((name) => (findElement(name, HTMLSelectElement).value = String(view[name])));
  TOGGLES.forEach((name) => (part(name).ariaPressed = String(view[name])));
  for (const name of /** @type {const} */ (["tab", "metric", "unit"])) {
    for (const button of part(name).querySelectorAll("button")) {
      button.ariaPressed = String(button.value === view[name]);
      button.hidden = name === "metric" && !Object.hasOwn(heapMetrics(), button.value);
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
  } else {
    changeView(view.zoom ? { zoom: "" } : { at: UNSET });
  }
}

/** @type {Record<string, () => void>} */
const KEYS = {
  1: () => changeView({ tab: TABS[0] }),
  2: () => changeView({ tab: TABS[1] }),
  3: () => changeView({ tab: TABS[2] }),
  m: () => changeView({ metric: METRICS[(METRICS.indexOf(view.metric) + 1) % METRICS.length] }),
  b: () => changeView({ unit: view.unit === "bytes" ? "blocks" : "bytes" }),
  i: () => toggle("inverted"),
  w: () => toggle("wrappers"),
  n: () => toggle("types"),
  t: switchTheme,
  "/": () => searchField.select(),
  "?": () => findElement("help", HTMLDialogElement).showModal(),
  Backspace: zoomOut,
  Escape: stepBack,
};

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const isTyping = event.target === searchField || event.target instanceof HTMLSelectElement;
  const isBrowsers = event.ctrlKey || event.metaKey || event.altKey;

  if (event.target === searchField && ["Enter", "Escape"].includes(event.key)) {
    event.preventDefault();
    changeView({ search: event.key === "Enter" ? view.search : "" }, true);
    part(view.tab === "functions" ? "table-scroller" : "scroller").focus();
  } else if (!isTyping && !isBrowsers && Object.hasOwn(KEYS, event.key) && !part("help").hasAttribute("open")) {
    event.preventDefault();
    KEYS[event.key]();
  }
}

function setUpControls() {
  fillSwitch("tab", TABS);
  fillSwitch("metric", METRICS);
  fillSwitch("unit", ["bytes", "blocks"]);
  ["metric", "unit", "wrappers", "inlined-legend"].forEach((id) => (part(id).hidden = PROFILE.isDiff));
  part("heap-count").textContent = PROFILE.heaps.length > 1 ? `${PROFILE.heaps.length} heaps` : "";
  fillFilter("heap", PROFILE.heaps.map(({ name }, index) => [index, name]));

  for (const name of FILTERS) {
    const picker = findElement(name, HTMLSelectElement);
    const others = name === "heap" ? { zoom: "", function: UNSET } : {};
    picker.addEventListener("change", () => changeView({ ...others, [name]: Number(picker.value) }));
  }
  TOGGLES.forEach((name) => part(name).addEventListener("click", () => toggle(name)));
  searchField.addEventListener("input", () => changeView({ search: searchField.value }, true));
  part("whole-run").addEventListener("click", () => changeView({ at: UNSET }));
  part("theme").addEventListener("click", switchTheme);
  part("show-help").addEventListener("click", KEYS["?"]);
  darkScheme.addEventListener("change", () => changeView({}, true));
  addEventListener("keydown", pressKey);
}
