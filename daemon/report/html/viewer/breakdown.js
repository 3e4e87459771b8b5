// The first screen of a derived metric: its groups with their top owners, and what would help. The
// heaps' first screen has the account of resident memory in one line.
/* exported makeBreakdown, showAccountLine, makeSwatch */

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
 * @param {Group} group
 * @param {Owner} [owner]
 * @returns {Partial<View>}
 */
function viewOfGroup({ label }, owner) {
  const group = findLabel(label);
  const stacks = { ...viewOfStacks(owner?.names ?? []), process: view.process, group };

  return owner?.names.length ? stacks : { ...stacks, inverted: false, zoom: owner?.label ? `${group}.${findLabel(owner.label)}` : "" };
}

/**
 * Most figures here are measured, so only the others are marked.
 * @param {{figure: string, error: string}} amount
 */
function makeAmount({ figure, error }) {
  return make("span", "number", make("strong", "", figure), error === "exact" ? "" : make("span", "faint", ` ${error}`));
}

/**
 * A second press goes back to all groups.
 * @param {Group} group
 */
function makeGroupButton(group) {
  const isChosen = view.group !== UNSET && view.group === findLabel(group.label);
  const press = () => changeView({ ...viewOfGroup(group), ...(isChosen && !view.zoom ? { group: UNSET } : {}) });
  const name = make("span", "", ...(group.colour ? [makeSwatch(group.colour)] : []), group.name.replace(/^\[(.*)\]$/, "$1"));

  return makeButton(`row group ${isChosen ? "chosen" : ""}`, press, name, makeAmount(group));
}

/** @param {Group} group */
function makeGroupLine(group) {
  const button = makeBar(makeGroupButton(group), group.share);
  const owners = group.owners.map((owner) => {
    const press = () => changeView(viewOfGroup(group, owner));
    const title = [owner.text, owner.label, ...owner.names].filter((text, at, all) => text && all.indexOf(text) === at);
    return Object.assign(makeButton("row owner", press, make("span", "code", owner.text), makeAmount(owner)), { title: title.join("\n") });
  });
  const more = group.moreOwners > 0 ? `${formatCount(group.moreOwners)} more` : "";

  button.append(make("span", "faint number", group.detail));
  return make(
    "div",
    "line",
    button,
    make("div", "owners", ...owners),
    make("span", "faint more", more),
    ...(group.remark ? [make("span", "faint carved", group.remark)] : []),
  );
}

/** @param {Breakdown} breakdown */
function makeBreakdown({ title, figure, remark, groups, advice }) {
  const isFiltered = view.thread !== UNSET || view.tag !== UNSET;
  const note = make("span", "faint", joinClauses(remark, isFiltered && "unfiltered"));
  const minor = groups.filter(({ isMinor }) => isMinor).map(makeGroupButton);
  const card = make(
    "section",
    "card",
    make("h2", "", title, make("strong", "", figure), note),
    ...groups.filter(({ isMinor }) => !isMinor).map(makeGroupLine),
    ...(minor.length > 0 ? [make("div", "minor", ...minor)] : []),
    ...(groups.length === 0 && PROFILE.isDiff ? [make("p", "faint", "nothing")] : []),
    ...(advice.length > 0 ? [make("div", "advice", make("h3", "", "What would help"), make("ul", "", ...advice.map((text) => make("li", "", text))))] : []),
    ...makeLeads("growth", (name) => `The heap ${name} keeps growing`),
  );

  return Object.assign(card, { id: "breakdown" });
}

function showAccountLine() {
  const breakdown = viewsOf("resident", UNSET)[0]?.breakdown;
  const line = part("account-line");

  line.hidden = PROFILE.isDiff || shownDerived() !== undefined;
  if (!breakdown) {
    line.textContent = `This profile has no account of resident memory${PROFILE.hasAccounts ? " for these processes at this moment" : ""}.`;
  } else if (!line.firstChild) {
    const groups = breakdown.groups
      .slice(0, GROUPS_IN_LINE)
      .map(({ colour = "", name, figure }) => make("span", "", makeSwatch(colour), `${name} ${figure}`));
    const press = () => changeView({ metric: "resident", process: UNSET });
    line.append(makeButton("", press, make("span", "lead", `Resident ${breakdown.figure}`), ...groups, make("span", "", breakdown.remark)));
  }
}
