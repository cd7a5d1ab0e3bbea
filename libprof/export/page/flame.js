// The flame graph, with its root on top.

class FlameView {
  /** @param {State} state @param {(fn: number) => void} showFunction */
  constructor(state, showFunction) {
    this.state = state;
    this.title = "Flame graph";
    this.hint = "Click a frame to zoom, and double-click it for its callers and callees.";
    this.panel = byId("flame");
    this.surface = new Surface(byId("frames"), 20, () => this.layOut());
    this.focusTarget = this.surface.box;
    /** @type {FrameSource} */
    this.source = { sums: state.sums, baseline: state.baseline, inverted: false, baselineWidths: false };
    this.zoomed = Frame.root(this.source);
    this.chosen = this.zoomed;
    /**
     * The frames that are wide enough to see, by depth.
     * @type {Frame[][]}
     */
    this.rows = [];
    /** Pixels per unit of a frame's width. */
    this.scale = 0;

    const box = this.surface.box;
    box.onmousemove = (event) => this.hover(event);
    box.onmouseleave = () => (byId("tooltip").hidden = true);
    box.onfocus = box.onblur = () => this.draw();
    box.onclick = (event) => {
      const frame = this.frameAt(event);
      if (frame) this.zoom(frame);
    };
    box.ondblclick = () => showFunction(this.chosen.fn);
    bindKeys(box, {
      ArrowUp: () => this.choose(this.chosen.parent),
      ArrowDown: () => this.choose(this.chosen.depth < this.zoomed.depth
        ? this.zoomed.path()[this.chosen.depth + 1]
        : this.chosen.children[0]),
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      Enter: () => this.zoom(this.chosen),
      f: () => showFunction(this.chosen.fn),
    });
    byId("invert").onclick = () => this.toggle("inverted", "invert");
    byId("swap").onclick = () => this.toggle("baselineWidths", "swap");
    byId("swap").hidden = !isDifference;
    byId("above").onclick = () => this.choose(this.rows[0][0]);
    byId("unzoom").onclick = () => this.unzoom();
  }

  /** @param {"inverted" | "baselineWidths"} setting @param {string} id of its button */
  toggle(setting, id) {
    this.source = { ...this.source, [setting]: !this.source[setting] };
    byId(id).ariaPressed = String(this.source[setting]);
    this.zoomed = this.chosen = Frame.root(this.source);
    this.layOut();
    this.skipTrunk();
  }

  /** Scrolls past the callers that nearly all stacks share, if they would fill much of the view. */
  skipTrunk() {
    const { box, rowHeight } = this.surface;
    const [[root]] = this.rows;
    let last = root;
    while (last.children.length && last.children[0].width >= 0.85 * root.width) last = last.children[0];
    box.scrollTop = last.depth * rowHeight > box.clientHeight / 3 ? (last.depth - 1) * rowHeight : 0;
    if (box.scrollTop) this.chosen = last;
    this.draw();
  }

  show() {
    const { sums, baseline } = this.state;
    if (sums !== this.source.sums) {
      this.source = { ...this.source, sums, baseline };
      this.zoomed = this.chosen = this.zoomed.counterpart(Frame.root(this.source));
    }
    this.showLegend();
    this.layOut();
  }

  showLegend() {
    const periods = new Map(data.binaries.map((binary) => [binary, 0]));
    this.state.sums.selfByFunction.forEach((period, fn) => {
      periods.set(binaryOf(fn), Number(periods.get(binaryOf(fn))) + period);
    });
    const heaviest = [...periods].filter(([, period]) => this.state.share(period) >= 0.005).sort((a, b) => b[1] - a[1]);
    const entries = isDifference
      ? [[changeColour(0.7), "more than in the baseline"], [changeColour(-0.7), "less"]]
      : heaviest.map(([binary, period]) => [binaryColour(binary), `${binary.name} ${Math.round(this.state.share(period) * 100)}%`]);
    byId("legend").replaceChildren(...entries.map(([colour, text]) => element("span", "", swatch(colour), text)));
  }

  layOut() {
    if (this.panel.hidden) return;
    this.scale = this.surface.box.clientWidth / (this.zoomed.width || 1);
    this.rows = this.zoomed.path().map((frame) => [frame]);
    for (let row = [this.zoomed]; ; this.rows.push(row)) {
      row = row.flatMap((frame) => frame.children.filter((child) => this.isVisible(child)));
      if (row.length === 0) break;
    }
    this.surface.setRows(this.rows.length + 1);
    byId("unzoom").toggleAttribute("disabled", !this.zoomed.parent);
    this.draw();
  }

  /** @param {Frame} frame */
  isVisible(frame) {
    return frame.width * this.scale >= 0.5;
  }

  /**
   * Its left edge and its width, in pixels.
   * @param {Frame} frame
   */
  placeOf(frame) {
    if (frame.depth <= this.zoomed.depth) return [0, this.surface.box.clientWidth];
    return [(frame.start - this.zoomed.start) * this.scale, frame.width * this.scale];
  }

