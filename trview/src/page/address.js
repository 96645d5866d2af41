// The view, which lives in the address, so that a reload, Back and a link all work.

const FIRST_VIEW = {
  snapshot: "",
  /** @type {?Times} The times that the timeline shows, unless it shows all. */
  times: null,
  /** @type {?[number, number]} How far the timeline is scrolled: a thread's id, and pixels from its top. */
  scroll: null,
  /** @type {?number} The id of the thread that shows all its rows. */
  open: null,
  /** @type {?Times} The times that the table and the flame graph cover. */
  span: null,
  /** @type {?number} */
  fn: null,
  /** @type {?[number, number, number]} A thread's id, a time at which the call is open there, and its number. */
  call: null,
  /** @type {?[least: number, below: number, count: number, rank: number]} A bucket, and which of its calls is chosen. */
  step: null,
  /** @type {?number} The index of the bar that fills the flame graph. */
  root: null,
  tab: "table",
  pane: "function",
  sort: "total",
  filter: "",
  height: "",
  /** Without one, it follows the system. */
  theme: "",
};
/** @typedef {typeof FIRST_VIEW} View */

/** @type {Record<string, number>} How many numbers each such member has. */
const NUMBERS = { times: 2, scroll: 2, open: 1, span: 2, fn: 1, call: 3, step: 4, root: 1 };

/** @type {Record<string, string[]>} The words that each such member may be. */
const WORDS = { tab: ["table", "flame", "snapshots"], pane: ["function", "call"], height: ["tall"], theme: ["light", "dark"] };

/**
 * Whatever makes no sense is ignored.
 * @returns {View}
 */
function readAddress() {
  /** @type {Record<string, unknown>} */
  const found = {};
  for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
    const numbers = text.split("_").map(Number);
    if (!Object.hasOwn(FIRST_VIEW, key)) continue;
    if (WORDS[key]?.includes(text) === false) continue;
    if (!NUMBERS[key]) found[key] = text;
    else if (numbers.length === NUMBERS[key] && numbers.every((it) => it >= 0 && it < 2 ** 64)) {
      const isBackwards = (key === "times" || key === "span") && numbers[0] >= numbers[1];
      if (!isBackwards) found[key] = numbers.length > 1 ? numbers : numbers[0];
    }
  }
  return { ...FIRST_VIEW, ...found };
}

let view = readAddress();

function viewAddress() {
  const changed = Object.entries(view).filter(([key, value]) => value !== FIRST_VIEW[/** @type {keyof View} */ (key)]);
  /** @param {unknown} value */
  const spell = (value) => (Array.isArray(value) ? value.map(Math.round).join("_") : String(value));
  return `#${new URLSearchParams(changed.map(([key, value]) => [key, spell(value)]))}`;
}

const latestChange = { gesture: "", time: 0, timer: 0 };

function writeAddress() {
  if (!latestChange.timer) return;
  clearTimeout(latestChange.timer);
  latestChange.timer = 0;
  history.replaceState(null, "", viewAddress());
  addBusy(-1);
}

/**
 * Changes the view. That is a step for Back, unless it goes on with the `gesture` of a
 * moment ago. The gesture `amend` is never a step.
 * @param {Partial<View>} changes
 */
function go(changes, gesture = "") {
  const [before, now] = [viewAddress(), performance.now()];
  const goesOn = gesture === "amend" || (gesture && gesture === latestChange.gesture && now - latestChange.time < 800);
  if (!goesOn) writeAddress();
  view = { ...view, ...changes };
  if (viewAddress() !== before) {
    if (!goesOn) history.pushState(null, "", viewAddress());
    else if (!latestChange.timer) {
      // Browsers refuse an address that changes at every frame.
      addBusy(1);
      latestChange.timer = setTimeout(writeAddress, 150);
    }
    if (gesture !== "amend") Object.assign(latestChange, { gesture, time: now });
  }
  render();
}

addEventListener("popstate", () => {
  view = { ...readAddress(), theme: view.theme };
  latestChange.gesture = "";
  render();
});
