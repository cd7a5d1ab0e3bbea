// The profile, and sums over a part of it.

/** @type {PageData} */
const data = JSON.parse(String(document.querySelectorAll("#data")[0].textContent));
const isDifference = Boolean(data.baselineRuns);

/** Nodes are in depth-first order, so a node's descendants are those from it up to its `end`. */
const tree = (() => {
  const size = data.nodes.rise.length;
  const parent = new Int32Array(size);
  const end = new Int32Array(size).fill(size);
  for (let node = 1; node < size; node++) {
    let above = node - 1;
    for (let rise = data.nodes.rise[node]; rise > 0; rise--) {
      end[above] = node;
      above = parent[above];
    }
    parent[node] = above;
  }
  return { size, parent, end, function: data.nodes.function };
})();

/**
 * Which samples are looked at.
 * @typedef {object} Filter
 * @property {number} event
 * @property {{ name: string, members: Set<number> } | null} threads
 * @property {number | null} label
 * @property {[number, number] | null} slices the first and the last
 */

/** @param {number} event @returns {Filter} */
function wholeEvent(event) {
  return { event, threads: null, label: null, slices: null };
}

/**
 * @param {Filter} filter
 * @param {(cell: number, node: number, context: number) => void} visit
 */
function forEachCell({ event, threads, label, slices }, visit) {
  const { contexts, cells } = data;
  const wanted = contexts.event.map(
    (its, context) =>
      its === event &&
      (!threads || threads.members.has(contexts.thread[context])) &&
      (label === null || data.tagSets[contexts.tags[context]].includes(label)) &&
      (!slices || (slices[0] <= contexts.slice[context] && contexts.slice[context] <= slices[1]))
  );
  for (let cell = 0, node = 0; cell < cells.context.length; cell++) {
    node += cells.nodeStep[cell];
    if (wanted[cells.context[cell]]) visit(cell, node, cells.context[cell]);
  }
}

/** The periods of the samples that a filter lets through. */
class Sums {
  /** @param {Filter} filter */
  constructor(filter) {
    this.samples = 0;
    this.self = new Float64Array(tree.size);
    this.byLine = new Float64Array(data.lines.file.length);
    this.byAccess = new Float64Array(data.accesses.type.length);
    this.selfByFunction = new Float64Array(data.functions.name.length);
    forEachCell(filter, (cell, node) => {
      const period = data.cells.period[cell];
      this.samples += data.cells.samples[cell];
      this.self[node] += period;
      this.byLine[data.cells.line[cell]] += period;
      this.byAccess[data.cells.access[cell]] += period;
      this.selfByFunction[tree.function[node]] += period;
    });
    this.total = this.self.slice();
    for (let node = tree.size - 1; node > 0; node--) this.total[tree.parent[node]] += this.total[node];
    this.whole = this.total[0];
  }

  /**
   * Sums the stacks by a function that each node names, or -1. A stack counts once for a function,
   * however deep the recursion.
   * @param {(node: number) => number} functionOf
   */
  sumOnce(functionOf) {
    const sums = new Float64Array(data.functions.name.length);
    const countedUpTo = new Int32Array(sums.length);
    for (let node = 1; node < tree.size; node++) {
      const fn = functionOf(node);
      if (fn < 0 || node < countedUpTo[fn]) continue;
      sums[fn] += this.total[node];
      countedUpTo[fn] = tree.end[node];
    }
    return sums;
  }

  totalByFunction() {
    return this.sumOnce((node) => tree.function[node]);
  }

  /** @param {number} fn */
  callersOf(fn) {
    return this.sumOnce((node) => (tree.function[node] === fn ? tree.function[tree.parent[node]] : -1));
  }

  /** @param {number} fn */
  calleesOf(fn) {
    return this.sumOnce((node) => (tree.function[tree.parent[node]] === fn ? tree.function[node] : -1));
  }
}

/** What matches a text, whatever its letter case, or a regular expression between slashes. */
class Search {
  /** @param {string} text Throws if its expression is malformed. */
  constructor(text) {
    const between = /^\/(.+)\/$/.exec(text);
    const pattern = new RegExp(between ? between[1] : text.replace(/[^\w\s]/g, "\\$&"), "i");
    this.functions = data.functions.name.map((name, fn) => fn > 0 && pattern.test(name));
    /** Whether a node's stack has a match. */
    this.stacks = new Uint8Array(tree.size);
    for (let node = 1; node < tree.size; node++)
      this.stacks[node] = this.stacks[tree.parent[node]] || Number(this.functions[tree.function[node]]);
  }

  /** @param {Sums} sums */
  periodIn(sums) {
    return sums.self.reduce((sum, period, node) => sum + period * this.stacks[node], 0);
  }
}

/** What the reader has chosen. */
class State {
  /** @param {() => void} onChange */
  constructor(onChange) {
    this.onChange = onChange;
    this.filter = wholeEvent(data.firstEvent);
    /** @type {Search | null} */
    this.search = null;
    this.comparesShares = true;
    this.sums = new Sums(this.filter);
    this.baseline = this.sumBaseline();
  }

  get event() {
    return data.events[this.filter.event];
  }

  sumBaseline() {
    const event = this.event.baseline;
    return event === undefined ? null : new Sums(wholeEvent(event));
  }

  /** @param {Partial<Filter>} changes */
  select(changes) {
    this.filter = { ...this.filter, ...changes };
    this.sums = new Sums(this.filter);
    this.baseline = this.sumBaseline();
    this.onChange();
  }

  /** @param {number} period */
  share(period) {
    return period / (this.sums.whole || 1);
  }

  /**
   * How much a part has grown: in its share, or else as a share of the baseline's whole.
   * @param {number} period
   * @param {number} before
   */
  change(period, before) {
    const whole = (this.baseline && this.baseline.whole) || 1;
    return (this.comparesShares ? this.share(period) : period / whole) - before / whole;
  }
}
