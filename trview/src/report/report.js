// Draws the report from the JSON that data.rs writes. Times are nanoseconds.
"use strict";

/**
 * @typedef {"calls" | "total" | "self" | "min" | "median" | "p99" | "max"} Measure
 * @typedef {Record<Measure | "id" | "tail" | "unwind", number> & {edges: number[], counts: number[]}} Row
 *
 * @typedef {object} Data
 * @prop {{title: string, origin: string, times: [number, number], calls: number, functionCount: number,
 *   threadCount: number, unpaired: number, lost: number, flameTotal: number, stalled: number, isCoarse: boolean,
 *   remarks: string[], turnedOff: number, overhead: Record<number, string>,
 *   names: Record<number, string>, briefs: Record<number, string>, threads: Record<number, string>}} head
 * @prop {Row[]} rows
 * @prop {[id: number, depth: number, start: number, total: number, self: number, calls: number][]} flame
 * @prop {[id: number, track: number, start: number, length: number, values: string][]} spans The longest first.
 *
 * @typedef {{id: number, level: number, start: number, length: number, tip: string}} Bar
 * @typedef {{name: string, bars: Bar[]}} Track
 * @typedef {[number, number]} View
 */

const ROW_HEIGHT = 18;
const MAX_TABLE_ROWS = 500;
/** @type {Measure[]} */
const MEASURES = ["calls", "total", "self", "min", "median", "p99", "max"];

/** @type {Data} */
const data = JSON.parse(find("#data").textContent ?? "");
const { names } = data.head;
let chosenId = -1;

/**
 * A function's name where there is little room.
 * @param {number} id
 */
function brief(id) {
  return data.head.briefs[id] ?? names[id];
}

/** @param {string} selector */
function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} tag */
function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** @param {number} nanoseconds */
function time(nanoseconds, digits = 3) {
  if (nanoseconds < 1000) return `${Math.round(nanoseconds)} ns`;
  const unit = nanoseconds < 999_500 ? 1 : nanoseconds < 999_500_000 ? 2 : 3;
  const value = nanoseconds / 1000 ** unit;
  const decimals = Math.min(digits - Math.round(value).toString().length, 3 * unit);
  return `${value.toFixed(Math.max(decimals, 0))} ${["ns", "µs", "ms", "s"][unit]}`;
}

/** @param {number} value */
function count(value) {
  return value.toLocaleString("en-US");
}

/** @param {number} value */
function calls(value) {
  return `${count(value)} ${value === 1 ? "call" : "calls"}`;
}

/** @param {Row} row @param {Measure} measure */
function cell(row, measure) {
  if (measure === "calls") return count(row.calls);
  return row.counts.length > 0 ? time(row[measure]) : "–";
}

/** @param {HTMLElement} list @param {[string, string][]} figures */
function showFigures(list, figures) {
  list.replaceChildren();
  for (const [name, value] of figures) {
    list.appendChild(element("div")).append(element("dt", name), element("dd", value));
  }
}

/** @param {HTMLElement} axis @param {[share: number, label: string][]} ticks */
function showTicks(axis, ticks) {
  axis.replaceChildren();
  for (const [share, label] of ticks) {
    axis.appendChild(element("span", label)).style.left = `${100 * share}%`;
  }
}

/**
 * Shows the `data-tip` of whatever is under the pointer.
 * @param {MouseEvent} event
 */
