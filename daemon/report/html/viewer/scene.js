// The figures that a view picks. Every part of the page reads them from here, so they all agree.
// A scene is always of one heap, and a peak is always of one process: neither ever adds up.
/* exported makeScene, shownGroups, addUp, innermostFrame, framesOf, remembered */

/**
 * @typedef {object} Sum
 * @property {number} amount In the view's unit. In a scene of changes, the change.
 * @property {number} other The same in the other unit.
 * @property {number} variance Of `amount`.
 * @property {number} excess What a peak's correction took off `amount`.
 * @property {number} before What a change started from.
 * @property {number} width The room to give it: never negative, and growth does not cancel shrinkage.
 */

/** @typedef {Sum & {site: Site, path: Frame[]}} Sample The path starts with the outermost frame. */

/**
 * @typedef {object} Scene
 * @property {Heap} heap
 * @property {Unit} unit
 * @property {boolean} isChange
 * @property {Sample[]} samples
 * @property {Sum} total
 * @property {{routine: Routine | null, sum: Sum}[]} known The totals that are better known than their stacks.
 */

/** @type {Sum} */
const NOTHING = { amount: 0, other: 0, variance: 0, excess: 0, before: 0, width: 0 };

/**
 * Wraps a computation so that it runs again only when one of its inputs is another.
 * @template T
 * @param {() => unknown[]} inputs
 * @param {() => T} compute
 * @returns {() => T}
 */
function remembered(inputs, compute) {
  /** @type {{inputs: unknown[], value: T} | undefined} */
  let last;

  return () => {
    const now = inputs();
    if (!last || last.inputs.some((input, index) => input !== now[index])) {
      last = { inputs: now, value: compute() };
    }
    return last.value;
  };
}

/**
 * @param {Sum} sum
 * @param {Sum} added
 */
function addTo(sum, added) {
  sum.amount += added.amount;
  sum.other += added.other;
  sum.variance += added.variance;
  sum.excess += added.excess;
  sum.before += added.before;
  sum.width += added.width;
  return sum;
}

/** @param {Sum[]} sums */
function addUp(sums) {
  return sums.reduce(addTo, { ...NOTHING });
}

/** @param {number} stack */
function innermostFrame(stack) {
  return FRAMES[PROFILE.stacks[2 * stack + 1]];
}

/** @param {number} stack */
function framesOf(stack) {
  const frames = [];
  for (; stack > 0; stack = PROFILE.stacks[2 * stack]) {
    frames.push(innermostFrame(stack));
  }
  return frames.reverse();
}

/**
 * Whether it was given by name, as Python's are.
 * @param {Frame} frame
 */
function isNamedFrame({ module, file }) {
  return file !== "" && module === "";
}

/**
 * Charges wrappers to their callers, as daemon/analysis/totals/call_tree.c does.
 * @param {Frame[]} path
 */
function foldWrappers(path) {
  const wrapper = path.findIndex((frame, depth) => depth > 0 && frame.routine.role === "wrapper");

  path.length = wrapper < 0 ? path.length : wrapper;

  const hasNamedFrame = path.some(isNamedFrame);
  const isAllocator = (/** @type {Frame} */ { routine: { role }, module }) =>
    role === "allocator" || (role === "runtime" && hasNamedFrame && module !== "");
  while (path.length > 1 && isAllocator(path[path.length - 1])) {
    path.pop();
  }
  return path;
}

const sitePaths = remembered(
  () => [view.wrappers, shownSites()],
  () => shownSites().map(({ stack }) => (view.wrappers ? framesOf(stack) : foldWrappers(framesOf(stack)))),
);

/** The first labels of a derived metric's stacks. */
const shownGroups = remembered(
  () => [shownHeap()],
  () => (shownHeap().known ? [...new Set(sitePaths().map(([first]) => first.routine))] : []),
);

/**
 * Whether a site is of the shown heap, thread, tag and pick, in any process.
 * @returns {(site: Site) => boolean}
 */
