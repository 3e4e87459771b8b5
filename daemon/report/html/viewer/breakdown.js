// The table of a derived metric: its groups with their top owners, and what would help. Where no
// answer is about resident memory, the first screen has its account in one line.
/* exported makeBreakdown, showAccountLine, makeSwatch, makeOwnerText */

const GROUPS_IN_LINE = 3;

/** @param {string} colour */
function makeSwatch(colour) {
  const swatch = make("i", "swatch");
  swatch.style.background = `var(--part-${colour}, var(--box-plain))`;
  return swatch;
}

/** @param {string} label */
function findLabel(label) {
  return FUNCTIONS.findIndex(({ name, role }) => role === "label" && name === label);
}

/**
 * The view of a group's stacks, or of those of one of its owners.
 * @param {string} label
 * @param {Owner} [owner]
 * @returns {Partial<View>}
 */
function viewOfGroup(label, owner) {
  const group = findLabel(label);
  const zoomed = owner?.label ? { inverted: false, zoom: `${group}.${findLabel(owner.label)}` } : {};

  return { ...viewOfPick(owner?.pick), group, ...zoomed };
}

/** @param {Owner} owner */
function makeOwnerText({ text, pick }) {
  return [make("span", pick ? "" : "code", text), ...(pick ? makePickText(pick) : [])];
}

/**
 * Most figures here are measured, so only the others are marked.
 * @param {{figure: string, error: string}} amount
 */
function makeAmount({ figure, error }) {
  return make("span", "number", make("strong", "", figure), ["exact", ""].includes(error) ? "" : make("span", "faint", ` ${error}`));
}

/**
 * A second press goes back to all groups.
 * @param {Group} group
 */
function makeGroupButton(group) {
  const isChosen = view.group !== UNSET && view.group === findLabel(group.label);
  const isAll = isChosen && !view.zoom && view.pick === UNSET;
  const press = () => changeView(isAll ? viewOfPick() : viewOfGroup(group.label));
  const name = make("span", "", ...(group.colour ? [makeSwatch(group.colour)] : []), group.name.replace(/^\[(.*)\]$/, "$1"));

  return makeButton(`row group ${isChosen ? "chosen" : ""}`, press, name, makeAmount(group));
}

/** @param {Group} group */
function makeGroupLine(group) {
  const button = makeBar(makeGroupButton(group), group.share);
  const owners = group.owners.map((owner) => {
    const press = () => changeView(viewOfGroup(group.label, owner));
    const title = owner.pick ? describePick(owner.pick) : owner.label;
    return Object.assign(makeButton("row owner", press, make("span", "", ...makeOwnerText(owner)), makeAmount(owner)), { title });
  });
  const showAll = () => changeView({ ...viewOfGroup(group.label), tab: "functions", sort: "self", reversed: false });
  const more = group.moreOwners > 0 ? makeButton("more", showAll, `${formatCount(group.moreOwners)} more`) : make("span", "");

  button.append(make("span", "faint number", group.percent ?? group.ends ?? ""));
  return make(
    "div",
    "line",
    button,
    make("div", "owners", ...owners),
    more,
    ...(group.remark ? [make("span", "faint carved", group.remark)] : []),
  );
}

/** @param {Breakdown} breakdown */
function makeBreakdown({ title, figure, remark, groups, advice }) {
  const isFiltered = view.thread !== UNSET || view.tag !== UNSET;
  const note = make("span", "faint", joinClauses(remark, isFiltered && "unfiltered"));
  const minor = groups.filter(({ isMinor }) => isMinor).map(makeGroupButton);
  const back = () => changeView({ ...viewOfPick(), metric: PROFILE.heapMetric, process: UNSET });

  return [
    make("h2", "", title, make("strong", "", figure), note, ...(PROFILE.answers.length > 0 && PROFILE.heaps.length > 0 ? [makeButton("more", back, "all answers")] : [])),
    asList(
      make("div", "", ...groups.filter(({ isMinor }) => !isMinor).map(makeGroupLine), ...(minor.length > 0 ? [make("div", "minor", ...minor)] : [])),
    ),
    ...(groups.length === 0 && PROFILE.isDiff ? [make("p", "faint", "Nothing")] : []),
    ...makeAdvice(advice),
  ];
}

function showAccountLine() {
  const breakdown = viewsOf("resident", UNSET)[0]?.breakdown;
  const line = part("account-line");

  line.hidden = PROFILE.isDiff || part("answers").hidden || PROFILE.answers.some(({ id }) => id === "resident");
  if (!breakdown) {
    line.textContent = `This profile has no account of resident memory${PROFILE.hasAccounts ? " for these processes at this moment" : ""}.`;
  } else if (!line.firstChild) {
    const groups = breakdown.groups
      .slice(0, GROUPS_IN_LINE)
      .map(({ colour = "", name, figure }) => make("span", "", makeSwatch(colour), `${name} ${figure}`));
    const press = () => changeView({ ...viewOfPick(), metric: "resident", process: UNSET, brief: false });
    line.append(makeButton("", press, make("span", "lead", `Resident ${breakdown.figure}`), ...groups, make("span", "", breakdown.remark)));
  }
}
