// Numbers, times and names, as people read them.

/** @param {number} count */
const countText = (count) => count.toLocaleString("en-US");

/**
 * A count that fits a column.
 * @param {number} count @param {number} least The first that is rounded.
 */
const briefCount = (count, least = 1e6) =>
  count < least ? countText(count) : count.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} time @returns {[number, string]} */
const unitOf = (time) =>
  time < 1000 ? [1, "ns"] : time < 999_500 ? [1e3, "µs"] : time < 999_500_000 ? [1e6, "ms"] : [1e9, "s"];

/**
 * A length of time, to three digits.
 * @param {?number} time
 */
function timeText(time) {
  if (time === null) return "–";
  const [scale, unit] = unitOf(time);
  const value = time / scale;
  return `${value.toFixed(scale === 1 ? 0 : Number(value < 9.995) + Number(value < 99.95))} ${unit}`;
}

/**
 * A moment, with enough digits to tell it from one that is `step` later.
 * @param {number} time @param {number} step @param {number} largest The moment that decides the unit.
 */
function momentText(time, step, largest = time) {
  const [scale, unit] = unitOf(largest);
  const digits = Math.max(0, Math.ceil(Math.log10(scale / Math.max(step, 1)) - 1e-9));
  const [whole, fraction] = (time / scale).toFixed(digits).split(".");
  return `${whole}${fraction ? "." + fraction.replace(/\d{3}(?=\d)/g, "$&\u202f") : ""} ${unit}`;
}

/** Stands for the function of a band that is to be drawn without a name. */
const UNNAMED = -1;

/** @param {number} fn @returns {Name} */
const nameOf = (fn) => source.names.get(fn) ?? ["?", "", "mixed"];

/** @param {number} fn */
const labelOf = (fn) => nameOf(fn)[1] || nameOf(fn)[0];

/**
 * Splits a short name into its file or scope, and the function's own part.
 * @param {string} name @returns {[string, string]}
 */
function splitName(name) {
  if (/^(sys|sched|mem):[^:]/.test(name)) return ["", name];
  const cuts = [0];
  let depth = 0;
  for (let at = 0; at < name.length && !(depth === 0 && at === cuts.at(-1) && name.startsWith("operator", at)); at++) {
    depth += Number("<([{".includes(name[at])) - Number(">)]}".includes(name[at]));
    if (depth === 0 && name[at] === ":" && name[at + 1] !== ":") cuts.push(at + 1);
  }
  // A lambda, a closure or a call operator says nothing without what it belongs to.
  while (cuts.length > 1 && /^(\{|\$_|operator\(\))/.test(name.slice(cuts.at(-1)))) cuts.pop();
  return [name.slice(0, cuts.at(-1)), name.slice(cuts.at(-1))];
}

/**
 * A name in at most so many letters. Its scope goes first.
 * @param {string} name @param {number} letters
 */
function fitName(name, letters) {
  if (name.length <= letters) return name;
  const own = splitName(name)[1];
  const cut = name.indexOf("::", name.length + 1 - letters);
  if (cut >= 0 && cut + 2 < name.length - own.length) return "…" + name.slice(cut);
  return own.length <= letters ? own : letters < 3 ? "" : own.slice(0, letters - 1) + "…";
}

/** @param {number} value @param {number} least @param {number} most */
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
