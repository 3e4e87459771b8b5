// Lists of buttons. Each is one stop for Tab, and arrows move within it. A long one opens by steps.
/* exported asList, Allowance */

const ROWS_IN_PAGE = 10;

/**
 * @param {HTMLElement} list It has its buttons already.
 */
function asList(list) {
  const buttons = [...list.querySelectorAll("button")];
  const stopAt = (/** @type {unknown} */ stop) => buttons.forEach((button) => (button.tabIndex = button === stop ? 0 : -1));

  stopAt(buttons.find((button) => button.closest(".chosen")) ?? buttons[0]);
  list.addEventListener("focusin", ({ target }) => stopAt(target));
  list.addEventListener("keydown", (event) => {
    const at = buttons.findIndex((button) => button === event.target);
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -ROWS_IN_PAGE, PageDown: ROWS_IN_PAGE, Home: -Infinity, End: Infinity };
    const step = Reflect.get(steps, event.key);

    if (step && !event.altKey) {
      event.preventDefault();
      buttons[Math.max(0, Math.min(at + step, buttons.length - 1))].focus();
    }
  });
  return list;
}

/** How many rows a list shows. */
class Allowance {
  /**
   * @param {number} first
   * @param {number} step How many each opening adds.
   */
  constructor(first, step) {
    this.rows = first;
    this.step = step;
  }

  /**
   * The rows to show, and the rest. The line that stands for one row might as well be that row.
   * @template T
   * @param {T[]} items
   */
  split(items) {
    const count = items.length === this.rows + 1 ? items.length : this.rows;
    return [items.slice(0, count), items.slice(count)];
  }

  open() {
    this.rows += this.step;
  }
}
