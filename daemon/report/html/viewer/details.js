// The panel that describes the selection: the chosen function, or else the box zoomed into.
/* exported showDetails */

const MOST_NEIGHBOURS = 8;

// The upper bound of each bucket of daemon/profile/profile.h.
const SIZE_BOUNDS = ["16", "64", "256", "1K", "4K", "16K", "64K", "256K", "1M", "4M", "16M", "more"];
const LIFETIME_BOUNDS = ["10µs", ".1ms", "1ms", "10ms", ".1s", "1s", "10s", "100s", "more"];

/**
 * @param {Scene} scene
 * @param {string} title
 * @param {{key: Routine, sum: Sum}[]} ranked
 * @param {Sum} whole
 */
function makeFunctionList(scene, title, ranked, whole) {
  const makeFigure = (/** @type {Sum} */ sum) => make("span", "number", formatMarkedFigure(scene, sum));
  const rows = ranked.slice(0, MOST_NEIGHBOURS).map(({ key, sum }) => {
    const press = () => changeView({ function: key.index });
    const row = makeButton("row", press, make("span", "code", nameOf(key)), makeFigure(sum));
    row.title = key.name;
    return makeBar(row, sum.amount / whole.width);
  });

  const rest = ranked.slice(MOST_NEIGHBOURS).map(({ sum }) => sum);
  if (rest.length > 0) {
    rows.push(make("div", "row faint", make("span", "", `${formatCount(rest.length)} more`), makeFigure(addUp(rest))));
  }
  return rows.length > 0 ? [make("section", title.toLowerCase().split(" ")[0], make("h3", "", title), ...rows)] : [];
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
 * @param {Sample[]} samples
 * @param {Routine} routine
 */
function makePlace(samples, routine) {
  const frameOf = (/** @type {Sample} */ { path }) => path.find((frame) => frame.routine === routine);
  const frame = rankGroups(groupBy(samples, frameOf))[0]?.key;
  const text = frame ? joinClauses(baseName(formatPlace(frame)), baseName(frame.module)) : "";

  return Object.assign(make("div", "faint", text), { title: frame ? formatPlace(frame) : "" });
}

/**
 * @param {Scene} scene
 * @param {Box} focus
 */
function showDetails(scene, focus) {
  /** @type {Routine | undefined} */
  const chosen = FUNCTIONS[view.function];
  const routine = chosen ?? focus.routine;
  const samples = chosen
    ? scene.samples.filter(({ path }) => path.some((frame) => frame.routine === chosen))
    : focus.samples;
  const sum = settle(scene.known, routine, addUp(samples));

  const heading = make("h2", "", make("span", "code", routine ? nameOf(routine) : scene.heap.name));
  heading.title = routine?.name ?? "";
  if (chosen) {
    const close = makeButton("close", () => changeView({ function: UNSET }), "×");
    heading.append(Object.assign(close, { ariaLabel: "Deselect the function" }));
  }

  const isCode = routine && !(scene.heap.known && routine.role === "label");
  const lists = isCode
    ? [
        ...makeFunctionList(scene, "Callers", rankNeighbours(samples, routine, -1), sum),
        ...makeFunctionList(scene, "Callees", rankNeighbours(samples, routine, 1), sum),
      ]
    : makeFunctionList(scene, scene.heap.known ? "Owners" : "Allocated in", rankAllocators(samples), sum);
  replaceKeepingFocus(part("details"), [
    make("section", "", heading, ...(routine ? [makePlace(samples, routine)] : []), ...describeSum(scene, sum)),
    ...makeHistograms(samples),
    ...lists,
  ]);
}
