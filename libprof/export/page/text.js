// How numbers, functions and binaries look.

const integers = new Intl.NumberFormat("en-US");

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${integers.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} share */
function percentText(share) {
  return `${(share * 100).toFixed(2)}%`;
}

/** @param {number} value @param {number} base @param {string[]} units */
function scaledText(value, base, units) {
  let unit = 0;
  for (; value >= base - 0.5 && unit < units.length - 1; unit++) value /= base;
  return (unit === 0 || value >= 99.95 ? value.toFixed(0) : value.toPrecision(3)) + units[unit];
}

/** @param {number} nanoseconds */
function timeText(nanoseconds) {
  return nanoseconds ? scaledText(nanoseconds, 1000, [" ns", " µs", " ms", " s"]) : "0";
}

/** @param {EventData} event @param {number} period */
function amountText(event, period) {
  if (event.isTime) return timeText(period);
  if (event.unit === "bytes") return scaledText(period, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
  return scaledText(period, 1000, ["", " k", " M", " G", " T"]) + (event.unit && ` ${event.unit}`);
}

/** @param {State} state @param {number} period */
function weightText(state, period) {
  return `${percentText(state.share(period))} (${amountText(state.event, period)})`;
}

/** @param {State} state @param {number} period @param {number} before */
function changeText(state, period, before) {
  const change = state.change(period, before);
  const size = state.comparesShares
    ? percentText(Math.abs(change))
    : amountText(state.event, Math.abs(period - before));
  return (change > 0 ? "+" : change < 0 ? "−" : "") + size;
}

/** @param {number} fn */
function binaryOf(fn) {
  return data.binaries[data.functions.binary[fn]];
}

/** @type {string[][]} */
const spellingsByFunction = [];

/**
 * A function's name, and ever shorter forms of it: without its parameters, template arguments and
 * outer scopes.
 * @param {number} fn
 */
function spellingsOf(fn) {
  if (spellingsByFunction[fn]) return spellingsByFunction[fn];
  const name = data.functions.name[fn];
  let bare = "";
  let depth = 0;
  for (const piece of name.split(/(operator(?:\(\)|[-<>=]+)|[<>()])/)) {
    if (piece === "<" || piece === "(") depth++;
    else if (piece === ">" || piece === ")") depth--;
    else if (depth === 0) bare += piece;
  }
  const scopes = bare.replace(/( const)?( \[clone .*)?$/, "").split("::").filter(Boolean);
  const shorter = depth === 0 && binaryOf(fn).kind === "native" && scopes.length > 0;
  return (spellingsByFunction[fn] = shorter
    ? [name, ...[0, -2, -1].map((first) => scopes.slice(first).join("::"))]
    : [name]);
}

function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/** @param {string} name of a variable of the style sheet */
function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** The kernel is blue and generated code green. The heaviest other binaries get a hue each. */
const binaryHues = (() => {
  const samples = data.binaries.map(() => 0);
  forEachCell(wholeEvent(data.firstEvent), (cell, node) => {
    samples[data.functions.binary[tree.function[node]]] += data.cells.samples[cell];
  });
  const unused = [27, 50, 176, 262, 350, 85];
  /** @type {Map<BinaryInfo, number | undefined>} */
  const hues = new Map();
  for (const index of [...samples.keys()].sort((a, b) => samples[b] - samples[a])) {
    const binary = data.binaries[index];
    const fixed = { kernel: 213, generated: 130, waiting: undefined, root: undefined };
    hues.set(binary, binary.kind === "native" ? unused.shift() : fixed[binary.kind]);
  }
  return hues;
})();

/** @param {BinaryInfo} binary @param {number} shade from -1 to 1 @param {boolean} pale */
function binaryColour(binary, shade = 0, pale = false) {
  const hue = binaryHues.get(binary);
  if (hue === undefined) return `hsl(215 12% ${(isDark() ? 64 : 85) + shade * 3}%)`;
  const warm = hue < 60;
  const [saturation, light] = isDark()
    ? [warm ? 66 : 40, pale ? 68 : 60]
    : [warm ? 92 : 58, pale ? 82 : 73];
  return `hsl(${hue + shade * (hue === 27 ? 11 : 5)} ${saturation}% ${light + shade * 2}%)`;
}

/** @param {number} fn */
function functionColour(fn) {
  const name = data.functions.name[fn];
  let hash = 0;
  for (let at = 0; at < Math.min(name.length, 64); at++) hash = (hash * 31 + name.charCodeAt(at)) % 1009;
  return binaryColour(binaryOf(fn), hash / 504 - 1, data.functions.inlined[fn] === 1);
}

/** @param {number} heat from 0 to 1 */
function heatColour(heat) {
  return `rgb(var(--heat) / ${0.08 + 0.6 * heat})`;
}

/** @param {number} change from -1 to 1 */
function changeColour(change) {
  const strength = Math.sqrt(Math.min(Math.abs(change), 1));
  const light = isDark() ? 24 + strength * 18 : 91 - strength * 23;
  return `hsl(${change > 0 ? 4 : 214} ${strength * (isDark() ? 65 : 90)}% ${light}%)`;
}
