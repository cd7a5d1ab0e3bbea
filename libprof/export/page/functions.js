// The table of functions, and the callers and callees of one.

class FunctionsView {
  /** @param {State} state @param {(fn: number) => void} showFunction */
  constructor(state, showFunction) {
    this.state = state;
    this.title = "Functions";
    this.hint = "Self is a function's own share. Total adds all that it calls.";
    this.panel = byId("functions");
    this.focusTarget = byId("function-table");
    this.totals = new Float64Array();
    this.table = new Table(this.focusTarget, "No function matches.", {
      choose: (fn) => this.describe(fn),
      follow: () => byId("callers").focus(),
    });
    this.callers = new Table(byId("callers"), "Its stacks begin here.", { follow: showFunction });
    this.callees = new Table(byId("callees"), "It was not seen to call anything.", { follow: showFunction });
  }

  /**
   * A change is sorted by its size, whichever way it goes.
   * @param {string} title @param {Float64Array} periods @param {Float64Array} before
   * @returns {Column}
   */
  changeColumn(title, periods, before) {
    const change = (/** @type {number} */ fn) => this.state.change(periods[fn], before[fn]);
    const cell = (/** @type {number} */ fn) =>
      element("td", `number ${change(fn) > 0 ? "grew" : change(fn) < 0 ? "shrank" : "muted"}`,
        changeText(this.state, periods[fn], before[fn]));
    return { title, width: 116, numeric: true, key: (fn) => Math.abs(change(fn)), cell };
  }

  show() {
    const { state } = this;
    const { sums, baseline, search } = state;
    const self = sums.selfByFunction;
    const totals = (this.totals = sums.totalByFunction());
    const before = baseline ? baseline.totalByFunction() : totals;
    /** @param {string} title @param {Float64Array} periods @param {Float64Array | null} earlier */
    const pair = (title, periods, earlier) => {
      const share = shareColumn(title, (fn) => state.share(periods[fn]));
      if (earlier) return [this.changeColumn(`${title} change`, periods, earlier), share];
      const unit = state.event.isTime ? "time" : "count";
      return [share, numberColumn(unit, (fn) => periods[fn], (fn) => amountText(state.event, periods[fn]))];
    };
    this.table.show(
      [
        ...pair("Self", self, baseline && baseline.selfByFunction),
        ...pair("Total", totals, baseline && before),
        functionColumn("Function"),
        ...(baseline ? [] : [textColumn("Binary", (fn) => binaryOf(fn).name, "muted", 130)]),
      ],
      [...totals.keys()].filter((fn) => (totals[fn] || before[fn]) && (!search || search.functions[fn]))
    );
  }

  /** @param {number} fn or -1 */
  describe(fn) {
    const { state } = this;
    byId("function-name").textContent = fn < 0 ? "" : data.functions.name[fn];
    byId("function-facts").textContent = fn < 0 ? "" : [
      `Self ${weightText(state, state.sums.selfByFunction[fn])}`,
      `Total ${weightText(state, this.totals[fn])}`,
      binaryOf(fn).path,
    ].join(" · ");
    this.showNeighbours(this.callers, "Called by", (sums) => sums.callersOf(fn));
    this.showNeighbours(this.callees, "Calls", (sums) => sums.calleesOf(fn));
  }

  /** @param {Table} table @param {string} title @param {(sums: Sums) => Float64Array} sum */
  showNeighbours(table, title, sum) {
    const { sums, baseline } = this.state;
    const periods = sum(sums);
    const before = baseline ? sum(baseline) : periods;
    table.chosen = -1;
    table.show(
      [
        shareColumn("Total", (fn) => this.state.share(periods[fn])),
        ...(baseline ? [this.changeColumn("Change", periods, before)] : []),
        functionColumn(title),
      ],
      [...periods.keys()].filter((fn) => fn > 0 && (periods[fn] || before[fn]))
    );
  }
}