function narrowingFilter() {
  const [isOfHeap, isPicked] = [heapFilter(), pickFilter(PICKS[view.pick])];

  return (site) =>
    isOfHeap(site) &&
    (view.thread === UNSET || site.thread === view.thread) &&
    (view.tag === UNSET || site.tag === view.tag) &&
    isPicked(site);
}

/** The heap's parts that the filters leave anything of. The one with most of that at its peak is first. */
const peakingParts = remembered(
  () => [shownHeap(), view.thread, view.tag, view.pick],
  () => {
    const { parts } = shownHeap();
    if ([view.thread, view.tag, view.pick].every((filter) => filter === UNSET)) {
      return parts;
    }

    const groups = groupBy(shownSites().filter(narrowingFilter()), ({ process }) => process);
    const peaks = new Map([...groups].map(([process, sites]) => [process, sites.reduce((sum, { peak }) => sum + (peak?.[0] ?? 0), 0)]));
    return parts
      .filter(({ process }) => peaks.has(process))
      .sort((first, second) => (peaks.get(second.process) ?? 0) - (peaks.get(first.process) ?? 0));
  },
);

/**
 * The process whose figures a metric shows, or UNSET for all.
 * @param {string} metric
 */
function shownProcess(metric) {
  return view.process === UNSET && metric === "peak" ? (peakingParts()[0]?.process ?? UNSET) : view.process;
}

/**
 * @param {Metric} metric
 * @returns {(site: Site) => boolean}
 */
function siteFilter(metric) {
  // A derived view has only the sites of its process.
  const process = shownDerived() ? UNSET : shownProcess(metric);
  const isLeft = narrowingFilter();

  return (site) => (process === UNSET || site.process === process) && isLeft(site);
}

/**
 * Each site's tallies at a moment. A site that had not yet allocated is missing.
 * @param {number} moment
 * @returns {{live: Tally, allocated: Tally}[]}
 */
function statesAt(moment) {
  if (moment === UNSET || moment === LAST_MOMENT) {
    return PROFILE.sites;
  }

  const states = new Array(PROFILE.sites.length);
  for (const { changes } of PROFILE.moments.slice(0, moment + 1).reverse()) {
    for (let at = 0; at < changes.length; at += CHANGE_LENGTH) {
      states[changes[at]] ??= { live: changes.slice(at + 1, at + 5), allocated: changes.slice(at + 5, at + 9) };
    }
  }
  return states;
}

/**
 * The same, without the live blocks that a sum over processes leaves out.
 * @param {number} moment
 * @returns {{live: Tally, allocated: Tally}[]}
 */
function countedStatesAt(moment) {
  const flag = moment === UNSET || moment === LAST_MOMENT ? "isApart" : "isShared";

  return statesAt(moment).map((state, index) =>
    view.process === UNSET && PROFILE.sites[index][flag] ? { live: [], allocated: state.allocated } : state,
  );
}

/**
 * @param {Tally} [tally]
 * @returns {Sum}
 */
function readTally(tally = []) {
  const column = view.unit === "bytes" ? 0 : 1;
  const amount = tally[column] ?? 0;
  const variance = (tally[column + 2] ?? 0) ** 2;
  const excess = tally[4] ? (tally[4] * amount) / (tally[0] || 1) : 0;

  return { amount, other: tally[1 - column] ?? 0, variance, excess, before: 0, width: Math.max(amount, 0) };
}

/**
 * @param {Sum} before
 * @param {Sum} after
 * @param {number} variance
 * @returns {Sum}
 */
function subtract(before, after, variance) {
  const amount = after.amount - before.amount;
  const other = after.other - before.other;
  return { amount, other, variance, excess: 0, before: before.amount, width: Math.abs(amount) };
}

/**
 * A block that is live at both moments adds no error to the change, so the error comes from those
 * born or freed between them. This is tally_change_variance() of daemon/profile/tally.c.
 * @param {{live: Tally, allocated: Tally} | undefined} first
 * @param {{live: Tally, allocated: Tally} | undefined} last
 */