function showTooltip({ target, clientX, clientY }) {
  const tooltip = find("#tooltip");
  const tip = target instanceof Element && target.closest("[data-tip]")?.getAttribute("data-tip");
  tooltip.hidden = !tip;
  tooltip.textContent = tip || "";
  const above = clientY + tooltip.offsetHeight + 24 > innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${above ? clientY - tooltip.offsetHeight - 8 : clientY + 16}px`;
}

class Table {
  /** @type {Measure | "function"} */
  column = "total";
  descending = true;
  search = /** @type {HTMLInputElement} */ (find("#search"));

  constructor() {
    for (const column of [/** @type {const} */ ("function"), ...MEASURES]) {
      const heading = find("#columns").appendChild(element("th"));
      heading.appendChild(element("button", column)).onclick = () => {
        this.descending = column === this.column ? !this.descending : column !== "function";
        this.column = column;
        this.draw();
      };
    }
    this.search.oninput = () => this.draw();
  }

  draw() {
    const { column, descending } = this;
    const wanted = this.search.value.trim().toLowerCase();
    const rows = data.rows.filter((row) => `${names[row.id]}\n${brief(row.id)}`.toLowerCase().includes(wanted));
    rows.sort((a, b) => {
      const byName = brief(a.id).localeCompare(brief(b.id));
      return (descending ? -1 : 1) * (column === "function" ? byName : a[column] - b[column]) || byName;
    });
    for (const heading of Array.from(find("#columns").children)) {
      heading.removeAttribute("aria-sort");
      if (heading.textContent === column) heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    }
    const shown = rows.slice(0, MAX_TABLE_ROWS);
    const most = column === "function" ? 0 : Math.max(...rows.map((row) => row[column]));
    find("#rows").replaceChildren(...shown.map((row) => this.line(row, most)));
    const all = data.head.functionCount;
    find("#shown").textContent = shown.length < all ? `${count(shown.length)} of ${count(all)}` : "";
  }

  /** @param {Row} row @param {number} most The largest value in the sorted column. */
  line(row, most) {
    const line = element("tr");
    line.appendChild(element("td", brief(row.id))).title = names[row.id];
    for (const measure of MEASURES) {
      const value = line.appendChild(element("td", cell(row, measure), measure === this.column ? "meter" : ""));
      if (measure === this.column) value.style.setProperty("--share", `${row[measure] / (most || 1)}`);
    }
    mark(line, row.id);
    line.tabIndex = 0;
    line.onclick = () => choose(row.id);
    line.addEventListener("keydown", ({ key }) => key === "Enter" && choose(row.id));
    return line;
  }
}

/** Bars on tracks, of which a range is in view: the flame graph, or the timeline. */
class Chart {
  /**
   * The ranges that zooming has gone through.
   * @type {View[]}
   */
  views;

  /** @param {string} section @param {Track[]} tracks @param {View} whole @param {boolean} isTimeline */
  constructor(section, tracks, whole, isTimeline) {
    this.tracks = tracks;
    this.views = [[whole[0], Math.max(whole[1], whole[0] + 1)]];
    this.area = find(`${section} .chart`);
    this.axis = isTimeline ? find(`${section} .axis`) : null;
    this.buttons = [find(`${section} .back`), find(`${section} .reset`)];
    this.buttons[0].onclick = () => this.goBack(this.views.length - 1);
    this.buttons[1].onclick = () => this.goBack(1);
    if (isTimeline) this.area.onmousedown = (event) => this.drag(event);
  }

  get view() {
    return this.views[this.views.length - 1];
  }

  /** @param {number} kept */
  goBack(kept) {
    this.views.length = Math.max(kept, 1);
    this.draw();
  }

  /** @param {number} start @param {number} length */
  zoom(start, length, margin = this.axis ? length / 20 : 0) {
    this.views.push([Math.max(start - margin, 0), start + Math.max(length, 1) + margin]);
    this.draw();
  }

  /** @param {MouseEvent} down */
  drag(down) {
    const { left, width } = this.area.getBoundingClientRect();
    const range = this.area.appendChild(element("div", "", "range"));
    /** @param {MouseEvent} event */
    const pixels = (event) => [Math.min(down.clientX, event.clientX) - left, Math.abs(down.clientX - event.clientX)];
    onmousemove = (event) => {
      [range.style.left, range.style.width] = pixels(event).map((each) => `${each}px`);
    };
    onmouseup = (event) => {
      onmousemove = onmouseup = null;
      range.remove();
      const [[x, dragged], [from, to]] = [pixels(event), this.view];
      if (dragged > 4) this.zoom(from + (x / width) * (to - from), (dragged / width) * (to - from), 0);
    };
  }

  draw() {
    const [from, to] = this.view;
    const scale = this.area.clientWidth / (to - from);
    const boxes = document.createDocumentFragment();
    let top = 0;
    for (const { name, bars } of this.tracks) {
      const visible = bars.filter((bar) => bar.start + bar.length >= from && bar.start <= to);
      if (visible.length === 0) continue;
      if (name) boxes.appendChild(element("div", name, "track")).style.top = `${ROW_HEIGHT * top++}px`;
      // One bar stands for all that fall on its pixels.
      const taken = new Set();
      let levels = 0;
      for (const bar of visible) {
        const x = Math.max(bar.start - from, 0) * scale;
        const width = (Math.min(bar.start + bar.length, to) - from) * scale - x;
        const spot = `${bar.level} ${x >> 1} ${bar.id === chosenId}`;
        if (width < 1 && (taken.has(spot) || !this.axis)) continue;
        taken.add(spot);
        boxes.append(this.box(bar, x, width, top + bar.level));
        levels = Math.max(levels, bar.level + 1);
      }
      top += levels;
    }
    this.area.replaceChildren(boxes);
    this.area.style.height = `${ROW_HEIGHT * top}px`;
    for (const button of this.buttons) button.toggleAttribute("disabled", this.views.length === 1);
    if (this.axis) showTicks(this.axis, timeTicks(from, to, this.area.clientWidth / 130));
  }

  /** @param {Bar} bar @param {number} x @param {number} width @param {number} row */
  box(bar, x, width, row) {
    const name = names[bar.id];
    const box = element("div", width > 28 ? brief(bar.id) : "", width < 1 ? "bar sliver" : "bar");
    const hash = Array.from(name).reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 7);
    box.style.cssText = `left:${x}px;width:${Math.max(width - 1, 0)}px;top:${ROW_HEIGHT * row}px;--hue:${10 + (hash % 38)}`;
    box.classList.toggle("overhead", bar.id in data.head.overhead);
    box.dataset.tip = `${name}\n${bar.tip}`;
    box.onclick = () => {
      choose(bar.id);
      this.zoom(bar.start, bar.length);
    };
    mark(box, bar.id);
    return box;
  }
}

/**
 * At most `limit` round times in a range.
 * @param {number} from @param {number} to @param {number} limit
 * @returns {[number, string][]}
 */
function timeTicks(from, to, limit) {
  const least = Math.max((to - from) / Math.max(limit, 1), 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => {
    const at = (first + index) * step;
    return [(at - from) / (to - from), time(at, Math.floor(Math.log10(at || 1)) - Math.floor(Math.log10(step)) + 1)];
  });
}

/** @returns {Track[]} */
function flameTracks() {
  const bars = data.flame.map(([id, level, start, length, self, callCount]) => {
    const share = ((100 * length) / (data.head.flameTotal || 1)).toFixed(1);
    const details = id in data.head.overhead ? `count ${count(callCount)}` : `self ${time(self)}, ${calls(callCount)}`;
    return { id, level, start, length, tip: `${time(length)} (${share}%), ${details}` };
  });
  return [{ name: "", bars }];
}

/** A track for each thread, where a call lies under those that were running when it began. */
function timelineTracks() {
  /** @type {Map<number, Track & {ends: number[]}>} */
  const tracks = new Map();
  for (const [id, index, start, length, values] of [...data.spans].sort((a, b) => a[2] - b[2])) {
    const track = tracks.get(index) ?? { name: data.head.threads[index], bars: [], ends: [] };
    tracks.set(index, track);
    while (track.ends.length > 0 && track.ends[track.ends.length - 1] <= start) track.ends.pop();
    const tip = `${time(length)}, from ${(start / 1000).toFixed(3)} µs\n${values}`.trimEnd();
    track.bars.push({ id, level: track.ends.push(start + length) - 1, start, length, tip });
  }
  return [...tracks.values()];
}

/**
 * Ties an element to a function.
 * @param {HTMLElement} tied @param {number} id
 */
function mark(tied, id) {
  tied.dataset.id = `${id}`;
  tied.classList.toggle("chosen", id === chosenId);
}

/**
 * Highlights a function everywhere, and shows its histogram.
 * @param {number} id
 */
function choose(id) {
  chosenId = id;
  document.querySelectorAll("[data-id]").forEach((tied) => {
    tied.classList.toggle("chosen", tied.getAttribute("data-id") === `${id}`);
  });
  const row = data.rows.find((each) => each.id === id);
  find("#chosen").textContent = names[id];
  find("#show-slowest").hidden = !row;
  const landmarks = MEASURES.filter((measure) => measure !== "total" && measure !== "self");
  showFigures(find("#landmarks"), row ? landmarks.map((measure) => [measure, cell(row, measure)]) : []);
  drawHistogram(row?.edges ?? [], row?.counts ?? []);
  const whyNoRow = data.head.overhead[id] ?? "It has no whole call, or too little time for the table.";
  const remarks = [
    row ? "Calls by duration. Both scales are logarithmic." : whyNoRow,
    row?.tail && `${calls(row.tail)} ended in a jump to an untraced function.`,
    row?.unwind && `${calls(row.unwind)} never returned.`,
  ];
  find("#remarks").textContent = remarks.filter(Boolean).join(" ");
  const values = data.spans.find((span) => span[0] === id)?.[4];
  Object.assign(find("#values"), { textContent: `Slowest call: ${values}`, hidden: !values });
}

/** @param {number[]} edges @param {number[]} counts */
function drawHistogram(edges, counts) {
  const tallest = Math.max(...counts);
  const columns = counts.map((height, at) => {
    const column = element("div");
    column.dataset.tip = `${time(edges[at])} to ${time(edges[at + 1])}\n${calls(height)}`;
    // Only the tallest of its neighbours has room for a label.
    const isPeak = height > 0 && [1, 2, 3].every((gap) => height > (counts[at - gap] ?? 0) && height >= (counts[at + gap] ?? 0));
    column.append(element("span", isPeak ? count(height) : ""));
    column.appendChild(element("i")).style.height = `${(100 * Math.log1p(height)) / Math.log1p(tallest)}%`;
    return column;
  });
  find("#histogram").replaceChildren(...columns);
  const every = Math.ceil(counts.length / 6);
  const ticks = counts.map((_, at) => at).filter((at) => at % every === 0 && at <= counts.length * 0.9);
  showTicks(find("#histogram-axis"), ticks.map((at) => [at / counts.length, time(edges[at])]));
}

function showOverview() {
  const { title, times, unpaired, lost, stalled, isCoarse, turnedOff } = data.head;
  document.title = `${title} – trtools report`;
  find("#title").textContent = title;
  Object.assign(find("#origin"), { textContent: data.head.origin, hidden: !data.head.origin });
  showFigures(find("#overview"), [
    ["duration", time(times[1] - times[0])],
    ["calls", count(data.head.calls)],
    ["functions", count(data.head.functionCount)],
    ["threads", count(data.head.threadCount)],
  ]);
  const gaps = [
    lost && `Events lost in recording: ${count(lost)}.`,
    unpaired && `Calls left out of the table, for want of a beginning or an end: ${count(unpaired)}.`,
    isCoarse && "The clock was coarse: each time is within a few microseconds.",
    stalled && `Calls with no duration, because they began or ended while the clock stood still: ${count(stalled)}.`,
    turnedOff && `Functions that --budget turned off, whose later calls are missing: ${count(turnedOff)}.`,
    ...data.head.remarks,
  ].filter(Boolean);
  Object.assign(find("#gaps"), { textContent: gaps.join(" "), hidden: gaps.length === 0 });
}

function main() {
  showOverview();
  // Begin with the function whose slowest call stands out most.
  const excess = (/** @type {Row} */ row) => (row.max - row.median) * Math.log(row.calls);
  const outlier = [...data.rows].sort((a, b) => excess(b) - excess(a))[0];
  if (outlier) choose(outlier.id);
  new Table().draw();
  const flame = new Chart("#flame", flameTracks(), [0, data.head.flameTotal], false);
  const timeline = new Chart("#timeline", timelineTracks(), data.head.times, true);
  // The second pass allows for the scroll bars that the first one brought.
  const drawCharts = () => [flame, timeline, flame, timeline].forEach((chart) => chart.draw());
  drawCharts();
  addEventListener("resize", drawCharts);
  addEventListener("mousemove", showTooltip);
  find("#show-slowest").onclick = () => {
    const slowest = data.spans.find(([id]) => id === chosenId);
    if (slowest) timeline.zoom(slowest[2], slowest[3]);
    find("#timeline .bar.chosen")?.scrollIntoView({ block: "center" });
  };
}

main();
