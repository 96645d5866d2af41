// Where the timeline's threads and rows lie, and how they are drawn.

const LANE_TITLE = 20;
/** Under each thread is a strip, which shows where it has calls too deep for its rows. */
const STRIP = 8;
/** The strip shows system calls and waits that are up to so many rows deeper. */
const STRIP_REACH = 24;
const FEWEST_ROWS = 4;
/** A thread's title names so many of the callers that are out of sight. */
const NAMED_CALLERS = 4;

/**
 * A thread's part of the timeline. It shows `rows` rows from `firstRow` on, and has `skipped` rows above them.
 * @typedef {{track: number, pid: number, tid: number, name: string, firstRow: number, skipped: number, rows: number, allRows: number, y: number, height: number}} Lane
 */

/**
 * Threads share the height evenly, except for the open one, which has all its rows.
 * One that lacks room gives up its trunk first, but for the last row of that.
 * @param {Thread[]} threads @param {number} height @returns {Lane[]}
 */
function layOut(threads, height) {
  const sorted = [...threads].sort((first, second) => first[1] - second[1] || first[2] - second[2]);
  let [room, most] = [Math.floor((height - sorted.length * (LANE_TITLE + STRIP)) / ROW), Infinity];
  for (const [at, depth] of Float64Array.from(sorted, (it) => it[5] - it[4]).sort().entries()) {
    const share = Math.floor(room / (sorted.length - at));
    if (depth > share && sorted.length > 1) most = Math.min(most, Math.max(share, FEWEST_ROWS));
    room -= Math.min(depth, most);
  }
  let y = 0;
  return sorted.map(([track, pid, tid, name, topRow, endRow, trunk]) => {
    const allRows = endRow - topRow;
    const rows = tid === view.open ? allRows : Math.min(allRows, most);
    const skipped = clamp(trunk - 1, 0, allRows - rows);
    const lane = { track, pid, tid, name, firstRow: topRow + skipped, skipped, rows, allRows, y, height: LANE_TITLE + rows * ROW + STRIP };
    y += lane.height;
    return lane;
  });
}

/** @param {Lane} lane @param {number} row */
const rowTop = (lane, row) => lane.y + LANE_TITLE + (row - lane.firstRow) * ROW;

/** @param {Lane} lane @param {number} row */
const showsRow = (lane, row) => row >= lane.firstRow && row < lane.firstRow + lane.rows;

/** @param {Lane} lane */
const threadText = (lane) => `${lane.name} ${lane.tid}`.trim();

/**
 * Joins bands that touch and are of the same function, so that they can share a label.
 * @param {Bar[]} bands @param {number} pixel
 */
function runsOf(bands, pixel) {
  /** @type {Bar[]} */
  const runs = [];
  for (const band of [...bands].sort((first, second) => first.start - second.start)) {
    const run = runs.at(-1);
    if (run && run.row === band.row && run.fn === band.fn && band.start - run.end <= 2 * pixel) {
      [run.end, run.call] = [Math.max(run.end, band.end), run.call + band.call];
    } else runs.push({ ...band });
  }
  return runs;
}

/**
 * Draws a thread's bars, and notes the looks that it has used.
 * @param {Easel} easel @param {Lane} lane @param {Bar[]} bars @param {Times} times
 * @param {Times} heights The part of the timeline that is in sight. @param {Set<string>} looks
 */
