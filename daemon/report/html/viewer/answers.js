// The first screen: what holds the peak, what keeps growing and what churns, and what the reader
// must know before trusting any of it. A diff asks instead what grew and what shrank.
/* exported showAnswers, showNotices */

const MOST_ROWS_IN_CARD = 3;

/** @type {Notice} */
const PRUNED = {
  text: "the lightest calls are summed as [small calls]; totals include them, but a function's figures miss what it has in there",
  isWarning: false,
};

/**
 * Code comes before a label of the same name.
 * @param {string} name
 */
function findFunction(name) {
  const named = FUNCTIONS.filter((routine) => routine.name === name);
  return (named.find(({ role }) => role !== "label") ?? named[0])?.index ?? UNSET;
}

/**
 * The view of the stacks that end in these functions.
 * @param {string[]} names The innermost first.
 * @returns {Partial<View>}
 */
function viewOfStacks(names) {
  const zoom = names.map((name) => findFunction(name)).join(".");
  return { process: UNSET, thread: UNSET, tag: UNSET, function: UNSET, search: "", wrappers: false, inverted: true, zoom };
}

/**
 * A reader who finds nothing in this heap should not miss what another has.
 * @param {string} question
 * @param {(heap: string) => string} [introduce]
 */
function makeLeads(question, introduce = (name) => `But see the heap ${name}`) {
  const leads = PROFILE.heaps.flatMap(({ name, answers }, heap) => {
    const [first] = Reflect.get(answers ?? {}, question)?.rows ?? [];
    const press = () => changeView({ heap, metric: shownDerived() ? PROFILE.heapMetric : view.metric, zoom: "", function: UNSET });
    return first ? [makeButton("lead", press, `${introduce(name)}: ${first.labels[0]}, ${first.figure}`)] : [];
  });
  return leads.slice(0, MOST_ROWS_IN_CARD);
}

/**
 * @param {string} id The name of its question.
 * @param {string} title
 * @param {Answers} answers
 * @param {Partial<View>} evidence The figures that show what a row claims.
 */
function makeCard(id, title, { rows, remark, explanation }, evidence) {
  const lines = rows.map(({ names, labels, place, figure, detail, share, from = 0, to = 0 }) => {
    const range = to > from ? { from: momentNearest(from), at: momentNearest(to) } : {};
    const line = makeButton(
      "answer",
      () => changeView({ ...evidence, ...range, ...viewOfStacks(names) }),
      make("span", "code", labels[0]),
      make("strong", "number", figure),
      make("span", "faint", [place, ...labels.slice(1)].filter(Boolean).join(" ← ")),
      make("span", "faint number", detail),
    );
    line.title = names.join("\n← ");
    return makeBar(line, share);
  });

  const isFiltered = [view.process, view.thread, view.tag].some((filter) => filter !== UNSET);
  remark = joinClauses(remark, isFiltered && "unfiltered");
  const note = Object.assign(make(rows.length > 0 ? "span" : "p", "faint", remark), { title: remark });
  const card = rows.length > 0 ? [make("h2", "", title, note), ...lines] : [make("h2", "", title), note, ...makeLeads(id)];
  if (explanation) {
    card.push(make("p", "faint explanation", explanation));
  }
  return Object.assign(make("section", "card", ...card), { id });
}

/**
 * @param {Scene} scene
 * @param {1 | -1} sign
 * @returns {Answers}
 */
function findChanges(scene, sign) {
  const changes = rankAllocators(scene.samples).filter(({ sum }) => sign * sum.amount > 0 && !isWithinError(scene, sum));
  const rows = changes.slice(0, MOST_ROWS_IN_CARD).map(({ key, sum }) => ({
    names: [key.name],
    labels: [key.shortName],
    place: formatEnds(scene, sum),
    figure: formatFigure(scene, sum.amount),
    detail: formatUncertainty(scene, sum),
    share: sum.amount / scene.total.width,
  }));

  const none = scene.heap.precision === "sampled" ? "nothing, beyond the sampling error" : "nothing";
  return { rows, remark: rows.length > 0 ? "" : none };
}

/** @param {Scene} scene */
function makeCards(scene) {
  const { answers, breakdown } = scene.heap;
  if (breakdown) {
    return [makeBreakdown(breakdown)];
  }
  if (!answers && !PROFILE.isDiff) {
    return [];
  }
  if (!answers) {
    return [
      makeCard("grew", "What grew", findChanges(scene, 1), {}),
      makeCard("shrank", "What shrank", findChanges(scene, -1), {}),
    ];
  }

  const metric = scene.heap.onlyAllocated ? "allocated" : PROFILE.metrics.peak ? "peak" : PROFILE.heapMetric;
  const title = { peak: "What holds the peak", live: "What holds the memory", allocated: "What allocates most" }[metric];
  return [
    makeCard("peak", title, answers.peak, { metric, unit: PROFILE.unit, at: UNSET }),
    makeCard("growth", "What keeps growing", answers.growth, { metric: "live", unit: "bytes" }),
    makeCard("churn", "What churns", answers.churn, { metric: "allocated", unit: "blocks", at: UNSET }),
  ];
}

/** @param {Scene} scene */
function showAnswers(scene) {
  replaceKeepingFocus(part("answers"), makeCards(scene));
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

/** @param {Heap | undefined} heap */
function showNotices(heap) {
  const small = FUNCTIONS[findLabel("[small calls]")];
  const isPruned = heap && small && sitePaths().some((path) => path.some(({ routine }) => routine === small));
  const notices = [...PROFILE.notices, ...(heap?.notices ?? []), ...(isPruned ? [PRUNED] : [])];
  const troubled = PROFILE.heaps.filter((other) => other !== heap && other.notices.some(({ isWarning }) => isWarning));
  const unlisted = PROFILE.findingCount - PROFILE.findings.length;

  part("notices").replaceChildren(
    ...notices.filter(({ isWarning }) => isWarning).map(({ text }) => make("li", "loss", `Warning: ${text}`)),
    ...PROFILE.findings.map(makeFinding),
    ...(unlisted > 0 ? [make("li", "loss", `${formatCount(unlisted)} more misuses are not listed`)] : []),
    ...troubled.map(({ name }) => make("li", "loss", `Warning: the heap ${name} has warnings of its own`)),
    ...notices.filter(({ isWarning }) => !isWarning).map(({ text }) => make("li", "", `Note: ${text}`)),
  );
}
