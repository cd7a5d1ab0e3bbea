// The frames of a flame graph. Each finds its children when they are first drawn, so the inverted
// tree, which is far larger than the other, is never built whole.

/**
 * @typedef {object} FrameSource
 * @property {Sums} sums
 * @property {Sums | null} baseline
 * @property {boolean} inverted
 * @property {boolean} baselineWidths
 */

class Frame {
  /** @param {FrameSource} source @param {Frame | null} parent @param {number} fn */
  constructor(source, parent, fn) {
    this.source = source;
    this.parent = parent;
    this.fn = fn;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.period = 0;
    this.before = 0;
    /** From the root's left edge, in the unit of `width`. */
    this.start = 0;
    /**
     * Top down, its one node. Inverted, the next caller of each of its stacks.
     * @type {number[]}
     */
    this.nodes = [];
    /**
     * Inverted, the node at which each of those stacks ends.
     * @type {number[]}
     */
    this.leaves = [];
    /** @type {Frame[] | null} */
    this.found = null;
  }

  /** @param {FrameSource} source */
  static root(source) {
    const root = new Frame(source, null, 0);
    if (!source.inverted) return root.addNode(0);
    const { sums, baseline } = source;
    for (let node = 1; node < tree.size; node++)
      if (sums.self[node] || (baseline && baseline.self[node])) root.addStack(node, node);
    return root;
  }

  /** @param {number} node */
  addNode(node) {
    const { sums, baseline } = this.source;
    this.nodes.push(node);
    this.period = sums.total[node];
    this.before = baseline ? baseline.total[node] : 0;
    return this;
  }

  /** @param {number} leaf @param {number} next */
  addStack(leaf, next) {
    const { sums, baseline } = this.source;
    this.nodes.push(next);
    this.leaves.push(leaf);
    this.period += sums.self[leaf];
    if (baseline) this.before += baseline.self[leaf];
  }

  get width() {
    return this.source.baselineWidths ? this.before : this.period;
  }

  /**
   * The widest first.
   * @returns {Frame[]}
   */
  get children() {
    if (this.found) return this.found;
    const all = this.source.inverted ? this.callers() : this.callees();
    this.found = all.filter((child) => child.width).sort((a, b) => b.width - a.width);
    let start = this.start;
    for (const child of this.found) {
      child.start = start;
      start += child.width;
    }
    return this.found;
  }

  callees() {
    const [node] = this.nodes;
    const frames = [];
    for (let child = node + 1; child < tree.end[node]; child = tree.end[child])
      frames.push(new Frame(this.source, this, tree.function[child]).addNode(child));
    return frames;
  }

  callers() {
    /** @type {Map<number, Frame>} */
    const frames = new Map();
    this.nodes.forEach((node, index) => {
      if (node === 0) return;
      const fn = tree.function[node];
      let frame = frames.get(fn);
      if (!frame) frames.set(fn, (frame = new Frame(this.source, this, fn)));
      frame.addStack(this.leaves[index], tree.parent[node]);
    });
    this.nodes = this.leaves = [];
    return [...frames.values()];
  }

  /** From the root to this frame. */
  path() {
    const frames = [];
    for (let frame = /** @type {Frame | null} */ (this); frame; frame = frame.parent) frames.push(frame);
    return frames.reverse();
  }

  /**
   * What is left of this frame's path in another tree.
   * @param {Frame} root
   */
  counterpart(root) {
    let frame = root;
    for (const { fn } of this.path().slice(1)) {
      const child = frame.children.find((candidate) => candidate.fn === fn);
      if (!child) break;
      frame = child;
    }
    return frame;
  }
}
