// The table of functions.
/* exported showTable, baseName */

const MOST_ROWS = 200;

/** @type {Record<string, {title: string, compare: (first: FunctionRow, second: FunctionRow) => number}>} */
const COLUMNS = {
  self: { title: "Self", compare: (first, second) => second.self.amount - first.self.amount },
  total: { title: "Total", compare: (first, second) => second.total.amount - first.total.amount },
  name: { title: "Function", compare: (first, second) => compareTexts(nameOf(first.routine), nameOf(second.routine)) },
  place: { title: "File or module", compare: (first, second) => compareTexts(homeOf(first), homeOf(second)) },
};

const compareTexts = new Intl.Collator("en").compare;

/** @param {string} path */
function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** @param {FunctionRow} row */
function homeOf({ frame }) {
  return baseName(frame.file || frame.module);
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
  cell.title = formatUncertainty(scene, sum);
  return makeBar(cell, sum.amount / scene.total.width);
}

/**
 * @param {Scene} scene
 * @param {FunctionRow} row
 */
function makeRow(scene, row) {
  const { routine } = row;
  const name = Object.assign(make("button", "code", nameOf(routine)), { title: routine.name });
  const line = make(
    "tr",
    routine.index === view.function ? "chosen" : "",
    makeAmountCell(scene, row.self),
    makeAmountCell(scene, settle(scene.known, routine, row.total)),
    make("td", "", name),
    make("td", "faint", homeOf(row)),
  );

  line.addEventListener("click", () => changeView({ function: routine.index }));
  return line;
}

/** @param {string} sorted */
function makeHeadings(sorted) {
  return Object.entries(COLUMNS).map(([sort, { title }]) => {
    const press = () => changeView({ sort, reversed: sort === sorted && !view.reversed });
    const heading = make("th", sort, makeButton("", press, title));
    const isFalling = ["self", "total"].includes(sort) !== view.reversed;
    heading.ariaSort = sort !== sorted ? "none" : isFalling ? "descending" : "ascending";
    return heading;
  });
}

/**
 * @param {Scene} scene
 * @param {FunctionRow[]} all
 * @param {Set<Routine> | null} matches
 */
function showTable(scene, all, matches) {
  const sorted = Object.hasOwn(COLUMNS, view.sort) ? view.sort : "self";
  const sign = view.reversed ? -1 : 1;
  const rows = all
    .filter(({ routine }) => matches?.has(routine) ?? true)
    .sort((first, second) => sign * COLUMNS[sorted].compare(first, second) || COLUMNS.total.compare(first, second));
  const lines = rows.slice(0, MOST_ROWS).map((row) => makeRow(scene, row));
  const rest = rows.slice(MOST_ROWS);

  if (rest.length > 0) {
    const self = makeAmountCell(scene, addUp(rest.map((row) => row.self)));
    const label = make("td", "faint", `${formatCount(rest.length)} more functions: search to find one`);
    lines.push(make("tr", "", self, make("td", ""), label, make("td", "")));
  }
  replaceKeepingFocus(part("table"), [
    make("thead", "", make("tr", "", ...makeHeadings(sorted))),
    make("tbody", "", ...lines),
  ]);
}
