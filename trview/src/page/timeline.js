// The timeline: its window, and what it fetches and draws for that.

const SHORTEST_WINDOW = 20;
/** Browsers limit an element's height, so a longer timeline scrolls faster than its scroll bar. */
const TALLEST = 8_000_000;

class Timeline {
  box = one("#lanes");
  canvas = /** @type {HTMLCanvasElement} */ (one("#lanes canvas"));
  ruler = /** @type {HTMLCanvasElement} */ (one("#ruler"));
  loader = new Loader(null);
  /** @type {Lane[]} */
  lanes = [];
  /** @type {unknown[]} What `lanes` was made from. */
  laidOut = [];
  /** @type {{bars: Map<number, Bar[]>, viewport: ?Viewport}} The latest answer, by track. */
  loaded = { bars: new Map(), viewport: null };
  isFetching = false;
  /** Whether the view has changed during the fetch. */
  isOutdated = false;
  /** @type {?Times} A span that is being dragged out. */
  dragged = null;
  /** @type {?number} Where the pointer is, as a share of the width. */
  pointed = null;
  frame = 0;

  constructor() {
    new ResizeObserver(() => this.update()).observe(this.box);
    this.box.addEventListener("scroll", () => {
      const y = this.box.scrollTop * this.stretch();
      if (Math.abs(y - this.scrolled()) > 1.5 * this.stretch()) go(this.scrollTo(y), "move");
    });
  }

  /** @returns {Times} */
  whole() {
    const [first, last] = reading.head?.about.times ?? [0, 0];
    return [first, Math.max(reading.progress < 1 ? reading.end ?? 0 : last, first + SHORTEST_WINDOW)];
  }

  /** @returns {Times} */
  times() {
    return view.times ?? this.whole();
  }

  /**
   * The nearest window that stays with the trace.
   * @param {number} from @param {number} length @returns {?Times}
   */
  fitted(from, length) {
    const [first, last] = this.whole();
    if (length >= last - first) return null;
    const start = clamp(from, first, last - length);
    return [start, start + length];
  }

  /** @param {Times} times */
  around([from, to]) {
    const length = Math.max((to - from) * 1.25, SHORTEST_WINDOW);
    return this.fitted((from + to - length) / 2, length);
  }

  /** @param {number} factor @param {?number} [share] The place across the width that stays still. */
  zoom(factor, share = this.pointed) {
    const [[from, to], bar] = [this.times(), callPane.bar];
    const chosen = bar && bar.end >= from && bar.start <= to ? ((bar.start + bar.end) / 2 - from) / (to - from) : 0.5;
    const [still, length] = [clamp(share ?? chosen, 0, 1), Math.max((to - from) * factor, SHORTEST_WINDOW)];
    go({ times: this.fitted(from + still * (to - from - length), length) }, "move");
  }

  /** @param {number} share Of the width. @param {number} down Pixels. */
  pan(share, down = 0) {
    const [from, to] = this.times();
    go({ times: this.fitted(from + share * (to - from), to - from), ...this.scrollTo(this.scrolled() + down) }, "move");
  }

  height() {
    const last = this.lanes.at(-1);
    return last ? last.y + last.height : 0;
  }

  stretch() {
    return Math.max(1, this.height() / TALLEST);
  }

  /** @param {number | undefined} tid */
  laneOf(tid) {
    return this.lanes.find((lane) => lane.tid === tid);
  }

  /** @param {number} track */
  laneOfTrack(track) {
    return this.lanes.find((lane) => lane.track === track);
  }

  /** @param {number} y */
  laneAt(y) {
    return this.lanes.find((lane) => y < lane.y + lane.height);
  }

  /** The thread that the keys act on: the chosen call's, or the first in sight. */
  currentLane() {
    return this.laneOf(view.call?.[0]) ?? this.laneOf(view.scroll?.[0]) ?? this.lanes.at(0);
  }

  scrolled() {
    const y = (this.laneOf(view.scroll?.[0])?.y ?? 0) + (view.scroll?.[1] ?? 0);
    return clamp(y, 0, this.height() - this.box.clientHeight);
  }

  /** @param {number} wanted @returns {Partial<View>} */
  scrollTo(wanted) {
    const y = Math.round(clamp(wanted, 0, this.height() - this.box.clientHeight));
    const lane = this.laneAt(y);
    return { scroll: lane && y ? [lane.tid, y - lane.y] : null };
  }

  /** @param {Lane | undefined} lane */
  toggle(lane) {
    if (!lane || (lane.tid !== view.open && lane.rows === lane.allRows)) return;
    go({ open: lane.tid === view.open ? null : lane.tid, scroll: [lane.tid, 0] });
  }