function measureRange(first, last) {
  const [allocatedBefore, allocatedAfter] = [readTally(first?.allocated), readTally(last?.allocated)];
  const born = allocatedAfter.variance - allocatedBefore.variance;
  if (view.metric === "allocated") {
    // Retagging moves amounts from one site to another, so this may be negative.
    const sum = subtract(allocatedBefore, allocatedAfter, Math.abs(born));
    return { ...sum, width: Math.max(sum.amount, 0) };
  }

  const [before, after] = [readTally(first?.live), readTally(last?.live)];
  const arrived = Math.max(Math.min(born, after.variance), after.variance - before.variance, 0);
  const left = before.variance + arrived - after.variance;
  return subtract(before, after, arrived + left);
}

/** @returns {(site: Site, index: number) => Sum} */
function chooseMeasure() {
  const metric = shownMetric();
  if (PROFILE.isDiff) {
    return (site) => subtract(readTally(site.before), readTally(site[metric]), readTally(site.before).variance);
  }
  if (metric === "peak" || shownDerived()) {
    return (site) => readTally(site[metric]);
  }

  const last = countedStatesAt(view.at);
  if (view.from === UNSET) {
    return (_, index) => readTally(last[index]?.[metric]);
  }
  const first = countedStatesAt(view.from);
  return (_, index) => measureRange(first[index], last[index]);
}

/**
 * What one thread or tag gains and another loses is no change in their stack.
 * @param {Sample[]} samples
 */
function cancelWithinStacks(samples) {
  for (const group of groupBy(samples, (sample) => sample.site.stack).values()) {
    const { amount, width } = addUp(group);
    group.forEach((sample) => (sample.width *= Math.abs(amount) / (width || 1)));
  }
}

/**
 * @template T, Key
 * @param {T[]} items
 * @param {(item: T) => Key | undefined} keyOf An item with no key is left out.
 */
function groupBy(items, keyOf) {
  /** @type {Map<Key, T[]>} */
  const groups = new Map();

  for (const item of items) {
    const key = keyOf(item);
    if (key !== undefined && !groups.get(key)?.push(item)) {
      groups.set(key, [item]);
    }
  }
  return groups;
}

/**
 * @param {(site: Site, index: number) => Sum} measure
 * @returns {Scene["known"]}
 */
function findKnown(measure) {
  const paths = sitePaths();

  return (shownHeap().known ?? []).flatMap(({ label, variance }) => {
    const routine = label ? shownGroups().find(({ name }) => name === label) : null;
    const sums = shownSites().flatMap((site, index) => (!label || paths[index][0].routine === routine ? [measure(site, index)] : []));
    return routine === undefined ? [] : [{ routine, sum: { ...addUp(sums), variance } }];
  });
}

/**
 * Gives a sum its known variance, if it is all of a known total.
 * @param {Scene["known"]} known
 * @param {Routine | null} routine The one that its stacks share, if any.
 * @param {Sum} sum
 */
function settle(known, routine, sum) {
  const whole = known.find(
    (each) => (!routine || each.routine === routine) && each.sum.amount === sum.amount && each.sum.before === sum.before,
  );
  return whole ? { ...sum, variance: whole.sum.variance } : sum;
}

/** @returns {Scene} */
function makeScene() {
  const [isShown, measure, paths] = [siteFilter(shownMetric()), chooseMeasure(), sitePaths()];
  const isChange = PROFILE.isDiff || (view.from !== UNSET && view.metric === "live");
  /** @type {Sample[]} */
  const samples = [];

  shownSites().forEach((site, index) => {
    if (isShown(site) && (view.group === UNSET || paths[index][0].routine.index === view.group)) {
      const { amount, other, variance, excess, before, width } = measure(site, index);
      samples.push({ amount, other, variance, excess, before, width, site, path: paths[index] });
    }
  });
  if (isChange) {
    cancelWithinStacks(samples);
  }

  const known = findKnown(measure);
  return { heap: shownHeap(), unit: view.unit, isChange, samples, total: settle(known, null, addUp(samples)), known };
}
