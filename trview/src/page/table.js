// The table of functions, and the list of snapshots.

const COLUMNS = ["function", "calls", "total", "self", "min", "median", "p99", "max"];
/** So many rows are added whenever the table is scrolled to its end. */
const MORE_ROWS = 200;

/**
 * The changes to the view that choose a function.
 * @param {number | undefined} fn @returns {Partial<View>}
 */
function choiceOf(fn) {
  const isFunction = fn !== undefined && !["wait", "gap"].includes(nameOf(fn)[2]);
  return isFunction ? { fn, step: null, pane: "function" } : {};
}

/** @param {HTMLElement} box @param {number} index */
function markRow(box, index) {
  const rows = Array.from(box.querySelectorAll("tbody tr"));
  const isNew = rows[index]?.getAttribute("aria-selected") !== "true";
  rows.forEach((row, at) => row.setAttribute("aria-selected", String(at === index)));
  if (isNew) rows[index]?.scrollIntoView({ block: "nearest" });
}

class FunctionTable {
  box = one("#table");
  loader = new Loader(this.box);
  /** @type {Row[]} Those that pass the filter, in the order shown. */
  rows = [];
  /** How many pass it. */
  count = 0;
  /** How many it could not judge. */
  unplaced = 0;
  /** @type {?number} The function whose slowest call stands out most. It is shown until the user chooses one. */
  outstanding = null;
  wantsFirst = false;
  /** The column that the rows were drawn in the order of. */
  sort = "";

  constructor() {
    this.box.onscroll = () => {
      if (this.box.scrollTop + 2 * this.box.clientHeight > this.box.scrollHeight) this.addRows(MORE_ROWS);
    };
  }

  update() {
    this.loader.need([view.span, view.filter.trim(), Boolean(tally)], async (errand) => {
      [this.rows, this.count] = [[], 0];
      if (!tally) {
        this.outstanding = null;
        return fill(this.box);
      }
      const found = await source.table(view.span, view.filter.trim(), errand);
      const [first, last] = timeline.whole();
      /** @param {Row} row */
      const excess = ([fn, calls, , , , median, , max]) => {
        // A call that is most of the run only wraps it, and a few calls have no typical length.
        const isTelling = !nameOf(fn)[2] && calls >= 20 && Number(max) < 0.9 * (last - first);
        return (Number(max) - Number(median)) * (isTelling ? 1 : 1e-9);
      };
      [this.rows, this.count, this.unplaced, this.sort] = [[...found.rows], found.count, found.unplaced, ""];
      this.outstanding = found.rows.reduce((best, row) => (excess(row) > excess(best) ? row : best), found.rows[0])?.[0] ?? null;
      this.draw();
      if (this.wantsFirst) this.chooseFirst();
      this.wantsFirst = false;
      render();
    });
    if (this.rows.length) this.draw();
  }

  draw() {
    if (this.sort !== view.sort) {
      const [column, sign] = [Math.max(0, COLUMNS.indexOf(view.sort.replace("-", ""))), view.sort[0] === "-" ? -1 : 1];
      /** @param {Row} row */
      const key = (row) => splitName(nameOf(row[0])[0])[1];
      this.rows.sort((first, second) => sign * (column ? (second[column] ?? -1) - (first[column] ?? -1) : key(first).localeCompare(key(second))));
      const hadFocus = this.box.querySelector("th :focus");
      const table = tableOf(COLUMNS.map((name) => make("button", { onclick: () => go({ sort: view.sort === name ? `-${name}` : name }) }, name)), []);
      const heading = table.querySelectorAll("th")[column];
      heading.setAttribute("aria-sort", sign > 0 === column > 0 ? "descending" : "ascending");
      heading.append(sign > 0 === column > 0 ? "↓" : "↑");
      fill(this.box, table, ...this.remarks().map(remark));
      if (hadFocus) heading.querySelector("button")?.focus();
      [this.sort, this.box.scrollTop] = [view.sort, 0];
      this.addRows(MORE_ROWS);
    }
    const [index, shown] = [this.rows.findIndex((row) => row[0] === view.fn), this.box.querySelectorAll("tbody tr").length];
    if (index >= shown && index < shown + 5 * MORE_ROWS) this.addRows(index + 1 - shown);
    markRow(this.box, index);
  }

