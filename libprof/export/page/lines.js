// The hottest source lines, and the quoted parts of one file.

/**
 * A row of a listing.
 * @param {number} share
 * @param {number} heat from 0 to 1
 * @param {...(Node | string)} cells
 */
function heatRow(share, heat, ...cells) {
  const row = element("div", "", element("span", "number", share ? percentText(share) : ""), ...cells);
  if (share) row.style.background = heatColour(heat);
  return row;
}

class LinesView {
  /** @param {State} state @param {(fn: number) => void} showFunction */
  constructor(state, showFunction) {
    this.state = state;
    this.title = "Source lines";
    this.hint = "The lines at which samples were taken, without what they call.";
    this.panel = byId("lines");
    this.focusTarget = byId("line-table");
    this.table = new Table(this.focusTarget, "No line matches.", {
      choose: (line) => this.quote(line),
      follow: (line) => showFunction(data.lines.function[line]),
    });
  }

  show() {
    const { sums, search } = this.state;
    const { lines, files } = data;
    const place = (/** @type {number} */ line) =>
      `${files[lines.file[line]].path.replace(/^.*\//, "")}:${lines.number[line]}`;
    this.table.show(
      [
        shareColumn("Self", (line) => this.state.share(sums.byLine[line])),
        textColumn("Line", place, "code"),
        functionColumn("Function", (line) => lines.function[line]),
      ],
      [...sums.byLine.keys()].filter(
        (line) => line > 0 && sums.byLine[line] && (!search || search.functions[lines.function[line]])
      )
    );
    if (sums.byLine[0])
      showStatus(`${this.hint} ${percentText(this.state.share(sums.byLine[0]))} of the samples have no line.`);
  }

  /** @param {number} chosen or -1 */
  quote(chosen) {
    const { lines } = data;
    const index = Math.max(lines.file[chosen] || 0, 0);
    const file = data.files[index];
    /**
     * By line number.
     * @type {Map<number, number>}
     */
    const periods = new Map(Object.keys(file.text).map((number) => [Number(number), 0]));
    let [sum, highest] = [0, 0];
    this.state.sums.byLine.forEach((period, line) => {
      if (!period || !index || lines.file[line] !== index) return;
      const all = (periods.get(lines.number[line]) || 0) + period;
      periods.set(lines.number[line], all);
      sum += period;
      highest = Math.max(highest, all);
    });
    byId("file-name").textContent = file.path;
    byId("file-facts").textContent = index
      ? `Self ${weightText(this.state, sum)}${file.problem && ` · The file is ${file.problem}.`}`
      : "";

    const listing = byId("source");
    listing.replaceChildren();
    for (const [number, period] of [...periods].sort((a, b) => a[0] - b[0])) {
      if (listing.firstChild && !periods.has(number - 1) && number in file.text) listing.append(element("div", "gap"));
      const row = heatRow(this.state.share(period), period / highest,
        element("span", "number muted", String(number)), file.text[number] || "");
      row.classList.toggle("chosen", number === lines.number[chosen]);
      listing.append(row);
    }
    for (const row of listing.querySelectorAll(".chosen")) row.scrollIntoView({ block: "center" });
  }
}
