// Sums a scene's samples by function. A function that is on a stack twice counts once.
/* exported sumFunctions, rankNeighbours, rankAllocators, matchFunctions */

/** @typedef {{routine: Routine, frame: Frame, self: Sum, total: Sum}} FunctionRow */

/**
 * @template Key
 * @param {Map<Key, Sample[]>} groups
 * @returns {{key: Key, sum: Sum}[]} Those that hold anything, the largest first.
 */
function rankGroups(groups) {
  return [...groups]
    .map(([key, samples]) => ({ key, sum: addUp(samples) }))
    .filter(({ sum }) => sum.width > 0)
    .sort((first, second) => Math.abs(second.sum.amount) - Math.abs(first.sum.amount));
}

/**
 * @param {Sample[]} samples
 * @returns {FunctionRow[]}
 */
function sumFunctions(samples) {
  /** @type {FunctionRow[]} */
  const rows = new Array(FUNCTIONS.length);
  const lastSeenIn = new Int32Array(FUNCTIONS.length).fill(UNSET);

  samples.forEach((sample, index) => {
    for (const frame of sample.path) {
      const { routine } = frame;
      if (lastSeenIn[routine.index] !== index) {
        lastSeenIn[routine.index] = index;
        rows[routine.index] ??= { routine, frame, self: addUp([]), total: addUp([]) };
        addTo(rows[routine.index].total, sample);
      }
    }
    addTo(rows[sample.path[sample.path.length - 1].routine.index].self, sample);
  });
  return rows.filter(({ total }) => total.width > 0);
}

/**
 * @param {Sample[]} samples
 * @param {Routine} routine
 * @param {-1 | 1} step -1 for its callers, and 1 for its callees.
 */
function rankNeighbours(samples, routine, step) {
  /** @type {Map<Routine, Sample[]>} */
  const groups = new Map();

  for (const sample of samples) {
    sample.path.forEach((frame, depth) => {
      const neighbour = frame.routine === routine && sample.path[depth + step]?.routine;
      if (neighbour) {
        const group = groups.get(neighbour) ?? [];
        groups.set(neighbour, group);
        if (group.at(-1) !== sample) {
          group.push(sample);
        }
      }
    });
  }
  return rankGroups(groups);
}

/**
 * The functions at the inner end of these samples' stacks.
 * @param {Sample[]} samples
 */
function rankAllocators(samples) {
  return rankGroups(groupBy(samples, ({ path }) => path.at(-1)?.routine));
}

/**
 * The functions whose name, file or module holds a text, in any case. `/text/` is a regular expression.
 * @param {string} wanted
 * @returns {Set<Routine>}
 */
function matchFunctions(wanted) {
  const source = /^\/(.+)\/$/.exec(wanted)?.[1] ?? wanted.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  let pattern;
  try {
    pattern = new RegExp(source, "i");
  } catch {
    return new Set();
  }

  // The folders of a path would match far too much.
  const isMatch = (/** @type {string} */ path) => pattern.test(path.slice(path.lastIndexOf("/") + 1));
  const paths = new Set(PROFILE.strings.filter((path) => path && isMatch(path)));
  const matches = new Set(FUNCTIONS.filter(({ name }) => pattern.test(name)));
  FRAMES.forEach(({ routine, file, module }) => (paths.has(file) || paths.has(module)) && matches.add(routine));
  return matches;
}
