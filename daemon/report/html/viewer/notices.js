// What the reader must know before trusting the page. Warnings are of every heap, as the answers
// are, and go above them. Notes are of the heap that is shown.
/* exported showWarnings, showNotes, makeNotice */

/** @type {Notice} */
const PRUNED = {
  text: "the lightest calls are summed as [small calls]; totals include them, but a function's figures miss what it has in there",
  isWarning: false,
};

/** @param {Notice} notice */
function makeNotice({ text, isWarning }) {
  return isWarning ? make("li", "loss", `Warning: ${text}`) : make("li", "", `Note: ${text}`);
}

/**
 * @param {string} title
 * @param {number} stack
 */
function makeStack(title, stack) {
  const lines = framesOf(stack)
    .reverse()
    .map((frame) => `  ${frame.routine.shortName}  ${formatPlace(frame) || frame.module}`);
  return lines.length > 0 ? [make("pre", "code", [title, ...lines].join("\n"))] : [];
}

/** @param {Finding} finding */
function makeFinding({ text, time, heap, process, stack, otherStack }) {
  const where = `${PROFILE.heaps[heap].name} in ${PROFILE.processes[process]} at ${formatTime(time)}`;
  const summary = make("summary", "loss", `Misuse of ${where}: ${text}`);
  const stacks = [...makeStack("The call:", stack), ...makeStack("The earlier call:", otherStack)];
  return make("li", "", make("details", "", summary, ...stacks));
}

/** A total's losses are those of its heaps. */
function showWarnings() {
  const ofHeaps = PROFILE.heaps.flatMap(({ name, notices, isTotal }) =>
    isTotal && PROFILE.heaps.length > 1 ? [] : notices.map((notice) => (PROFILE.heaps.length > 1 ? { ...notice, text: `${name}: ${notice.text}` } : notice)),
  );
  const unlisted = PROFILE.findingCount - PROFILE.findings.length;

  part("notices").replaceChildren(
    ...[...PROFILE.notices, ...ofHeaps].filter(({ isWarning }) => isWarning).map(makeNotice),
    ...PROFILE.findings.map(makeFinding),
    ...(unlisted > 0 ? [make("li", "loss", `${formatCount(unlisted)} more misuses are not listed`)] : []),
  );
}

/** @param {Heap | undefined} heap */
function showNotes(heap) {
  const small = FUNCTIONS[findLabel(SMALL_CALLS)];
  const isPruned = heap && small && sitePaths().some((path) => path.some(({ routine }) => routine === small));
  const isNote = (/** @type {Notice} */ { isWarning }) => !isWarning;
  const own = shownDerived()?.notices ?? heap?.notices.filter(isNote) ?? [];

  part("notes").replaceChildren(...[...own, ...PROFILE.notices.filter(isNote), ...(isPruned ? [PRUNED] : [])].map(makeNotice));
}