  /** @param {number} step */
  changeLane(step) {
    const current = this.currentLane();
    const lane = current && this.lanes[this.lanes.indexOf(current) + step];
    if (lane) go({ call: null, scroll: [lane.tid, 0] }, "lane");
  }

  /**
   * Brings a bar's row into sight. With `withCallees`, it also makes room under it.
   * @param {Bar} bar @param {boolean} withCallees
   */
  reveal(bar, withCallees) {
    let lane = this.laneOfTrack(bar.track);
    if (!lane) return;
    const isCramped = lane.rows < lane.allRows && (withCallees || !showsRow(lane, bar.row));
    if (isCramped) go({ open: lane.tid }, "amend");
    lane = this.laneOfTrack(bar.track) ?? lane;
    const [y, room, scrolled] = [rowTop(lane, bar.row), this.box.clientHeight, this.scrolled()];
    const below = withCallees ? Math.min(room / 2, lane.y + lane.height - y) : ROW;
    if (y < scrolled + LANE_TITLE || y + below > scrolled + room) {
      go(this.scrollTo(Math.max(lane.y, y - LANE_TITLE - ROW * Math.floor(room / ROW / 3))), "amend");
    }
  }

  /** @param {Bar} bar @param {string} [gesture] */
  choose(bar, gesture) {
    const lane = this.laneOfTrack(bar.track);
    if (!lane) return;
    callPane.bar = bar;
    go({ call: [lane.tid, bar.start, bar.call], fn: bar.fn, step: null, pane: "call" }, gesture);
  }

  /**
   * Chooses the caller, the longest callee, or a neighbour on the row, among the calls that are drawn.
   * With no call chosen, it chooses the longest in sight.
   * @param {number} across @param {number} down
   */
  walk(across, down) {
    const [[from, to], chosen] = [this.times(), callPane.bar];
    const calls = (this.loaded.bars.get(this.currentLane()?.track ?? -1) ?? []).filter(isCall);
    /** @param {Bar} bar */
    const seen = (bar) => Math.min(bar.end, to) - Math.max(bar.start, from);
    /** @param {Bar} bar @returns {?number} The less, the better. */
    const distance = (bar) => {
      if (!chosen) return seen(bar) < 0 ? null : bar.row / 1e7 - seen(bar);
      if (down < 0) return bar.row < chosen.row && bar.start <= chosen.start && bar.end >= chosen.end ? -bar.row : null;
      if (down > 0) return bar.row === chosen.row + 1 && bar.start >= chosen.start && bar.end <= chosen.end ? -seen(bar) : null;
      const gap = across * (bar.start - chosen.start || bar.call - chosen.call);
      return bar.row === chosen.row && gap > 0 ? gap : null;
    };
    const ranked = calls.filter((bar) => distance(bar) !== null);
    const next = ranked.sort((first, second) => Number(distance(first)) - Number(distance(second))).at(0);
    if (!next) return across ? this.pan(across / 4) : undefined;
    this.choose(next, "walk");
    if (seen(next) <= 0) go({ times: this.fitted(across > 0 ? next.start - (to - from) / 2 : next.end - (to - from) / 2, to - from) }, "amend");
    this.reveal(next, false);
  }

  /**
   * A report has figures only for the whole trace, so there this zooms.
   * @param {Times} times
   */
  select([from, to]) {
    if (source.isSaved) go({ times: this.fitted(from, Math.max(to - from, SHORTEST_WINDOW)) });
    else go({ span: [Math.floor(from), Math.max(Math.ceil(to), Math.floor(from) + 1)], root: null, step: null });
  }

  update() {
    const needs = [reading.head, view.open, this.box.clientHeight];
    if (needs.some((need, at) => need !== this.laidOut[at])) {
      [this.laidOut, this.lanes] = [needs, layOut(reading.head?.threads ?? [], this.box.clientHeight)];
      one("#lanes div").style.height = `${Math.max(0, this.height() - this.box.clientHeight) / this.stretch()}px`;
    }
    this.box.scrollTop = this.scrolled() / this.stretch();
    this.fetch();
    this.drawSoon();
  }

  /** @param {number} margin */
  lanesInSight(margin) {
    const [from, to] = [this.scrolled() - margin, this.scrolled() + this.box.clientHeight + margin];
    return this.lanes.filter((lane) => lane.y < to && lane.y + lane.height > from);
  }