function drawLane(easel, lane, bars, [from, to], [scrolled, bottom], looks) {
  const pixel = (to - from) / easel.width;
  /** @param {number} time */
  const x = (time) => (time - from) / pixel;
  /** @param {number} row */
  const y = (row) => rowTop(lane, row) - scrolled;
  const endRow = lane.firstRow + lane.rows;
  const [firstSeen, endSeen] = [Math.max(lane.firstRow, Math.floor(lane.firstRow - y(lane.firstRow) / ROW)),
    Math.min(endRow, Math.ceil(lane.firstRow + (bottom - scrolled - y(lane.firstRow)) / ROW))];
  const shown = bars.filter((bar) => bar.start <= to && bar.end >= from);
  const [covers, others] = [shown.filter(coversLane), shown.filter((bar) => !coversLane(bar))];
  const calls = others.filter((bar) => !bar.height && bar.end - bar.start > pixel);
  // A report's band can be wide. If it reaches under several callers, its name may not be true of each.
  /** @param {Bar} band */
  const isAmbiguous = (band) => band.end - band.start > 6 * pixel && band.row > 0 &&
    !calls.some((bar) => bar.row === band.row - 1 && bar.start <= band.start && bar.end >= band.end);
  const bands = others.filter((bar) => bar.height).map((band) => (source.isSaved && isAmbiguous(band) ? { ...band, fn: UNNAMED } : band));

  for (const band of bands) {
    const [first, end] = [Math.max(band.row, firstSeen), Math.min(band.row + band.height, endSeen)];
    const [left, right, look] = [x(band.start), x(band.end), nameOf(band.fn)[2]];
    if (first >= end) continue;
    looks.add("band").add(look);
    easel.box(hatching("band"), left, right, y(first), (end - first) * ROW);
    if (first === band.row) easel.box(look ? paintOf(band.fn) : hatching("band", paintOf(band.fn)), left, right, y(first), ROW);
  }
  // Nor may such a band seem to hang from a call that is known to have no callees.
  for (const bar of calls.filter((it) => isCall(it) && saved?.calls[it.call]?.times?.[1] === it.end - it.start)) {
    const first = clamp(bar.row + 1, firstSeen, endSeen);
    easel.box(color("card"), x(bar.start), x(bar.end), y(first), (endSeen - first) * ROW);
  }
  for (let row = firstSeen; row < endSeen; row++) easel.box(color("card"), 0, easel.width, y(row) + ROW - 1, 1);
  for (const run of runsOf(bands, pixel).filter((it) => it.row >= firstSeen && it.row < endSeen && it.end - it.start > 70 * pixel)) {
    const [name, , look] = nameOf(run.fn);
    const isCrossed = calls.some((bar) => bar.row === run.row && bar.start < run.end && bar.end > run.start && bar.end - bar.start > 24 * pixel);
    const ink = run.fn === view.fn && !look ? "on-accent" : "bar-text";
    const words = source.isSaved ? "left out" : "short calls";
    if (!isCrossed) easel.label(look === "mixed" ? words : name, look === "mixed" ? "" : `(${words})`, x(run.start), x(run.end), y(run.row), ink);
  }

  for (const bar of others) {
    const [left, right] = [x(bar.start), x(bar.end)];
    // Where only the skipped rows have calls, the thread must not look idle.
    if (bar.row < lane.firstRow && firstSeen === lane.firstRow) easel.box(color("faint"), left, right, y(lane.firstRow) - 2, 1);
    if (bar.row <= endRow && bar.row + Math.max(bar.height, 1) > endRow) easel.box(color("faint"), left, right, y(endRow), 1);
    if (bar.height || bar.row < firstSeen || bar.row >= endSeen) continue;
    const isWhole = !(bar.flags & (Flag.noBeginning | Flag.noEnd | Flag.untimed));
    looks.add(nameOf(bar.fn)[2]);
    easel.call(bar.fn, isWhole ? bar.end - bar.start : null, left, right, y(bar.row));
    if (right - left > 10 && bar.flags & Flag.noBeginning) easel.tear(left, y(bar.row), 4);
    if (right - left > 10 && bar.flags & Flag.noEnd) easel.tear(right - 1, y(bar.row), -4);
  }
  const sunken = others.filter((bar) => bar.row >= endRow && !["", "mixed", "unknown"].includes(nameOf(bar.fn)[2]));
  for (const bar of sunken.sort((first, second) => first.row - second.row)) {
    looks.add(nameOf(bar.fn)[2]);
    easel.box(paintOf(bar.fn), x(bar.start), x(bar.end), y(endRow) + 1, STRIP - 2);
  }
  for (const bar of covers) {
    const [name, , look] = nameOf(bar.fn);
    // The calls that span a gap stay in sight.
    const first = look === "gap" ? clamp(bar.row, firstSeen, endSeen) : firstSeen;
    looks.add(look);
    easel.box(paintOf(bar.fn), x(bar.start), Math.max(x(bar.end), x(bar.start) + 3), y(first), (endSeen - first) * ROW + (endSeen === endRow ? STRIP - 2 : 0));
    if (first < endSeen) easel.label(name, timeText(bar.end - bar.start), x(bar.start), x(bar.end), y(first), "bar-text");
  }
}

/**
 * A thread's title stays in sight for as long as any of its rows do. It names the
 * calls that are above the rows in sight, and that are open for all of the window.
 * @param {Easel} easel @param {Lane} lane @param {Bar[]} bars @param {Times} times
 * @param {number} scrolled @param {boolean} hasPid @param {boolean} isCurrent
 */
