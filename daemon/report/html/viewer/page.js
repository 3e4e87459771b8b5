// Puts the page together: from the view to a scene, and from the scene to each part that shows it.

const currentScene = remembered(
  () => [shownHeap(), view.process, view.group, view.thread, view.tag, view.metric, view.unit, view.at, view.from, view.wrappers],
  makeScene,
);
const currentRoot = remembered(
  () => [currentScene(), view.inverted],
  () => new Box(null, null, currentScene().samples, view.inverted, currentScene().known),
);
const currentFunctions = remembered(
  () => [currentScene()],
  () => sumFunctions(currentScene().samples),
);
const currentMatches = remembered(
  () => [view.search],
  () => (view.search ? matchFunctions(view.search) : null),
);
const currentFocus = () => currentRoot().find(view.zoom);

const refreshNotices = remembered(
  () => [shownHeap()],
  () => showNotices(shownHeap()),
);
const refreshDetails = remembered(
  () => [currentFocus(), view.function, view.types],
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

  return joinClauses(
    isChoice && `in ${PROFILE.processes[parts[0].process]}, the highest of ${parts.length}`,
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
    heap.sampling,
  );
}

/**
 * A stack that has several matches counts once.
 * @param {Scene} scene
 * @param {Sample[]} samples
 * @param {Set<Routine>} matches
 */
function describeMatches(scene, samples, matches) {
  const matched = addUp(samples.filter(({ path }) => path.some(({ routine }) => matches.has(routine))));
  const share = `${formatShare(matched.width, addUp(samples).width)} of the view`;

  return matched.width > 0 ? joinClauses(formatFigure(scene, matched.amount), share) : "No match";
}

function showPage() {
  const [scene, focus, matches] = [currentScene(), currentFocus(), currentMatches()];
  const isTable = view.tab === "functions";
  const chosen = FUNCTIONS[view.function];

  document.body.dataset.tab = view.tab;
  showTheme();
  showControls();
  refreshNotices();
  showAccountLine();
  showAnswers(scene);
  showHeadline(scene);
  showTimeline();
  refreshDetails();
  part("matched").textContent = matches && describeMatches(scene, (isTable ? scene : focus).samples, matches);
  if (isTable) {
    showTable(scene, currentFunctions(), matches);
  } else {
    showExplorer({ scene, focus, marked: matches ?? (chosen ? new Set([chosen]) : null) });
  }
}

part("subject").title = part("subject").textContent = PROFILE.subject;
part("circumstances").textContent = PROFILE.circumstances;
if (PROFILE.heaps.length + PROFILE.derived.length > 0) {
  setUpControls();
  setUpExplorer();
  setUpTimeline();
  watchView(showPage);
} else {
  document.body.dataset.tab = "none";
  showTheme();
  showNotices(undefined);
}
