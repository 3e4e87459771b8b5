// What functions are called on the page, so that a reader can tell apart those that share a name.
/* exported nameOf, labelOf, homeOf, baseName */

/** @param {string} path */
function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * Of each path, the shortest end that no other has.
 * @param {string[]} paths No two are the same.
 */
function shortenPaths(paths) {
  /** @type {Map<string, string>} */
  const ends = new Map();

  for (let parts = 1, left = paths; left.length > 0; parts++) {
    const groups = groupBy(left, (path) => path.split("/").slice(-parts).join("/"));
    groups.forEach((group, end) => group.length === 1 && ends.set(group[0], end));
    left = left.filter((path) => !ends.has(path));
  }
  return ends;
}

/** @type {Map<Routine, string> | undefined} */
let namesakeHomes;

/**
 * The end of a function's home, if another function of that name has another.
 * @param {Routine} routine
 */
function namesakeHome(routine) {
  namesakeHomes ??= new Map(
    [...groupBy(FUNCTIONS, ({ shortName, role }) => (role === "label" ? undefined : shortName)).values()].flatMap((namesakes) => {
      const homes = [...new Set(namesakes.map(({ home }) => home))];
      const ends = homes.length > 1 && shortenPaths(homes);
      return ends ? namesakes.map((each) => /** @type {const} */ ([each, ends.get(each.home) ?? ""])) : [];
    }),
  );
  return namesakeHomes.get(routine);
}

/** @param {Routine} routine */
function homeOf(routine) {
  return namesakeHome(routine) ?? baseName(routine.home);
}

/** @param {Routine} routine */
function nameOf(routine) {
  return view.types ? routine.name : routine.shortName;
}

/**
 * For where a function's home is not shown beside it.
 * @param {Routine} routine
 */
function labelOf(routine) {
  const home = namesakeHome(routine);
  return home ? `${nameOf(routine)} (${home})` : nameOf(routine);
}
