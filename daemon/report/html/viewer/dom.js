// Finds and makes elements. Text only ever enters the page as text nodes, so no name becomes markup.
/* exported findElement, part, make, makeButton, makeShape, makeBar, replaceKeepingFocus */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function findElement(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) {
    throw new Error(`the page lacks #${id}`);
  }
  return found;
}

/** @param {string} id */
function part(id) {
  return findElement(id, HTMLElement);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/**
 * @param {string} className
 * @param {() => void} press
 * @param {(Node | string)[]} children
 */
function makeButton(className, press, ...children) {
  const button = make("button", className, ...children);
  button.addEventListener("click", press);
  return button;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 */
function makeShape(tag, attributes, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => shape.setAttribute(name, String(value)));
  shape.textContent = text;
  return shape;
}

/**
 * Gives an element a bar behind its text.
 * @param {HTMLElement} element
 * @param {number} share From -1 to 1. A negative one has the colour of shrinkage.
 */
function makeBar(element, share) {
  element.classList.add("bar", share < 0 ? "shrank" : "grew");
  element.style.setProperty("--share", `${100 * Math.min(Math.abs(share) || 0, 1)}%`);
  return element;
}

/**
 * Replaces an element's children. If one of its buttons had the focus, the one in its place gets it.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
function replaceKeepingFocus(parent, children) {
  const buttons = () => [...parent.querySelectorAll("button")];
  const place = buttons().findIndex((button) => button === document.activeElement);

  parent.replaceChildren(...children);
  if (place >= 0) {
    (buttons()[place] ?? buttons().at(-1))?.focus({ preventScroll: true });
  }
}