  /** Asks for a little more than is in sight. One question is out at a time, so that they can't pile up. */
  async fetch() {
    this.isOutdated = this.isFetching;
    if (this.isFetching || !reading.head) return;
    const [[from, to], margin] = [this.times(), 8 * ROW];
    const [upper, lower] = [this.scrolled() - margin, this.scrolled() + this.box.clientHeight + margin];
    /** @param {Lane} lane @returns {[number, number, number]} */
    const rowsOf = (lane) => {
      const [first, end] = [upper, lower + ROW].map((y) => Math.floor((y - lane.y) / ROW));
      return [lane.track, first > 0 ? lane.firstRow + first : 0, lane.firstRow + (end < lane.rows ? end : lane.rows + STRIP_REACH)];
    };
    /** @type {Viewport} */
    const viewport = {
      times: [from - (to - from) / 8, to + (to - from) / 8],
      grain: Math.floor((1.4 * (to - from)) / Math.max(this.box.clientWidth, 1)),
      lanes: this.lanesInSight(margin).map(rowsOf),
    };
    const asked = source;
    this.isFetching = true;
    await this.loader.need([viewport, reading.readUntil], async (errand) => {
      /** @type {Map<number, Bar[]>} */
      const bars = new Map(viewport.lanes.map(([track]) => [track, []]));
      for (const bar of await asked.bars(viewport, errand)) bars.get(bar.track)?.push(bar);
      if (asked === source) this.loaded = { bars, viewport };
      this.drawSoon();
    });
    this.isFetching = false;
    if (this.isOutdated) this.fetch();
  }

  drawSoon() {
    if (this.frame) return;
    addBusy(1);
    this.frame = requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
      addBusy(-1);
    });
  }

  draw() {
    const [width, height, scrolled, [from, to]] = [this.box.clientWidth, this.box.clientHeight, this.scrolled(), this.times()];
    const [easel, ruler] = [new Easel(this.canvas, width, height), new Easel(this.ruler, width, 34)];
    if (!reading.head) return;
    /** @param {number} time */
    const x = (time) => ((time - from) / (to - from)) * width;
    /** @type {Set<string>} */
    const looks = new Set();
    const [lanes, current, { bars, viewport }] = [this.lanesInSight(0), this.currentLane(), this.loaded];
    for (const lane of lanes) {
      drawLane(easel, lane, bars.get(lane.track) ?? [], [from, to], [scrolled, scrolled + height], looks);
      if (!bars.has(lane.track)) easel.box(hatching("unknown"), 0, width, lane.y - scrolled, lane.height);
      const bar = callPane.bar;
      if (bar?.track === lane.track && showsRow(lane, bar.row)) {
        const y = rowTop(lane, bar.row) - scrolled;
        if (x(bar.end) - x(bar.start) < 4) easel.box(color("accent"), x(bar.start), x(bar.end), y, ROW - 1);
        easel.outline(x(bar.start), x(bar.end), y);
      }
    }
    // What has not arrived yet must not look like an idle thread.
    const known = Math.min(viewport?.times[1] ?? from, reading.progress < 1 ? reading.readUntil ?? 0 : Infinity);
    if (viewport && viewport.times[0] > from) easel.box(hatching("unknown"), 0, x(viewport.times[0]), 0, height);
    if (known < to) easel.box(hatching("unknown"), x(known), width, 0, height);
    easel.pen.globalAlpha = 0.25;
    for (const [start, end] of reading.head.about.holes) if (start <= to && end >= from) easel.box(hatching("lost"), x(start), x(end), 0, height);
    const span = this.dragged ?? view.span;
    if (span) {
      easel.pen.globalAlpha = 0.6;
      if (span[0] > from) easel.box(color("card"), 0, x(span[0]), 0, height);
      if (span[1] < to) easel.box(color("card"), x(span[1]), width, 0, height);
    }
    easel.pen.globalAlpha = 1;
    const hasPids = this.lanes.at(0)?.pid !== this.lanes.at(-1)?.pid;
    for (const lane of lanes) drawLaneTitle(easel, lane, bars.get(lane.track) ?? [], [from, to], scrolled, hasPids, lane === current && this.lanes.length > 1);
    for (const time of span ?? []) easel.box(color("accent"), x(time), x(time), 0, height);
    if (!this.lanes.length && reading.progress === 1) easel.write("There are no events here.", 10, 20, "faint");
    drawRuler(ruler, [from, to], this.whole(), reading.head.about);
    drawLegend(looks);
  }
}

/** @param {Set<string>} looks Those in sight. */
function drawLegend(looks) {
  const items = Object.entries(LOOKS).filter(([look]) => looks.has(look));
  fill(one("#legend"), ...items.map(([look, words]) => {
    const swatch = make("canvas", {});
    new Easel(swatch, 16, 11).box(paintOfLook(look), 0, 16, 0, 11);
    return make("span", {}, swatch, look === "band" && source.isSaved ? "calls left out of this report" : words);
  }));
}
