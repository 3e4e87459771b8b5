// Puts the page together: from the view to a scene, and from the scene to each part that shows it.
/* exported currentFunctions */

const currentScene = remembered(
  () => [shownHeap(), view.process, view.group, view.pick, view.thread, view.tag, view.metric, view.unit, view.at, view.from, view.wrappers],
  makeScene,
);
const currentRoot = remembered(
  () => [currentScene(), view.inverted],
  () => new Box(null, null, currentScene().samples, view.inverted, currentScene().known),
);
const currentFunctions = remembered(
  () => [currentScene(), view.allFrames],
  () => sumFunctions(currentScene().samples),
);
const currentSearch = remembered(
  () => [view.search],
  () => (view.search ? searchFrames(view.search) : null),
);
const currentMatches = () => {
  const search = currentSearch();
  return typeof search === "string" ? null : search;
};
const currentFocus = () => currentRoot().find(view.zoom);

const refreshNotes = remembered(
  () => [shownHeap()],
  () => showNotes(shownHeap()),
);
const refreshDetails = remembered(
  () => [currentFocus(), view.function, view.types, view.allFrames],
  () => showDetails(currentScene(), currentFocus()),
);

function describeTime() {
  const derived = shownDerived();

  if (derived) {
    return joinClauses(FUNCTIONS[view.group]?.name, derived.caption ?? `${derived.name} ${derived.moment}`);
  }
  if (view.at === UNSET) {
    return joinClauses(FUNCTIONS[view.group]?.name, heapMetrics()[shownMetric()]);
  }
  if (view.from === UNSET) {
    return `${view.metric} ${view.metric === "live" ? "at" : "by"} ${formatMoment(view.at)}`;
  }
  return `${view.metric} from ${formatMoment(view.from)} to ${formatMoment(view.at)}`;
}

/** @param {Heap} heap */
function describePeak({ parts }) {
  const peaking = parts.find(({ process }) => process === shownProcess("peak"));
  const isChoice = parts.length > 1 && view.process === UNSET;
  const rivals = peakingParts().length;

  return joinClauses(
    isChoice && peaking && `in ${PROFILE.processes[peaking.process]}${rivals > 1 ? `, the highest of ${rivals}` : ""}`,
    peaking && peaking.peakTime > 0 && `at ${formatTime(peaking.peakTime)}`,
  );
}

/**
 * The highest capacities of several processes were at different times, so they do not add up either.
 * @param {Heap} heap
 */
function describeCapacity({ parts }) {
  const process = shownProcess(view.metric);
  const shown = parts.filter((part) => process === UNSET || part.process === process);
  const isPeak = view.metric === "peak";
  const bytes = shown.reduce((sum, part) => sum + (isPeak ? part.peakCapacity : part.capacity), 0);

  return bytes > 0 && `${formatAmount(bytes, "bytes")} reserved ${isPeak ? "at most" : "at the end"}`;
}

/** @param {Scene} scene */
function showHeadline(scene) {
  const { heap, total } = scene;

  part("amount").textContent = formatFigure(scene, total.amount);
  part("when").textContent = describeTime();
  part("whole-run").hidden = view.at === UNSET;
  part("remarks").title = part("remarks").textContent = joinClauses(
    formatUncertainty(scene, total),
    scene.isChange && formatEnds(scene, total),
    isWithinError(scene, total) && "within the sampling error",
    view.metric === "peak" && describePeak(heap),
    describeCapacity(heap),
    describeCover(heap),
    heap.sampling,
  );
}

/**
 * A stack that has several matches counts once.
 * @param {Scene} scene
 * @param {Sample[]} samples
 * @param {Matches} matches
 */
function describeMatches(scene, samples, matches) {
  const matched = addUp(samples.filter(({ path }) => path.some((frame) => matches.frames.has(frame))));
  const share = `${formatShare(matched.width, addUp(samples).width)} of the view`;

  return matched.width > 0 ? joinClauses(formatFigure(scene, matched.amount), share) : "No match";
}

/** @returns {Picture["isMarked"]} */
function chooseMarks() {
  const [matches, chosen] = [currentMatches(), chosenFunction()];

  if (matches) {
    /** @type {Set<Frame | undefined>} */
    const frames = matches.frames;
    return (box) => box.routine !== null && matches.routines.has(box.routine) && box.samples.some((sample) => frames.has(box.frameIn(sample)));
  }
  return chosen ? ({ routine }) => routine === chosen : null;
}

function showPage() {
  const [scene, focus, search] = [currentScene(), currentFocus(), currentSearch()];
  const isTable = view.tab === "functions";

  Object.assign(document.body.dataset, { tab: view.tab, unit: view.unit });
  showTheme();
  showControls();
  refreshNotes();
  showAnswers(scene);
  showAccountLine();
  showHeadline(scene);
  showTimeline();
  refreshDetails();
  searchField.ariaInvalid = String(typeof search === "string");
  part("matched").classList.toggle("loss", typeof search === "string");
  part("matched").textContent = search && typeof search !== "string" ? describeMatches(scene, (isTable ? scene : focus).samples, search) : search;
  if (isTable) {
    showTable(scene);
  } else {
    showExplorer({ scene, focus, isMarked: chooseMarks() });
  }
}

part("subject").title = part("subject").textContent = PROFILE.subject;
part("circumstances").title = part("circumstances").textContent = PROFILE.circumstances;
showWarnings();
if (PROFILE.heaps.length + PROFILE.derived.length > 0) {
  setUpAnswers();
  setUpControls();
  setUpExplorer();
  setUpTimeline();
  watchView(showPage);
} else {
  document.body.dataset.tab = "none";
  showTheme();
  showNotes(undefined);
}
