// The first screen: the answers with which the text report opens, from all heaps. A row leads to the
// stacks of its site. The figures here are the file's own, and follow none of the page's filters.
/* exported setUpAnswers, showAnswers, viewOfPick, makeAdvice */

/** @type {Map<HTMLElement, number>} The pick of each row that has one. */
const rowPicks = new Map();

/**
 * The view of all of a site's stacks, or of all stacks.
 * @param {SitePick} [pick]
 * @returns {Partial<View>}
 */
function viewOfPick(pick) {
  const cleared = { group: UNSET, thread: UNSET, tag: UNSET, function: UNSET, search: "", zoom: "" };
  return { ...cleared, pick: pick ? PICKS.indexOf(pick) : UNSET };
}

/**
 * Those that have a share in a row. There are none to name if its heap is in only one.
 * @param {AnswerRow} row
 */
function processesOf({ process, heap, metric, pick }) {
  const [derived] = viewsOf(metric, UNSET);
  const { parts } = derived ?? PROFILE.heaps[heap ?? 0];
  if (process !== undefined || !pick || parts.length < 2) {
    return process === undefined ? [] : [process];
  }

  const sites = derived ? PROFILE.derivedSites[PROFILE.derived.indexOf(derived)] : PROFILE.sites.filter((site) => site.heap === heap);
  const hasShare = (/** @type {Site} */ site) => (metric === "allocated" ? site.allocated[0] : !site.isApart && site.live[0]);
  return [...new Set(sites.filter(hasShare).filter(pickFilter(pick)).map((site) => site.process))];
}

/**
 * The figures that show what a row claims.
 * @param {AnswerRow} row
 * @returns {Partial<View>}
 */
function viewOfRow(row) {
  const { heap = view.heap, metric, unit = "bytes", from = 0, to = 0, label, owner, pick } = row;
  const processes = processesOf(row);
  const range = to > from ? { from: momentNearest(from), at: momentNearest(to) } : { from: UNSET, at: UNSET };
  const process = processes.length === 1 ? processes[0] : UNSET;

  return { heap, metric, unit, process, derived: UNSET, brief: true, ...range, ...(label ? viewOfGroup(label, owner) : viewOfPick(pick)) };
}

/**
 * Its heap and its process, where there is a choice.
 * @param {AnswerRow} row
 */
function describeWhere(row) {
  const hasHeaps = PROFILE.heaps.filter(({ isCovered }) => !isCovered).length > 1;
  const processes = processesOf(row);
  const count = row.processCount ?? processes.length;
  const process = count > 1 ? `${count} processes` : PROFILE.processes[processes[0]];

  return joinClauses(hasHeaps && PROFILE.heaps[row.heap ?? UNSET]?.name, process);
}

/** @param {AnswerRow} row */
function makeSubject({ pick, name, colour = "", owner }) {
  if (pick) {
    return makePickText(pick);
  }
  const amount = owner ? [make("span", "faint", ` (${owner.figure}${owner.error === "exact" ? "" : ` ${owner.error}`})`)] : [];
  return [makeSwatch(colour), make("span", "part", `${name} `), ...(owner ? makeOwnerText(owner) : []), ...amount];
}

/** @param {AnswerRow} row */
function makeAnswerRow(row) {
  const { figure, error, percent, ends, share, detail, hint } = row;
  const pick = row.pick ?? row.owner?.pick;
  const press = () => {
    changeView(viewOfRow(row));
    part("explorer").scrollIntoView({ block: "nearest" });
  };
  const button = makeButton(
    "answer",
    press,
    makeBar(make("span", "number amount", make("span", "faint", percent ?? ""), make("strong", "", figure)), share),
    make("span", "faint error", error),
    make("span", "site", ...makeSubject(row)),
    make("span", "faint where", joinClauses(ends, describeWhere(row))),
    ...(detail ? [make("span", "faint detail", detail)] : []),
  );

  if (pick) {
    rowPicks.set(button, PICKS.indexOf(pick));
  }
  return Object.assign(button, { title: [pick && describePick(pick), hint].filter(Boolean).join("\n") });
}

/**
 * A derived metric has a table of its own. For the others, that of functions has the rest.
 * @param {Answer} answer
 */
function makeMore({ id, rows: [first], more }) {
  if (viewsOf(id, UNSET).length > 0) {
    const table = { ...viewOfPick(), metric: id, process: UNSET, derived: UNSET, brief: false };
    return [makeButton("more", () => changeView(table), id === "resident" ? "whole account" : "all leaks")];
  }
  const press = () => changeView({ ...viewOfRow(first), pick: UNSET, tab: "functions", sort: "self", reversed: false, allFrames: false });
  return more > 0 ? [makeButton("more", press, `${formatCount(more)} more`)] : [];
}

/** @param {string[]} advice */
function makeAdvice(advice) {
  const list = make("ul", "", ...advice.map((text) => make("li", "", text)));
  return advice.length > 0 ? [make("div", "advice", make("h3", "", "What would help"), list)] : [];
}

/** @param {Answer} answer */
function makeCard(answer) {
  const { id, title, figure = "", scope = "", rows, remarks = [], notices = [], advice = [] } = answer;
  const heading = make("div", "question", make("h2", "", title, make("strong", "", figure)), make("span", "faint", scope), ...makeMore(answer));
  const body = make(
    "div",
    "rows",
    asList(make("div", "", ...rows.map(makeAnswerRow))),
    ...remarks.filter(Boolean).map((text) => make("p", "faint explanation", text)),
    make("ul", "notes", ...notices.map(makeNotice)),
    ...makeAdvice(advice),
  );

  return Object.assign(make("section", "answer-card", heading, body), { id });
}

function setUpAnswers() {
  part("answers").append(...PROFILE.answers.map(makeCard));
}

/**
 * A derived metric's table takes the place of the answers, unless one of them led to it.
 * @param {Scene} scene
 */
function showAnswers({ heap: { breakdown } }) {
  const table = view.brief ? undefined : breakdown;

  part("answers").hidden = Boolean(table);
  part("breakdown").hidden = !table;
  replaceKeepingFocus(part("breakdown"), table ? makeBreakdown(table) : []);
  rowPicks.forEach((pick, row) => row.classList.toggle("chosen", pick === view.pick));
}