  remarks() {
    const missing = saved ? saved.tally.functions - saved.rows.length : 0;
    return [
      !this.rows.length && (view.filter ? "No function here matches." : "No function ran here."),
      this.count > this.rows.length && `${countText(this.count - this.rows.length)} lesser functions are not listed; the filter finds them.`,
      this.unplaced > 0 && `The filter may be wrong about ${counted(this.unplaced, "function")} with no debug information.`,
      missing > 0 && `${countText(missing)} more functions ran, but are left out of this report; trview TRACE has them all.`,
      view.span && "Calls that cross an edge of the span count with their part inside it, and have no length.",
    ].flatMap((words) => (words ? [words] : []));
  }

  /** @param {number} count */
  addRows(count) {
    const body = this.box.querySelector("tbody");
    const most = [2, 3].map((column) => this.rows.reduce((sofar, row) => Math.max(sofar, Number(row[column])), 0));
    for (const [fn, calls, ...times] of this.rows.slice(body?.rows.length).slice(0, count)) {
      const cells = calls ? [briefCount(calls), ...times.map(timeText)] : ["no end", ...times.map(() => "–")];
      const row = tableRow(nameElement(fn), ...cells);
      row.cells[1].title = calls ? countText(calls) : "It ran, but none of its calls both begins and ends in the trace.";
      [0, 1].forEach((at) => shade(row.cells[2 + at], Number(times[at]) / most[at]));
      row.onclick = () => go(choiceOf(fn));
      row.ondblclick = () => functionPane.showSlowest();
      body?.append(row);
    }
    spreadNames();
  }

  /** Chooses the row that has just the filter's name, or else the first, once the rows have come. */
  chooseFirst() {
    this.wantsFirst = !this.rows.length;
    const exact = this.rows.find(([fn]) => [nameOf(fn)[0], splitName(nameOf(fn)[0])[1]].includes(view.filter.trim()));
    if (this.rows.length) go(choiceOf((exact ?? this.rows[0])[0]));
  }

  /** @param {number} step */
  walk(step) {
    const index = this.rows.findIndex((row) => row[0] === view.fn);
    go(choiceOf(this.rows[index < 0 ? 0 : clamp(index + step, 0, this.rows.length - 1)]?.[0]), "walk");
  }
}

class SnapshotList {
  box = one("#snapshots");
  loader = new Loader(this.box);
  /** @type {Snapshot[]} Worst first. */
  snapshots = [];

  /** @param {boolean} hasMain Whether there is a recording besides them. */
  async load(hasMain) {
    const list = servedSource("");
    await this.loader.need([], async (errand) => {
      this.snapshots = [...(hasMain ? [{ name: "", trigger: "" }] : []), ...(await list.snapshots(errand))];
      const rows = this.snapshots.map((snapshot) => {
        const { name, trigger, call } = snapshot;
        const story = call && make("div", { title: call.story }, make("b", {}, call.cause), " ", make("span", { className: "code" }, call.values));
        const lengths = [call ? call.end - call.start : null, call?.typical ?? null].map(timeText);
        const row = tableRow(name || "the end", make("span", { className: "code" }, trigger || "none"), ...lengths, story);
        row.cells[1].className = row.cells[4].className = "left";
        row.onclick = () => this.show(snapshot);
        return row;
      });
      const table = tableOf(["which", "trigger", "length", "typical", "cause"], rows);
      [1, 4].forEach((at) => (table.querySelectorAll("th")[at].className = "left"));
      fill(this.box, table);
      if (!hasMain && !view.snapshot) this.show(this.snapshots[0], "amend");
      this.update();
    }, "Reading the snapshots");
  }

  /** @param {Snapshot} snapshot @param {string} [gesture] */
  show({ name, call }, gesture) {
    const margin = call ? (call.end - call.start) / 8 + SHORTEST_WINDOW : 0;
    /** @type {Partial<View>} */
    const atCall = call ? { times: [Math.max(0, call.start - margin), call.end + margin], call: [call.tid, call.end, call.call], pane: "call" } : {};
    callPane.mustReveal = true;
    go({ ...FIRST_VIEW, snapshot: name, tab: "snapshots", ...atCall }, gesture);
  }

  index() {
    return this.snapshots.findIndex((it) => it.name === view.snapshot);
  }

  /** @param {number} step */
  walk(step) {
    const next = this.snapshots[clamp(this.index() + step, 0, this.snapshots.length - 1)];
    if (next && next.name !== view.snapshot) this.show(next);
  }

  update() {
    markRow(this.box, this.index());
  }
}