function drawLaneTitle(easel, lane, bars, [from, to], scrolled, hasPid, isCurrent) {
  const y = clamp(0, lane.y - scrolled, lane.y + lane.height - LANE_TITLE - scrolled);
  const passed = clamp(Math.ceil((scrolled - lane.y) / ROW), 0, lane.rows);
  const [above, below] = [lane.skipped + passed, lane.allRows - lane.skipped - lane.rows];
  const sign = lane.tid === view.open ? "▾ " : lane.rows < lane.allRows ? "▸ " : "";
  const title = sign + threadText(lane);
  const callers = bars.filter((bar) => isCall(bar) && bar.row < lane.firstRow + passed && bar.start <= from && bar.end >= to);
  const names = callers.sort((first, second) => first.row - second.row).slice(-NAMED_CALLERS).map((bar) => splitName(nameOf(bar.fn)[0])[1]);
  const notes = [
    hasPid && `process ${lane.pid}`,
    below > 0 && `${counted(below, "row")} below`,
    above > 0 && `${counted(above, "row")} above${names.length ? ": " : ""}${(names.length && names.length < above ? ["…", ...names] : names).join(" › ")}`,
  ];
  easel.box(color("card"), 0, easel.width, y, LANE_TITLE - (passed ? 0 : 2));
  easel.box(color(isCurrent ? "chosen" : "hover"), 0, easel.width, y, LANE_TITLE - 2);
  easel.write(title, 8, y + 9, "text");
  easel.write(notes.filter(Boolean).join(", "), 20 + easel.pen.measureText(title).width, y + 9, "faint");
}

/**
 * The ruler, under a thin map of where the window lies in the whole run.
 * @param {Easel} easel @param {Times} times @param {Times} whole @param {About} about
 */
function drawRuler(easel, [from, to], [first, last], about) {
  /** @param {number} time */
  const x = (time) => ((time - from) / (to - from)) * easel.width;
  /** @param {number} time */
  const onMap = (time) => ((time - first) / (last - first)) * easel.width;
  easel.box(color("line"), 0, easel.width, 2, 6);
  easel.box(color("accent"), onMap(from) - 1, onMap(to) + 2, 2, 6);
  if (view.span) easel.box(color("chosen"), x(view.span[0]), x(view.span[1]), 11, 23);
  for (const [start, end] of about.holes) {
    easel.box(hatching("lost"), onMap(start), onMap(end), 0, 4);
    easel.box(hatching("lost"), x(start), x(end), 29, 5);
  }
  const rough = (to - from) * ((momentText(to, (to - from) / 20).length * easel.letter + 40) / easel.width);
  const power = 10 ** Math.floor(Math.log10(Math.max(rough, 1)));
  const step = power * ([1, 2, 5].find((it) => it * power >= rough) ?? 10);
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    easel.box(color("line"), x(time), x(time), 14, 20);
    const text = momentText(time, step, to);
    if (x(time) + 4 + text.length * easel.letter <= easel.width) easel.write(text, x(time) + 4, 22, "faint");
  }
  for (const [start, end] of about.moments) easel.box(color("odd"), x(start) - 1, x(end) + 2, 26, 8);
}

/**
 * What the tooltip says of a bar.
 * @param {Bar} bar
 */
function describeBar(bar) {
  const [length, look] = [timeText(bar.end - bar.start), nameOf(bar.fn)[2]];
  if (bar.height) {
    const which = look === "mixed" ? "" : `\nOutermost: ${labelOf(bar.fn)}`;
    const cure = source.isSaved ? "This report leaves them out; trview TRACE has them all." : "Zoom in to see them.";
    return `${countText(bar.call)} short calls or marks in ${length}, ${counted(bar.height, "row")} deep${which}\n${cure}`;
  }
  if (look === "lost") return `${counted(bar.call, "event")} lost, within ${length}`;
  if (look === "unknown") return "Calls whose beginnings are not at hand may lie between the rows above and below.";
  return [labelOf(bar.fn), length, ...flagWords(bar)].join("\n");
}

/** @param {Bar} bar */
function flagWords({ flags }) {
  return [
    flags & Flag.noBeginning && "It was already open where this bar begins.",
    flags & Flag.noEnd && "It had not ended where this bar does: it was suspended, or its end is not in the trace.",
    flags & Flag.untimed && "The clock had stalled, so its length is unknown.",
    flags & Flag.tail && "It ended in a jump to code that is not traced.",
    flags & Flag.unwind && "An exception, a longjmp or its thread's end cut it off, so its length is an upper bound.",
  ].flatMap((words) => (words ? [words] : []));
}
