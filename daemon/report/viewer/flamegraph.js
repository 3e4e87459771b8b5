// Draws boxes on a canvas, callers above callees. The canvas is only as tall as the window and is
// drawn again as it scrolls, so stacks may be of any depth.
/* exported Flamegraph */

const ROW_HEIGHT = 20;
const TEXT_PADDING = 5;
const NARROWEST_BOX = 0.4;

/** @typedef {{box: Box, left: number, width: number}} Placed */

class Flamegraph {
  /**
   * @param {HTMLElement} scroller
   * @param {HTMLElement} extent The scroller's child, which holds the canvas.
   * @param {HTMLCanvasElement} canvas
   */
  constructor(scroller, extent, canvas) {
    this.scroller = scroller;
    this.extent = extent;
    this.canvas = canvas;
    /** @type {Placed[][]} */
    this.rows = [];
    /** @type {Box | null} The box that takes the whole width. */
    this.focus = null;
    /** @type {Unit} */
    this.unit = "bytes";
    /** @type {Set<Frame> | null} */
    this.matches = null;
    /** @type {Box | null} */
    this.pointed = null;

    scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.show(this.focus, this.unit)).observe(scroller);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  /**
   * @param {Box | null} focus
   * @param {Unit} unit
   */
  show(focus, unit) {
    this.focus = focus;
    this.unit = unit;
    this.rows = focus && focus[unit] > 0 ? this.layOut(focus) : [];
    this.extent.style.height = `${(this.rows.length + 1) * ROW_HEIGHT}px`;
    this.draw();
  }

  /** @param {Box} focus */
  layOut(focus) {
    const whole = this.scroller.clientWidth;
    const scale = whole / focus[this.unit];
    /** @type {Placed[][]} */
    const rows = [];

    for (let box = focus.caller; box; box = box.caller) {
      rows[box.depth] = [{ box, left: 0, width: whole }];
    }
    for (let row = [{ box: focus, left: 0, width: whole }]; row.length > 0; ) {
      rows.push(row);
      row = row.flatMap(({ box, left }) =>
        box.callees.flatMap((callee) => {
          const width = callee[this.unit] * scale;
          left += width;
          return width < NARROWEST_BOX ? [] : [{ box: callee, left: left - width, width }];
        }),
      );
    }
    return rows;
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const bounds = this.extent.getBoundingClientRect();
    const x = event.clientX - bounds.left;
    const row = this.rows[Math.floor((event.clientY - bounds.top) / ROW_HEIGHT)];
    return row?.find(({ left, width }) => x >= left && x < left + width)?.box ?? null;
  }

  /**
   * Warm for code, with a shade that follows the name.
   * @param {Box} box
   * @param {(name: string) => string} theme
   */
  colourOf(box, theme) {
    if (this.matches) {
      return theme(box.isCode && this.matches.has(box.frame) ? "--box-matched" : "--box-unmatched");
    }
    if (!box.isCode) {
      return theme("--box-plain");
    }

    let hash = 0;
    for (const character of box.frame.label) {
      hash = Math.imul(hash ^ character.charCodeAt(0), 0x01000193) >>> 0;
    }
    const lightness = Number(theme("--box-lightness")) + (hash % 7) - 3;
    return `hsl(${14 + ((hash >>> 8) % 30)} ${theme("--box-saturation")}% ${lightness}%)`;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Placed} placed
   * @param {(name: string) => string} theme
   */
  drawBox(context, { box, left, width }, theme) {
    const top = box.depth * ROW_HEIGHT - this.scroller.scrollTop;
    const label = box.frame.label;

    context.globalAlpha = box.depth < (this.focus?.depth ?? 0) ? 0.55 : 1;
    context.fillStyle = this.colourOf(box, theme);
    context.beginPath();
    context.roundRect(left, top, width > 2 ? width - 1 : width, ROW_HEIGHT - 1, 2);
    context.fill();
    if (box === this.pointed) {
      context.strokeStyle = theme("--text");
      context.strokeRect(left + 0.5, top + 0.5, Math.max(width - 2, 1), ROW_HEIGHT - 2);
    }

    const room = width - 2 * TEXT_PADDING;
    const length = room > 0 ? Math.floor(room / context.measureText("m").width) : 0;
    if (length >= 3) {
      const text = label.length > length ? `${label.slice(0, length - 1)}…` : label;
      context.fillStyle = theme("--box-text");
      context.fillText(text, left + TEXT_PADDING, top + ROW_HEIGHT - 6, room);
    }
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    const style = getComputedStyle(this.canvas);
    const theme = (/** @type {string} */ name) => style.getPropertyValue(name);
    const context = this.canvas.getContext("2d");
    if (!context) {
      return;
    }

    this.canvas.width = clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    this.canvas.style.cssText = `width: ${clientWidth}px; height: ${clientHeight}px`;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px ui-monospace, Menlo, 'DejaVu Sans Mono', monospace";

    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT));
    for (const row of this.rows.slice(first, first + clientHeight / ROW_HEIGHT + 2)) {
      row.forEach((placed) => this.drawBox(context, placed, theme));
    }
  }
}
