// The profile as html.c writes it, and its figures in words.
/* exported PROFILE, unpackBoxes, formatAmount, formatShare, formatUncertainty */
"use strict";

/** @typedef {"bytes" | "blocks"} Unit */
/** @typedef {{text: string, isLoss: boolean}} Notice */
/** @typedef {{amount: string, uncertainty: string}} Headline */

/**
 * One metric of one heap.
 * @typedef {object} Graph
 * @property {string} metric
 * @property {string} when
 * @property {string} [remark]
 * @property {Headline} bytes
 * @property {Headline} blocks
 * @property {boolean} hasProcessRoots The root's callees are processes, whose figures do not add.
 * @property {number[]} boxes Each before its callees, as seven numbers: depth, frame, line, bytes,
 *     blocks, and the standard errors of those two. Frame -1 sums small calls, and "line" counts them.
 */

/** @typedef {{name: string, sampling: string, notices: Notice[], graphs: Graph[]}} Heap */

/**
 * @typedef {object} Profile
 * @property {string} subject
 * @property {string} circumstances
 * @property {string} metric The one to show first.
 * @property {Unit} unit
 * @property {Notice[]} notices
 * @property {Heap[]} heaps
 * @property {number[][]} frames The strings of its name, short name, module and file; 1 if inlined.
 * @property {string[]} strings
 */

/** @typedef {{name: string, label: string, module: string, file: string, isInlined: boolean}} Frame */

/**
 * @typedef {object} Box
 * @property {Frame} frame
 * @property {number} line 0 if it is unknown, or there are several.
 * @property {number} depth
 * @property {Box | null} caller
 * @property {Box[]} callees
 * @property {boolean} isCode
 * @property {boolean} hasTotal False where a figure would add the peaks of processes.
 * @property {number} bytes
 * @property {number} blocks
 * @property {number} bytesError
 * @property {number} blocksError
 */

/** @type {Profile} */
const PROFILE = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** @type {Frame[]} */
const FRAMES = PROFILE.frames.map((fields) => {
  const [name, label, module, file] = fields.map((index) => PROFILE.strings[index]);
  return { name, label, module, file, isInlined: fields[4] === 1 };
});

/**
 * @param {string} name
 * @returns {Frame}
 */
function labelFrame(name) {
  return { name, label: name, module: "", file: "", isInlined: false };
}

/**
 * @param {Graph} graph
 * @returns {Box[]} The root first, and each box before its callees.
 */
function unpackBoxes(graph) {
  /** @type {Box[]} */
  const boxes = [];
  /** @type {Box[]} */
  const path = [];

  for (let at = 0; at < graph.boxes.length; at += 7) {
    const [depth, frame, line, bytes, blocks, bytesError, blocksError] = graph.boxes.slice(at, at + 7);
    const isSum = frame < 0;
    const caller = depth > 0 ? path[depth - 1] : null;
    path[depth] = {
      frame: isSum ? labelFrame(`[${line} small call${line === 1 ? "" : "s"}]`) : FRAMES[frame],
      line: isSum ? 0 : line,
      depth,
      caller,
      callees: [],
      isCode: !isSum && depth > Number(graph.hasProcessRoots),
      hasTotal: !graph.hasProcessRoots || depth > Number(isSum),
      bytes,
      blocks,
      bytesError,
      blocksError,
    };
    caller?.callees.push(path[depth]);
    boxes.push(path[depth]);
  }

  if (graph.hasProcessRoots) {
    boxes[0].frame = labelFrame(`${boxes[0].frame.name}: each process at its own peak`);
  }
  return boxes;
}

/**
 * @param {number} amount
 * @param {Unit} unit
 */
function formatAmount(amount, unit) {
  if (unit === "blocks") {
    const count = Math.round(amount);
    return `${count.toLocaleString("en")} block${count === 1 ? "" : "s"}`;
  }

  const names = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let power = 0;
  for (; amount >= 1023.5 && power < names.length - 1; power++) {
    amount /= 1024;
  }
  return `${power > 0 && amount < 999.5 ? amount.toPrecision(3) : amount.toFixed(0)} ${names[power]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/**
 * The 95% score interval, worded as in the other reports.
 * @param {Graph} graph
 * @param {Box} box
 * @param {Unit} unit
 */
function formatUncertainty(graph, box, unit) {
  const ofWhole = graph[unit].uncertainty;
  if (!ofWhole.includes("%")) {
    return ofWhole;
  }

  const spread = (1.959964 * (unit === "bytes" ? box.bytesError : box.blocksError)) / (box[unit] || 1);
  const shift = spread ** 2 / 2;
  const reach = Math.hypot(spread, shift);
  const above = 100 * (reach + shift);
  if (above > 25) {
    return `-${(100 * (reach - shift)).toFixed(0)}% +${above.toFixed(0)}%`;
  }
  return `±${Math.max(above, 0.1).toFixed(above < 9.95 ? 1 : 0)}%`;
}
