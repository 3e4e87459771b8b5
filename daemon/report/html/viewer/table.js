// The table of functions.
/* exported showTable, compareTexts */

const ROWS_IN_TABLE = 200;

const compareTexts = new Intl.Collator("en").compare;

/**
 * A change ranks by its size, whichever way it went.
 * @param {Sum} first
 * @param {Sum} second
 */
function compareSums(first, second) {
  return Math.abs(second.amount) - Math.abs(first.amount) || second.width - first.width;
}

/** @type {Record<string, {title: string, compare: (first: FunctionRow, second: FunctionRow) => number}>} */
const COLUMNS = {
  self: { title: "Self", compare: (first, second) => compareSums(first.self, second.self) },
  total: { title: "Total", compare: (first, second) => compareSums(first.total, second.total) },
  name: { title: "Function", compare: (first, second) => compareTexts(nameOf(first.routine), nameOf(second.routine)) },
  place: { title: "File or module", compare: (first, second) => compareTexts(homeOf(first.routine), homeOf(second.routine)) },
};

function sortedColumn() {
  return Object.hasOwn(COLUMNS, view.sort) ? view.sort : "self";
}

/**
 * "+9.00 MiB -9.00 MiB", if much of a change cancels out.
 * @param {Scene} scene
 * @param {Sum} sum
 */
function describeBothWays(scene, { amount, width }) {
  const ways = [(amount + width) / 2, (amount - width) / 2];
  return scene.isChange && width > 2 * Math.abs(amount) && ways.map((way) => formatFigure(scene, way)).join(" ");
}

/**
 * @param {Scene} scene
 * @param {Sum} sum
 */
function makeAmountCell(scene, sum) {
  if (sum.width === 0) {
    return make("td", "");
  }

  const aside = scene.isChange ? "" : make("span", "aside", formatShare(sum.amount, scene.total.amount));
  const cell = make("td", "number", formatMarkedFigure(scene, sum), aside);
  cell.title = joinClauses(formatUncertainty(scene, sum), describeBothWays(scene, sum));
  return makeBar(cell, sum.amount / scene.total.width);
}

/**
 * @param {Scene} scene
 * @param {FunctionRow} row
 * @param {Routine | undefined} chosen
 */
function makeRow(scene, { routine, self, total }, chosen) {
  const name = Object.assign(make("button", routine.isLibrary ? "code faint" : "code", nameOf(routine)), { title: routine.name });
  const line = make(
    "tr",
    routine === chosen ? "chosen" : "",
    makeAmountCell(scene, self),
    makeAmountCell(scene, settle(scene.known, routine, total)),
    make("td", "", name),
    Object.assign(make("td", "faint", homeOf(routine)), { title: routine.home }),
  );

  line.addEventListener("click", () => {
    name.focus({ preventScroll: true });
    changeView({ function: routine.index });
  });
  return line;
}

function makeHeadings() {
  const sorted = sortedColumn();

  return Object.entries(COLUMNS).map(([sort, { title }]) => {
    const press = () => changeView({ sort, reversed: sort === sorted && !view.reversed });
    const heading = make("th", sort, makeButton("", press, title));
    const isFalling = ["self", "total"].includes(sort) !== view.reversed;
    heading.ariaSort = sort !== sorted ? "none" : isFalling ? "descending" : "ascending";
    if (sort === "self") {
      heading.title = view.allFrames ? "What it allocated itself" : "What it allocated, itself or through libraries and wrappers";
    }
    return heading;
  });
}

/** Other rows, or another order, start at the top. */
const currentListing = remembered(
  () => [currentFunctions(), currentMatches(), view.sort, view.reversed, view.types],
  () => {
    const [matches, sign] = [currentMatches(), view.reversed ? -1 : 1];
    const rows = currentFunctions()
      .filter(({ routine }) => matches?.routines.has(routine) ?? true)
      .sort(
        (first, second) =>
          sign * COLUMNS[sortedColumn()].compare(first, second) ||
          Number(first.routine.isLibrary) - Number(second.routine.isLibrary) ||
          COLUMNS.total.compare(first, second),
      );

    part("table-scroller").scrollTop = 0;
    return { rows, allowance: new Allowance(ROWS_IN_TABLE, ROWS_IN_TABLE) };
  },
);

/** @param {Scene} scene */
function showTable(scene) {
  const { rows, allowance } = currentListing();
  const [shown, rest] = allowance.split(rows);
  const chosen = chosenFunction();
  const lines = shown.map((row) => makeRow(scene, row, chosen));

  if (rest.length > 0) {
    const self = makeAmountCell(scene, addUp(rest.map((row) => row.self)));
    const open = () => {
      allowance.open();
      showTable(scene);
    };
    const more = makeButton("more", open, `${formatCount(rest.length)} more functions`);
    lines.push(make("tr", "", self, make("td", ""), make("td", "", more), make("td", "")));
  }
  replaceKeepingFocus(part("table"), [make("thead", "", make("tr", "", ...makeHeadings())), asList(make("tbody", "", ...lines))]);
}
