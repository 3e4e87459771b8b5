// Sums a scene's samples by function. A function that is on a stack twice counts once.
/* exported sumFunctions, rankNeighbours, rankAllocators, rankLines */

/** @typedef {{routine: Routine, self: Sum, total: Sum}} FunctionRow */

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
 * The function that a sample is charged to: that of its site, as in the answers, or else its innermost.
 * @param {Sample} sample
 */
function chargedFunction({ site, path }) {
  return (view.allFrames ? path[path.length - 1] : innermostFrame(site.origin)).routine;
}

/**
 * @param {Sample[]} samples
 * @returns {FunctionRow[]}
 */
function sumFunctions(samples) {
  /** @type {FunctionRow[]} */
  const rows = new Array(FUNCTIONS.length);
  const lastSeenIn = new Int32Array(FUNCTIONS.length).fill(UNSET);
  const rowOf = (/** @type {Routine} */ routine) => (rows[routine.index] ??= { routine, self: addUp([]), total: addUp([]) });

  samples.forEach((sample, index) => {
    for (const { routine } of sample.path) {
      if (lastSeenIn[routine.index] !== index) {
        lastSeenIn[routine.index] = index;
        addTo(rowOf(routine).total, sample);
      }
    }
    addTo(rowOf(chargedFunction(sample)).self, sample);
  });
  return rows.filter(({ total }) => total.width > 0);
}

/**
 * Ranks the samples by what the calls of one function give. A sample counts once for each key.
 * @template Key
 * @param {Sample[]} samples
 * @param {Routine} routine
 * @param {(path: Frame[], depth: number) => Key | undefined} keyOf
 */
function rankCalls(samples, routine, keyOf) {
  /** @type {Map<Key, Sample[]>} */
  const groups = new Map();

  for (const sample of samples) {
    sample.path.forEach((frame, depth) => {
      const key = frame.routine === routine ? keyOf(sample.path, depth) : undefined;
      if (key !== undefined) {
        const group = groups.get(key) ?? [];
        groups.set(key, group);
        if (group.at(-1) !== sample) {
          group.push(sample);
        }
      }
    });
  }
  return rankGroups(groups);
}

/**
 * Between two frames that were given by name, those of the interpreter are passed over.
 * @param {Sample[]} samples
 * @param {Routine} routine
 * @param {-1 | 1} step -1 for its callers, and 1 for its callees.
 */
function rankNeighbours(samples, routine, step) {
  return rankCalls(samples, routine, (path, depth) => {
    let beyond = depth + step;
    while (path[beyond]?.routine.role === "runtime") {
      beyond += step;
    }
    return path[isNamedFrame(path[depth]) && path[beyond] && isNamedFrame(path[beyond]) ? beyond : depth + step]?.routine;
  });
}

/**
 * A function's lines, each with all that was allocated from it. Line 0 stands for the unknown ones.
 * @param {Sample[]} samples
 * @param {Routine} routine
 */
function rankLines(samples, routine) {
  return rankCalls(samples, routine, (path, depth) => path[depth].line);
}

/** @param {Sample[]} samples */
function rankAllocators(samples) {
  return rankGroups(groupBy(samples, chargedFunction));
}
