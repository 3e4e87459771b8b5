// The sites that rows of the first screen name. A view may be narrowed to the stacks of one.
/* exported PICKS, pickFilter, chosenFunction, makePickText, describePick */

const SMALL_CALLS = "[small calls]";

/** @type {SitePick[]} `View.pick` is a place in this. */
const PICKS = [
  ...PROFILE.answers.flatMap(({ rows }) => rows.map((row) => row.owner ?? row)),
  ...[...PROFILE.heaps, ...PROFILE.derived].flatMap(({ breakdown }) => breakdown?.groups.flatMap(({ owners }) => owners) ?? []),
].flatMap(({ pick }) => pick ?? []);

/**
 * @param {SitePick} pick
 * @param {Frame} frame
 */
function isLineOf({ calls: [{ name, file }], module, line }, frame) {
  return frame.routine.name === name && frame.file === file && frame.module === module && frame.line === line;
}

/**
 * Rankings know a caller by its name, and a diff's by its file too.
 * @param {SitePick} pick
 * @param {number} origin
 */
function isOriginOf(pick, origin) {
  if (!isLineOf(pick, innermostFrame(origin))) {
    return false;
  }
  const callers = framesOf(origin).reverse().slice(1, 1 + pick.depth);
  return (
    callers.length === pick.calls.length - 1 &&
    callers.every(({ routine, file }, at) => routine.name === pick.calls[at + 1].name && (!PROFILE.isDiff || file === pick.calls[at + 1].file))
  );
}

/**
 * @param {string[]} labels The innermost first.
 * @param {number} stack
 */
function hasLabels(labels, stack) {
  const found = framesOf(stack).filter(({ routine }) => routine.role === "label" && routine.name !== SMALL_CALLS).reverse();
  return found.length === labels.length && found.every(({ routine }, at) => routine.name === labels[at]);
}

/**
 * @param {SitePick | undefined} pick
 * @returns {(site: Site) => boolean}
 */
function pickFilter(pick) {
  return ({ origin, stack }) => !pick || (isOriginOf(pick, origin) && (!pick.labels || hasLabels(pick.labels, stack)));
}

/**
 * The one that the reader chose; or else that of the view's site, until they zoom.
 * @returns {Routine | undefined}
 */
function chosenFunction() {
  const pick = view.zoom ? undefined : PICKS[view.pick];
  return FUNCTIONS[view.function] ?? (pick && FRAMES.find((frame) => isLineOf(pick, frame))?.routine);
}

/**
 * "reserve shop.c:99 via pool_take ← checkout", as the text report has it.
 * @param {SitePick} pick
 */
function makePickText({ calls: [own, ...callers], place, via }) {
  return [
    make("span", "code name", own.shortName),
    make("span", "code place", place && ` ${place}`),
    make("span", "faint", via && ` via ${via}`),
    make("span", "code faint", callers.map(({ shortName }) => ` ← ${shortName}`).join("")),
  ];
}

/**
 * The same with whole names and paths, for a tooltip.
 * @param {SitePick} pick
 */
function describePick({ calls, line, via }) {
  const lines = calls.map(({ name, file }, at) => `${name}  ${file}${at === 0 && file && line ? `:${line}` : ""}${at === 0 && via ? `  via ${via}` : ""}`);
  return lines.join("\n← ");
}
