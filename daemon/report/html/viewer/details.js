// The panel that describes the selection: the chosen function, or else the box zoomed into.
/* exported showDetails */

const ROWS_IN_LIST = 8;
const ROWS_IN_OPENING = 100;

// The upper bound of each bucket of daemon/profile/profile.h.
const SIZE_BOUNDS = ["16", "64", "256", "1K", "4K", "16K", "64K", "256K", "1M", "4M", "16M", "more"];
const LIFETIME_BOUNDS = ["10µs", ".1ms", "1ms", "10ms", ".1s", "1s", "10s", "100s", "more"];

/** @typedef {{text: string, title: string, sum: Sum, press: () => void}} ListRow */

/**
 * @param {Scene} scene
 * @param {string} title
 * @param {ListRow[]} rows
 * @param {Sum} whole
 */
function makeList(scene, title, rows, whole) {
  const section = make("section", title.toLowerCase().split(" ")[0]);
  const allowance = new Allowance(ROWS_IN_LIST, ROWS_IN_OPENING);
  const makeFigure = (/** @type {Sum} */ sum) => make("span", "number", formatMarkedFigure(scene, sum));

  const fill = () => {
    const [shown, rest] = allowance.split(rows);
    const buttons = shown.map(({ text, title, sum, press }) =>
      makeBar(Object.assign(makeButton("row", press, make("span", "code", text), makeFigure(sum)), { title }), sum.amount / whole.width),
    );
    if (rest.length > 0) {
      const open = () => {
        allowance.open();
        fill();
      };
      buttons.push(makeButton("row", open, make("span", "more", `${formatCount(rest.length)} more`), makeFigure(addUp(rest.map(({ sum }) => sum)))));
    }
    replaceKeepingFocus(section, [make("h3", "", title), asList(make("div", "", ...buttons))]);
  };

  fill();
  return rows.length > 0 ? [section] : [];
}

/**
 * @param {{key: Routine, sum: Sum}[]} ranked
 * @returns {ListRow[]}
 */
function listFunctions(ranked) {
  return ranked.map(({ key, sum }) => ({ text: labelOf(key), title: key.name, sum, press: () => changeView({ function: key.index }) }));
}

/**
 * A line's click searches for it.
 * @param {Routine} routine
 * @param {{key: number, sum: Sum}[]} ranked
 * @returns {ListRow[]}
 */
function listLines(routine, ranked) {
  return (ranked.some(({ key }) => key > 0) ? ranked : []).map(({ key, sum }) => {
    const end = key ? `:${key}` : "";
    const search = `${homeOf(routine)}${end}`;
    return { text: key ? search : "no line", title: `${routine.home}${end}`, sum, press: () => changeView({ search }) };
  });
}

/**
 * @param {string} className
 * @param {string} title
 * @param {string[]} labels
 * @param {number[]} counts
 */
function makeHistogram(className, title, labels, counts) {
  const most = Math.max(...counts);
  const all = counts.reduce((sum, count) => sum + count);
  const columns = counts.map((count, bucket) => {
    const fill = make("div", "fill");
    const column = make("div", "column", make("div", "track", fill), labels[bucket]);
    fill.style.height = count > 0 ? `max(1px, ${(100 * count) / most}%)` : "0";
    column.title = `${labels[bucket]}: ${formatAmount(count, "blocks")}, ${formatShare(count, all)}`;
    column.role = "img";
    return column;
  });

  const heading = make("h3", "", title, make("span", "", "upper bounds · the whole run"));
  return make("section", className, heading, make("div", "histogram", ...columns));
}

/** @param {Sample[]} samples */
function makeHistograms(samples) {
  const sizes = SIZE_BOUNDS.map(() => 0);
  const lifetimes = LIFETIME_BOUNDS.map(() => 0);
  let unfreed = 0;

  for (const { site } of samples) {
    site.sizes.forEach((count, bucket) => (sizes[bucket] += count));
    site.lifetimes.forEach((count, bucket) => (lifetimes[bucket] += count));
    unfreed += site.live?.[1] ?? 0;
  }
  if (!sizes.some(Boolean)) {
    return [];
  }
  const ofSizes = makeHistogram("sizes", "Block sizes", SIZE_BOUNDS, sizes);
  if (shownHeap().onlyAllocated) {
    return [ofSizes];
  }
  return [ofSizes, makeHistogram("lifetimes", "Lifetimes", [...LIFETIME_BOUNDS, "live"], [...lifetimes, unfreed])];
}

/**
 * @param {Scene} scene
 * @param {Box} focus
 */
function showDetails(scene, focus) {
  const chosen = chosenFunction();
  const routine = chosen ?? focus.routine;
  const samples = chosen
    ? scene.samples.filter(({ path }) => path.some((frame) => frame.routine === chosen))
    : focus.samples;
  const sum = settle(scene.known, routine, addUp(samples));

  const heading = make("h2", "", make("span", "code", routine ? nameOf(routine) : scene.heap.name));
  heading.title = routine?.name ?? "";
  if (view.function !== UNSET) {
    const close = makeButton("close", () => changeView({ function: UNSET }), "×");
    heading.append(Object.assign(close, { ariaLabel: "Deselect the function" }));
  }

  const isCode = routine && !(scene.heap.known && routine.role === "label");
  const lists = isCode
    ? [
        ...makeList(scene, "Lines", listLines(routine, chosen ? rankLines(samples, chosen) : focus.lines), sum),
        ...makeList(scene, "Callers", listFunctions(rankNeighbours(samples, routine, -1)), sum),
        ...makeList(scene, "Callees", listFunctions(rankNeighbours(samples, routine, 1)), sum),
      ]
    : makeList(scene, scene.heap.known ? "Owners" : "Allocated in", listFunctions(rankAllocators(samples)), sum);
  const home = routine ? [Object.assign(make("div", "faint", homeOf(routine)), { title: routine.home })] : [];

  replaceKeepingFocus(part("details"), [make("section", "", heading, ...home, ...describeSum(scene, sum)), ...lists, ...makeHistograms(samples)]);
  part("details").scrollTop = 0;
}
