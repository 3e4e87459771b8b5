// Draws boxes on a canvas, the root at the top. The canvas is only as tall as its place on the page
// and is drawn again as it scrolls, so stacks may be of any depth.
/* exported Flamegraph */

const ROW_HEIGHT = 19;
const TEXT_PADDING = 5;
const ROWS_ABOVE_FOCUS = 3;
const NARROWEST_BOX = 0.5;
const FLAME_FONT = "12px ui-monospace, Menlo, 'DejaVu Sans Mono', monospace";

/** @typedef {{box: Box, left: number, width: number}} Placed */
/** @typedef {{scene: Scene, focus: Box, isMarked: ((box: Box) => boolean) | null}} Picture */
/** @typedef {(name: string) => string} Theme */

/** @param {string} text */
function hashText(text) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) {
    hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  }
  return hash >>> 8;
}

/**
 * Orange against blue, and shades of one warm range, stay apart for every kind of colour blindness.
 * @param {Picture} picture
 * @param {Box} box
 * @param {Theme} theme
 */
function colourOf({ scene, isMarked }, box, theme) {
  const { routine, sum } = box;
  if (isMarked && !isMarked(box)) {
    return theme("--box-unmatched");
  }
  if (scene.isChange) {
    const strength = Math.abs(sum.amount) / Math.max(sum.before, sum.before + sum.amount, 1);
    const colour = theme(sum.amount > 0 ? "--box-grew" : "--box-shrank");
    const isSure = sum.amount !== 0 && !isWithinError(scene, sum);
    return isSure ? `rgb(${colour} / ${0.45 + 0.55 * strength})` : theme("--box-plain");
  }
  if (isMarked) {
    return theme("--box-matched");
  }
  if (!routine || routine.role === "label") {
    return theme("--box-plain");
  }
  if (routine.isLibrary) {
    return theme("--box-library");
  }

  const hash = hashText(routine.shortName);
  const lightness = Number(theme("--box-lightness")) + (hash % 7) - 3;
  return `hsl(${Number(theme("--box-hue")) + ((hash >>> 4) % 24)} ${theme("--box-saturation")}% ${lightness}%)`;
}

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
    /** @type {Picture | null} */
    this.picture = null;
    /** @type {Placed[][]} The focus, and a few rows above it, take the whole width. */
    this.rows = [];
    /** @type {Placed | null} Under the mouse, or the keyboard's cursor. */
    this.pointed = null;

    scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.picture && this.show(this.picture)).observe(scroller);
  }

  /** @param {Picture} picture */
  show(picture) {
    const isNew = picture.focus !== this.picture?.focus;

    this.picture = picture;
    this.pointed = null;
    this.rows = picture.focus.sum.width > 0 ? this.layOut(picture.focus) : [];
    this.extent.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    if (isNew) {
      this.skipTrunk();
    }
    this.draw();
  }

  /** Stacks often start with many calls that all of them share. This scrolls to where they part. */
  skipTrunk() {
    const { clientWidth, clientHeight } = this.scroller;
    const trunk = this.rows.findIndex((row) => row.every(({ width }) => width < 0.9 * clientWidth));
    const isZoomed = Boolean(this.picture?.focus.parent);

    this.scroller.scrollTop = isZoomed ? 0 : ROW_HEIGHT * (trunk - Math.ceil(clientHeight / ROW_HEIGHT / 3));
  }

  /** @param {Box} focus */
  layOut(focus) {
    const whole = this.scroller.clientWidth;
    const scale = whole / focus.sum.width;
    const rows = focus.lineage.slice(-1 - ROWS_ABOVE_FOCUS, -1).map((box) => [{ box, left: 0, width: whole }]);

    for (let row = [{ box: focus, left: 0, width: whole }]; row.length > 0; ) {
      rows.push(row);
      row = row.flatMap(({ box, left }) =>
        box.children.flatMap((child) => {
          const width = child.sum.width * scale;
          left += width;
          return width < NARROWEST_BOX ? [] : [{ box: child, left: left - width, width }];
        }),
      );
    }
    return rows;
  }

  /** @param {Placed} placed */
  rowOf({ box }) {
    return box.depth - this.rows[0][0].box.depth;
  }

  /** @param {MouseEvent} event */
  placedAt(event) {
    const bounds = this.extent.getBoundingClientRect();
    const x = event.clientX - bounds.left;
    const row = this.rows[Math.floor((event.clientY - bounds.top) / ROW_HEIGHT)];
    return row?.find(({ left, width }) => x >= left && x < left + width) ?? null;
  }

  /**
   * Where the middle of a box is in the window.
   * @param {Placed} placed
   */
  centreOf(placed) {
    const { left, top } = this.extent.getBoundingClientRect();
    return { x: left + placed.left + placed.width / 2, y: top + (this.rowOf(placed) + 0.5) * ROW_HEIGHT };
  }

  /**
   * The box that an arrow key leads to.
   * @param {string} key
   * @returns {Placed | undefined}
   */
  neighbour(key) {
    const from = this.pointed;
    if (!from) {
      return this.rows.find(([{ box }]) => box === this.picture?.focus)?.[0];
    }

    const row = this.rowOf(from);
    const column = this.rows[row].indexOf(from);
    const choices = {
      ArrowLeft: this.rows[row][column - 1],
      ArrowRight: this.rows[row][column + 1],
      ArrowUp: this.rows[row - 1]?.find(({ box }) => box === from.box.parent),
      ArrowDown: this.rows[row + 1]?.find(({ box }) => box.parent === from.box),
    };
    return Reflect.get(choices, key) ?? from;
  }

  /** @param {Placed} placed */
  scrollTo(placed) {
    const top = this.rowOf(placed) * ROW_HEIGHT;
    const least = top + 2 * ROW_HEIGHT - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.max(least, Math.min(this.scroller.scrollTop, top));
  }

  /** Scrolls to the widest box that is marked. */
  revealMarked() {
    const marked = this.rows.flat().filter(({ box }) => this.picture?.isMarked?.(box));
    if (marked.length > 0) {
      this.scrollTo(marked.reduce((widest, placed) => (placed.width > widest.width ? placed : widest)));
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context Moved to the box's corner.
   * @param {Picture} picture
   * @param {Placed} placed
   * @param {Theme} theme
   */
  drawBox(context, picture, placed, theme) {
    const { box } = placed;
    const width = placed.width > 2 ? placed.width - 1 : placed.width;
    const height = ROW_HEIGHT - 1;

    context.fillStyle = colourOf(picture, box, theme);
    context.globalAlpha = box.depth < picture.focus.depth ? 0.4 : 1;
    context.fillRect(0, 0, width, height);
    context.globalAlpha = 1;
    if (isWithinError(picture.scene, box.sum)) {
      context.fillStyle = theme("--box-hatch");
      for (let x = 2; x < width - 1; x += 5) {
        context.fillRect(x, 0, 1, height);
      }
    }

    const colour = picture.scene.heap.breakdown?.groups.find(({ label }) => label === box.routine?.name)?.colour;
    if (colour) {
      context.fillStyle = theme(`--part-${colour}`);
      context.fillRect(0, height - 3, width, 3);
    }

    context.fillStyle = context.strokeStyle = theme("--box-text");
    if (box.isInlined && width > 8) {
      context.fill(new Path2D("M0 0h6L0 6z"));
    }
    if (placed === this.pointed) {
      context.strokeRect(0.5, 0.5, Math.max(width - 1, 1), height - 1);
    }
    if (width > 30) {
      this.drawLabel(context, picture.scene, box, width - 2 * TEXT_PADDING);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Scene} scene
   * @param {Box} box
   * @param {number} room
   */
  drawLabel(context, scene, box, room) {
    const name = box.routine ? labelOf(box.routine) : scene.heap.name;
    const figure = formatFigure(scene, box.sum.amount);

    context.font = box.isInlined ? `italic ${FLAME_FONT}` : FLAME_FONT;
    const letter = context.measureText("m").width;
    const length = Math.floor(room / letter);
    context.fillText(name.length > length ? `${name.slice(0, length - 1)}…` : name, TEXT_PADDING, 13, room);
    if (name.length + figure.length + 2 <= length) {
      context.globalAlpha = 0.75;
      context.fillText(figure, TEXT_PADDING + room - figure.length * letter, 13);
      context.globalAlpha = 1;
    }
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    const style = getComputedStyle(this.canvas);
    /** @type {Record<string, string>} */
    const known = {};
    const theme = (/** @type {string} */ name) => (known[name] ??= style.getPropertyValue(name));
    const context = this.canvas.getContext("2d");
    if (!context || !this.picture) {
      return;
    }

    const scale = devicePixelRatio;
    this.canvas.width = clientWidth * scale;
    this.canvas.height = clientHeight * scale;
    this.canvas.style.cssText = `width: ${clientWidth}px; height: ${clientHeight}px`;

    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT));
    for (const placed of this.rows.slice(first, first + clientHeight / ROW_HEIGHT + 2).flat()) {
      const top = this.rowOf(placed) * ROW_HEIGHT - scrollTop;
      context.setTransform(scale, 0, 0, scale, placed.left * scale, top * scale);
      this.drawBox(context, this.picture, placed, theme);
    }
  }
}
