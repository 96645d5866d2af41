// The keys. One table makes both the bindings and the help.

/**
 * Some keys, what they do, and that action, which is told which of the keys it was.
 * @type {[string[], string, (index: number) => void][]}
 */
const KEYS = [
  [["w", "s", "+", "-", "="], "Zoom in or out, as the wheel does", (at) => timeline.zoom(at % 2 ? 2 : 1 / 2)],
  [["a", "d"], "Pan, as dragging does; Shift and the wheel scroll", (at) => timeline.pan(at ? 0.2 : -0.2)],
  [["0"], "Show the whole run", () => go({ times: null })],
  [["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"], "Go to the caller, a callee or a neighbour; in a list, to the next row", walkWith],
  [["PageUp", "PageDown"], "Go a page up or down", (at) => pageBy(at ? 1 : -1)],
  [["Enter", "z"], "Zoom to the call or the span; in the table, show the slowest call", enterWith],
  [["k", "j"], "Go to the thread above or below", (at) => (focusOn("#lanes"), timeline.changeLane(at ? 1 : -1))],
  [["e"], "Show all the thread's rows, or fewer", () => timeline.toggle(timeline.currentLane())],
  [["m"], "Select the call, or what is in view, as the span; so does Shift and dragging", markSpan],
  [["x"], "Show the function's slowest call", () => (focusOn("#lanes"), functionPane.showSlowest())],
  [["[", "]"], "Go to a faster or a slower bar of the histogram", (at) => functionPane.changeBucket(at ? 1 : -1)],
  [["p", "n"], "Go to that bar's previous or next call", (at) => functionPane.stepOn(at ? 1 : -1)],
  [["/"], "Filter the functions, by part of a name or by a pattern", () => (go({ tab: "table" }), focusOn("#filter"))],
  [["o"], "Order the table by the next column", () => go({ tab: "table", sort: nextSort() })],
  [["1", "2", "3"], "Go to the functions, the flame graph or the snapshots", (at) => showTab(["table", "flame", "snapshots"][at])],
  [["4", "5"], "Show the function or the call", (at) => (go({ pane: at ? "call" : "function" }), focusOn(`#${view.pane}`))],
  [["g"], "Go to the timeline", () => focusOn("#lanes")],
  [["v"], "Make the timeline tall, or short again", toggleHeight],
  [["Escape"], "Drop the call, the span, the flame graph's zoom or the function", dropChoice],
  [["t"], "Change between light and dark", toggleTheme],
  [["?"], "Show these keys", showKeys],
];

/** @param {string} selector */
function focusOn(selector) {
  const element = one(selector);
  element.focus({ preventScroll: true });
  if (element instanceof HTMLInputElement) element.select();
}

/** @param {string} tab */
function showTab(tab) {
  if (one(`[data-tab="${tab}"]`).hidden) return;
  go({ tab });
  focusOn(`#${tab}`);
}

/** The part of the page that the arrows act on. */
function focusedPart() {
  const focused = document.activeElement;
  return focused?.closest("#lists") ? view.tab : focused?.closest("#details .body") ? "details" : "timeline";
}

/** @param {number} index */
function walkWith(index) {
  const [across, down] = [[0, -1], [0, 1], [-1, 0], [1, 0]][index];
  const part = focusedPart();
  if (part === "timeline") timeline.walk(across, down);
  else if (part === "flame") flameGraph.walk(across, down);
  else if (part === "details") one(`#${view.pane}`).scrollBy(0, 40 * down);
  else if (down) (part === "table" ? functionTable : snapshotList).walk(down);
}

/** @param {number} direction */
function pageBy(direction) {
  const part = focusedPart();
  if (part === "timeline") timeline.pan(0, direction * 0.8 * timeline.box.clientHeight);
  else if (part === "table") functionTable.walk(direction * 10);
  else one(`#${part === "details" ? view.pane : part}`).scrollBy(0, 200 * direction);
}

/** @param {number} index */
function enterWith(index) {
  const [part, bar] = [index ? "timeline" : focusedPart(), callPane.bar];
  if (part === "table") functionPane.showSlowest();
  else if (part === "flame") return flameGraph.zoom(flameGraph.cursor);
  else if (part === "timeline" && bar) go({ times: timeline.around([bar.start, bar.end]) });
  else if (part === "timeline" && view.span) go({ times: timeline.around(view.span) });
  focusOn("#lanes");
}

function markSpan() {
  timeline.select(callPane.bar ? [callPane.bar.start, callPane.bar.end] : timeline.times());
}

function nextSort() {
  const order = ["total", "self", "median", "p99", "max", "calls", "function"];
  return order[(order.indexOf(view.sort) + 1) % order.length];
}

function dropChoice() {
  if (view.tab === "flame" && view.root !== null) go({ root: null });
  else if (view.call || view.step) go({ call: null, step: null, pane: "function" });
  else if (view.span) go({ span: null, root: null });
  else go({ fn: null, filter: "" });
}

function toggleHeight() {
  one("#timeline").style.height = "";
  go({ height: view.height ? "" : "tall" }, "amend");
}

function showKeys() {
  /** @type {Record<string, string>} */
  const signs = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };
  const lines = KEYS.flatMap(([keys, words]) => {
    const shown = keys.filter((key) => key !== "=").map((key) => signs[key] ?? (key.length > 1 ? key : key.toUpperCase()));
    return [make("dt", {}, ...shown.map((key) => make("kbd", {}, key))), make("dd", {}, words)];
  });
  fill(one("#keys dl"), ...lines);
  /** @type {HTMLDialogElement} */ (one("#keys")).showModal();
}

addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target.closest("dialog")) return;
  if (target instanceof HTMLInputElement) {
    if (!["Enter", "ArrowDown", "Escape"].includes(event.key)) return;
    focusOn("#table");
    if (event.key !== "Escape") functionTable.chooseFirst();
    return event.preventDefault();
  }
  if (event.key === "Enter" && target.closest("button, summary")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const binding = KEYS.find(([keys]) => keys.includes(key));
  if (!binding) return;
  event.preventDefault();
  showTip("");
  binding[2](binding[0].indexOf(key));
});