  /** @returns {(frame: Frame) => string} */
  colouring() {
    const { search } = this.state;
    if (search) {
      const [match, other] = isDark() ? ["#a03d88", "#272c35"] : ["#f0a3dc", "#e9ecf0"];
      return (frame) => (search.functions[frame.fn] ? match : other);
    }
    if (!isDifference) return (frame) => functionColour(frame.fn);
    const change = (/** @type {Frame} */ frame) => this.state.change(frame.period, frame.before);
    const greatest = this.rows.flat().reduce((most, frame) => Math.max(most, Math.abs(change(frame))), 0.05);
    return (frame) => changeColour(change(frame) / greatest);
  }

  draw() {
    if (this.panel.hidden) return;
    const { pen, rowHeight, box } = this.surface;
    const [first, end] = this.surface.begin();
    const colourOf = this.colouring();
    const ink = this.state.search || isDifference ? themeValue("text") : "#16191e";
    const faint = themeValue("line");
    byId("above").hidden = first === 0;
    byId("above").textContent = `↑ ${counted(first, "row")} above`;
    const outlined = box.matches(":focus-visible") ? this.chosen : null;
    pen.font = `11.5px ${getComputedStyle(document.body).fontFamily}`;
    for (const frame of this.rows.slice(first, end).flat()) {
      const [x, width] = this.placeOf(frame);
      const y = frame.depth * rowHeight;
      pen.globalAlpha = frame.depth < this.zoomed.depth ? 0.5 : 1;
      pen.fillStyle = colourOf(frame);
      pen.fillRect(x, y, width > 3 ? width - 1 : width * 0.75, rowHeight - 1);
      pen.globalAlpha = 1;
      pen.fillStyle = ink;
      if (width > 28) this.surface.write(this.labelOf(frame, width - 8), x + 4, frame.depth, width - 8);
      pen.fillStyle = faint;
      if (frame.depth >= this.zoomed.depth) this.drawSlivers(frame);
    }
    if (outlined) {
      const [x, width] = this.placeOf(outlined);
      pen.strokeStyle = themeValue("chosen");
      pen.lineWidth = 2;
      pen.strokeRect(x + 1, outlined.depth * rowHeight + 1, Math.max(width - 3, 1), rowHeight - 3);
    }
  }

  /**
   * Children that are too narrow to draw would leave a gap, which reads as their parent's own time.
   * @param {Frame} frame
   */
  drawSlivers({ children, depth }) {
    const first = children.find((child) => !this.isVisible(child));
    if (!first) return;
    const { pen, rowHeight } = this.surface;
    const [left] = this.placeOf(first);
    const [x, width] = this.placeOf(children[children.length - 1]);
    pen.fillRect(left, (depth + 1) * rowHeight, x + width - left, rowHeight - 1);
  }

  /** @param {Frame} frame @param {number} width */
  labelOf(frame, width) {
    if (!frame.parent) return frame.width ? `all · ${amountText(this.state.event, frame.width)}` : "No samples";
    const spellings = spellingsOf(frame.fn);
    return spellings.find((text) => this.surface.fits(text, width)) || spellings[spellings.length - 1];
  }

  /** @param {Frame} frame */
  factsOf(frame) {
    const { state } = this;
    const { baseline } = state;
    const facts = [["Total", weightText(state, frame.period)]];
    if (!this.source.inverted) facts.push(["Self", weightText(state, state.sums.self[frame.nodes[0]])]);
    if (baseline) {
      facts.push(["Baseline", `${percentText(frame.before / baseline.whole)} (${amountText(state.event, frame.before)})`]);
      facts.push(["Change", changeText(state, frame.period, frame.before)]);
    }
    if (frame.parent) facts.push([data.functions.inlined[frame.fn] ? "Inlined in" : "In", binaryOf(frame.fn).name]);
    return facts;
  }

  /** @param {MouseEvent} event */
  frameAt(event) {
    const { x, row } = this.surface.pointOf(event);
    return (this.rows[row] || []).find((frame) => {
      const [left, width] = this.placeOf(frame);
      return left <= x && x < left + width;
    });
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const frame = this.frameAt(event);
    const tooltip = byId("tooltip");
    this.surface.box.style.cursor = frame ? "pointer" : "";
    tooltip.hidden = !frame;
    if (!frame) return;
    tooltip.replaceChildren(element("div", "code", data.functions.name[frame.fn]), factList(this.factsOf(frame)));
    tooltip.style.left = "0";
    const { offsetWidth, offsetHeight } = tooltip;
    const below = event.clientY + offsetHeight + 24 < window.innerHeight;
    tooltip.style.left = `${Math.min(event.clientX + 12, window.innerWidth - offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + (below ? 18 : -offsetHeight - 10)}px`;
  }

  /** @param {Frame | null | undefined} frame */
  choose(frame) {
    if (!frame) return;
    this.chosen = frame;
    const facts = this.factsOf(frame).map((fact) => fact.join(" "));
    showStatus([data.functions.name[frame.fn], ...facts].join(" · "));
    byId("tooltip").hidden = true;
    this.surface.reveal(frame.depth);
    this.draw();
  }

  /** @param {number} direction */
  step(direction) {
    const row = this.rows[this.chosen.depth] || [];
    this.choose(row[row.indexOf(this.chosen) + direction]);
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.zoomed = frame;
    this.layOut();
    this.choose(frame);
  }

  /** Returns whether there was a zoom to undo. */
  unzoom() {
    if (this.panel.hidden || !this.zoomed.parent) return false;
    this.zoom(this.zoomed.path()[0]);
    return true;
  }
}
