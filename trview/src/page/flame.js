// The flame graph: the time on each call path, over all threads.

class FlameGraph {
  box = one("#flame");
  canvas = /** @type {HTMLCanvasElement} */ (one("#flame canvas"));
  /** @type {{index: number, bar: FlameBar, left: number, right: number}[]} The bars in sight, each with its index and its edges. */
  drawn = [];
  /** @type {?number} The index of the bar that the keys are on. */
  cursor = null;
  /** @type {unknown[]} What is drawn. */
  needs = [];

  constructor() {
    new ResizeObserver(() => this.update()).observe(this.box);
    this.canvas.onpointermove = (event) => {
      const found = this.at(event);
      this.canvas.style.cursor = found ? "pointer" : "";
      showTip(found ? this.describe(found.bar) : "", event);
    };
    this.canvas.onpointerleave = () => showTip("");
    this.canvas.onclick = (event) => this.zoom(this.at(event)?.index ?? null);
  }

  /** @param {MouseEvent} event */
  at({ offsetX, offsetY }) {
    return this.drawn.find((it) => it.bar[1] === Math.floor(offsetY / ROW) && it.left <= offsetX && offsetX <= it.right);
  }

  /** @param {FlameBar} bar */
  describe([fn, , , total, own, calls]) {
    const share = ((100 * total) / (tally?.total || 1)).toFixed(1);
    return `${labelOf(fn)}\n${timeText(total)} (${share}%), self ${timeText(own)}, ${counted(calls, "call")}`;
  }

  /**
   * Fills the width with a bar, or with all if it does so already.
   * @param {?number} index
   */
  zoom(index) {
    this.cursor = index;
    go({ root: index === view.root ? null : index, ...(index === null ? {} : choiceOf(tally?.flame[index][0])) });
  }

  /** @param {number} across @param {number} down */
  walk(across, down) {
    const from = this.drawn.find((it) => it.index === this.cursor);
    const level = this.drawn.filter((it) => it.bar[1] === (from ? from.bar[1] + down : 0));
    const touching = level.filter((it) => !from || (it.left < from.right - 0.01 && it.right > from.left + 0.01));
    const widest = touching.sort((first, second) => second.bar[3] - first.bar[3]).at(0);
    const next = from && across ? level[level.indexOf(from) + across] : widest;
    if (!next) return;
    this.cursor = next.index;
    const y = this.canvas.offsetTop - this.box.offsetTop + next.bar[1] * ROW;
    this.box.scrollTop = clamp(this.box.scrollTop, y + 2 * ROW - this.box.clientHeight, y - 2 * ROW);
    go(choiceOf(next.bar[0]), "walk");
  }

  update() {
    const width = this.box.clientWidth - 20;
    const needs = [tally, width, view.root, view.fn, this.cursor, document.documentElement.dataset.theme];
    if (width <= 0 || needs.every((need, at) => need === this.needs[at])) return;
    this.needs = needs;
    const bars = tally?.flame ?? [];
    const [, rootDepth, from, length] = bars[view.root ?? -1] ?? [0, 0, 0, tally?.total ?? 0];
    /** @param {number} time */
    const x = (time) => ((time - from) / length) * width;
    this.drawn = bars
      .map((bar, index) => ({ index, bar, left: Math.max(x(bar[2]), 0), right: Math.min(x(bar[2] + bar[3]), width) }))
      .filter((it) => it.right - it.left >= 1);
    const depth = this.drawn.reduce((most, it) => Math.max(most, it.bar[1]), 0);
    const easel = new Easel(this.canvas, width, (depth + 2) * ROW);
    for (const { bar: [fn, row, start, total, own], left, right } of this.drawn) {
      // Callees that are too narrow to draw must not look like self time.
      if (total > own && row >= rootDepth) easel.box(hatching("band"), left, x(start + total - own), (row + 1) * ROW, ROW - 1);
      easel.box(color("card"), left, right, row * ROW, ROW - 1);
      easel.call(fn, total, left, right, row * ROW);
    }
    const cursor = this.drawn.find((it) => it.index === this.cursor);
    if (cursor) easel.outline(cursor.left, cursor.right, cursor.bar[1] * ROW);
    const words = [
      "Width is time, over all threads.",
      view.root === null ? "Hatched callees are too narrow; click to zoom." : "Click the zoomed bar to show all.",
      tally?.unpaired ? `It lacks the time of ${counted(tally.unpaired, "call")} with no beginning or no end.` : "",
      tally?.isCut ? "Paths over 500 calls deep, or past the first 800,000, count as their callers' self time." : "",
    ];
    one("#flame .remark").textContent = tally ? words.join(" ") : "";
  }
}
