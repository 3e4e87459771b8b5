// What a search matches: the frames of a function, file or module, or those of one line.
/* exported searchFrames */

/** @typedef {{frames: Set<Frame>, routines: Set<Routine>}} Matches */

/**
 * Text matches anywhere and in any case, but a line's number must be whole.
 * @param {string} text
 */
function patternOfText(text) {
  return text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&") + (/:\d+$/.test(text) ? "(?!\\d)" : "");
}

/**
 * @param {string} wanted `/text/` is a regular expression.
 * @returns {Matches | string} A string says what is wrong with it.
 */
function searchFrames(wanted) {
  const source = /^\/(.+)\/$/.exec(wanted)?.[1] ?? patternOfText(wanted);
  let pattern = /./;
  try {
    pattern = new RegExp(source, "i");
  } catch (error) {
    return `Not a regular expression: ${String(error).split(": ").at(-1)?.toLowerCase()}`;
  }

  // Folders and the numbers of lines would match far too much, unless they were asked for.
  const shorten = /(?<!\^)\//.test(source) ? (/** @type {string} */ path) => path : baseName;
  const wantsLine = source.includes(":");
  const paths = new Set(PROFILE.strings.filter((path) => path && pattern.test(shorten(path))));
  const named = new Set(FUNCTIONS.filter(({ name, shortName }) => pattern.test(name) || pattern.test(shortName)));
  const frames = FRAMES.filter(
    (frame) =>
      named.has(frame.routine) ||
      paths.has(frame.file) ||
      paths.has(frame.module) ||
      (wantsLine && frame.line > 0 && pattern.test(shorten(formatPlace(frame)))),
  );
  return { frames: new Set(frames), routines: new Set(frames.map(({ routine }) => routine)) };
}
