// Figures in words, as daemon/report/shared/wording.c has them.
/* exported formatShare, formatTime, formatMoment, formatPlace, formatUncertainty,
   formatEnds, formatMarkedFigure, joinClauses */

const Z_95 = 1.959964;
const SMALL_BLOCK = 16;

/** @param {(string | false | undefined)[]} clauses */
function joinClauses(...clauses) {
  return clauses.filter(Boolean).join(" · ");
}

/**
 * As printf() does, and toFixed() does not, this rounds an exact half to the even digit.
 * @param {number} number
 * @param {number} decimals
 */
function formatFixed(number, decimals) {
  const isHalf = (number * 2 ** (decimals + 1)) % 2 === 1;
  return (isHalf ? (2 * Math.round((number * 10 ** decimals) / 2)) / 10 ** decimals : number).toFixed(decimals);
}

/** @param {number} count */
function formatCount(count) {
  return Math.round(count).toLocaleString("en");
}

/**
 * @param {number} amount
 * @param {Unit} unit
 * @returns {string}
 */
function formatAmount(amount, unit) {
  if (amount < 0) {
    return `-${formatAmount(-amount, unit)}`;
  }
  if (unit === "blocks") {
    return `${formatCount(amount)} block${Math.round(amount) === 1 ? "" : "s"}`;
  }

  const names = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let power = 0;
  for (; amount >= 1023.5 && power < names.length - 1; power++) {
    amount /= 1024;
  }
  const decimals = power === 0 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
  return `${formatFixed(amount, decimals)} ${names[power]}`;
}

/**
 * An amount, which has a sign if the page shows changes.
 * @param {Scene} scene
 * @param {number} amount
 * @param {Unit} [unit]
 */
function formatFigure(scene, amount, unit = scene.unit) {
  return `${scene.isChange && amount > 0 ? "+" : ""}${formatAmount(amount, unit)}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${formatFixed(percent, 1)}%`;
}

/** @param {number} seconds */
function formatTime(seconds) {
  const twoDigits = (/** @type {number} */ count) => String(Math.floor(count) % 60).padStart(2, "0");

  if (seconds < 0.9995) {
    return `${Number((seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0))} ms`;
  }
  if (seconds < 60) {
    return `${seconds.toPrecision(3)} s`;
  }
  return seconds < 3600
    ? `${Math.floor(seconds / 60)}m ${twoDigits(seconds)}s`
    : `${Math.floor(seconds / 3600)}h ${twoDigits(seconds / 60)}m`;
}

/** @param {number} index */
function formatMoment(index) {
  const { time, name } = PROFILE.moments[index];
  return index === 0 ? "the start" : `${formatTime(time)}${name && ` (${name})`}`;
}

/** @param {Frame} frame */
function formatPlace({ file, line }) {
  return file && line ? `${file}:${line}` : file;
}

/**
 * @param {Scene} scene
 * @param {Sum} sum
 */
function formatEnds({ unit }, { before, amount }) {
  return `${formatAmount(before, unit)} → ${formatAmount(before + amount, unit)}`;
}

/**
 * Half the width of a change's 95% interval. Blocks that got no sample add no variance, so in a
 * sampled heap it is never less than three samples' worth.
 * @param {Scene} scene
 * @param {Sum} sum
 */
function marginOf({ heap, unit }, { variance }) {
  const least = PROFILE.isDiff || unit === "bytes" ? heap.unseen : heap.unseen / SMALL_BLOCK;
  const isMeasured = heap.known && variance <= 0;
  return heap.precision === "sampled" && !isMeasured ? Math.max(Z_95 * Math.sqrt(variance), least) : 0;
}

/**
 * Whether sampling alone could have made this change.
 * @param {Scene} scene
 * @param {Sum} sum
 */
function isWithinError(scene, sum) {
  return scene.isChange && sum.amount !== 0 && Math.abs(sum.amount) <= marginOf(scene, sum);
}

/**
 * @param {Scene} scene
 * @param {Sum} sum
 */
function formatMarkedFigure(scene, sum) {
  return `${isWithinError(scene, sum) ? "~" : ""}${formatFigure(scene, sum.amount)}`;
}

/**
 * One end of a score interval.
 * @param {number} amount
 * @param {number} variance
 * @param {1 | -1} side
 */
function scoreBound(amount, variance, side) {
  const shift = (Z_95 ** 2 * variance) / amount / 2;
  return amount + shift + side * Math.hypot(Z_95 * Math.sqrt(variance), shift);
}

/**
 * The 95% interval: a score interval for an amount, and a symmetric one for a change.
 * @param {Scene} scene
 * @param {Sum} sum
 */
function formatUncertainty(scene, sum) {
  const { heap, unit } = scene;
  const { amount, other, excess, variance } = sum;

  if (heap.precision !== "sampled") {
    return heap.precision;
  }
  if (heap.known && variance <= 0) {
    return "exact";
  }
  if (scene.isChange) {
    return `±${formatAmount(marginOf(scene, sum), unit)}`;
  }
  if (amount <= 0) {
    return unit === "bytes" ? `< ${formatAmount(heap.unseen, unit)}` : "no samples";
  }

  const reach = scoreBound(amount + excess, variance, 1) - amount;
  const size = other > 0 ? amount / other : 0;
  const miss = 3 * size > heap.unseen && variance > 0.025 * size ** 2 ? 0.75 * size : 0;
  const rise = unit === "blocks" ? Math.hypot(reach, heap.unseen / SMALL_BLOCK) : Math.max(reach + miss, heap.unseen);
  const above = (100 * rise) / amount;
  if (above > 25) {
    const below = 100 * (1 - scoreBound(amount, variance, -1) / amount);
    return `-${below.toFixed(0)}% +${Math.min(above, 1e6).toFixed(0)}%`;
  }
  return `±${Math.max(above, 0.1).toFixed(above < 9.95 ? 1 : 0)}%`;
}
