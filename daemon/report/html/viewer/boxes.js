// A scene's call tree. A box finds its children only when they are wanted, so the work follows what
// is on the screen and not the size of the profile.
/* exported Box */

class Box {
  /**
   * @param {Box | null} parent
   * @param {Routine | null} routine The root has none.
   * @param {Sample[]} samples
   * @param {boolean} isInverted The children are callers, not callees.
   * @param {Scene["known"]} known
   */
  constructor(parent, routine, samples, isInverted, known) {
    this.parent = parent;
    this.routine = routine;
    this.samples = samples;
    this.isInverted = isInverted;
    this.known = known;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.sum = settle(known, routine, addUp(samples));
    /** @type {Box[] | undefined} */
    this.knownChildren = undefined;
    /** @type {boolean} */
    this.isInlined = routine !== null && samples.every((sample) => this.frameIn(sample)?.isInlined);
  }

  /**
   * @param {Sample} sample
   * @param {number} [depth]
   * @returns {Frame | undefined}
   */
  frameIn({ path }, depth = this.depth) {
    return path[this.isInverted ? path.length - depth : depth - 1];
  }

  /** @returns {Box[]} The widest first. */
  get children() {
    this.knownChildren ??= [...groupBy(this.samples, (sample) => this.frameIn(sample, this.depth + 1)?.routine)]
      .map(([routine, samples]) => new Box(this, routine, samples, this.isInverted, this.known))
      .sort((first, second) => second.sum.width - first.sum.width);
    return this.knownChildren;
  }

  /** @returns {Box[]} From the root to this box. */
  get lineage() {
    const boxes = [];
    for (let box = /** @type {Box | null} */ (this); box; box = box.parent) {
      boxes.push(box);
    }
    return boxes.reverse();
  }

  /** What `View.zoom` holds when this box takes the whole width. */
  get address() {
    return this.lineage.flatMap((box) => box.routine?.index ?? []).join(".");
  }

  /**
   * The box at an address, or as near to it as has anything to show.
   * @param {string} address
   */
  find(address) {
    /** @type {Box} */
    let box = this;

    for (const step of address.split(".")) {
      const child = box.children.find(({ routine }) => String(routine?.index) === step);
      if (!child?.sum.width) {
        break;
      }
      box = child;
    }
    return box;
  }

  /** The lines of this box's function that it merges, the heaviest first. */
  get lines() {
    return rankGroups(groupBy(this.samples, (sample) => this.frameIn(sample)?.line));
  }

  /** What the function allocated itself. */
  get self() {
    return addUp(this.samples.filter(({ path }) => (this.isInverted ? 1 : path.length) === this.depth));
  }
}
