// One function: its histogram, its callers and callees, and stepping through a bucket's calls.

/** A bucket's calls are fetched so many at a time. */
const STEPS = 200;

/**
 * A function's name, its whole label if that says more, and a line that will say where it is defined.
 * @param {number} fn @param {Errand} errand
 */
function functionTitle(fn, errand) {
  const place = make("p", { className: "remark code place" });
  addBusy(1);
  source.place(fn, { ...errand, report() {} })
    .then((found) => (place.textContent = found), () => {})
    .finally(() => addBusy(-1));
  const label = nameOf(fn)[1];
  const whole = label !== `${nameOf(fn)[0]}()` && label && make("p", { className: "remark code label", title: label, tabIndex: 0 }, label);
  return make("div", { className: "title" }, make("h3", {}, nameElement(fn)), whole, place);
}

/** @param {?number} fn */
function functionButton(fn) {
  return fn === null ? remark("[no traced caller]") : make("button", { onclick: () => go(choiceOf(fn)) }, nameElement(fn));
}

class FunctionPane {
  box = one("#function");
  loader = new Loader(this.box);
  stepper = new Loader(null);
  /** @type {View["step"]} The latest step whose call is not in the report. */
  leftOut = null;
  /** @type {?FunctionFacts} */
  facts = null;
  /** Whether its slowest call is to be shown once it is known. */
  wantsSlowest = false;
  /** @type {{key: string, calls: CallPlace[]}} The calls of the chosen bucket that are at hand. */
  steps = { key: "", calls: [] };

  fn() {
    return view.fn ?? functionTable.outstanding;
  }

  update() {
    const fn = this.fn();
    this.loader.need([fn, view.span, Boolean(tally)], async (errand) => {
      this.facts = null;
      if (fn === null || !tally) return fill(this.box, tally && remark("Choose a function, or a call."));
      const facts = await source.function(view.span, fn, errand);
      this.facts = facts;
      const leftOut = "This report has only its row in the table; trview TRACE has the rest.";
      fill(this.box, functionTitle(fn, errand), ...(facts ? this.describe(facts) : [remark(leftOut)]));
      this.box.scrollTop = 0;
      if (this.wantsSlowest) this.showSlowest();
      this.wantsSlowest = false;
      this.update();
      spreadNames();
    });
    /** @type {HTMLButtonElement} */ (one("#slowest")).disabled = !this.facts?.slowest;
    one("#unchosen").hidden = view.fn !== null || fn === null || view.pane !== "function";
    every(".histogram button").forEach((button, at) => {
      button.setAttribute("aria-pressed", String(this.facts?.buckets[at]?.[0] === view.step?.[0]));
    });
    [one("#stepper").hidden, one("#slowest").hidden] = [!view.step, Boolean(view.step)];
    if (view.step) {
      const [least, below, count, rank] = view.step;
      const which = this.leftOut === view.step ? ": left out of this report" : `, ${timeText(least)} to ${timeText(below)}`;
      one("#stepper span").textContent = `${countText(rank + 1)} of ${briefCount(count)}${which}`;
    }
  }

  /** @param {FunctionFacts} facts */
  describe(facts) {
    const [, calls, total, own, min, median, p99, max] = facts.row;
    const remarks = [
      !facts.whole && `None of its calls both begins and ends in ${view.span ? "the span" : "the trace"}.`,
      facts.whole > 0 && calls > facts.whole && `${counted(calls - facts.whole, "call")} crossed an edge of the span.`,
      facts.stalled > 0 && `[stalled] ${counted(facts.stalled, "call")} had no length, since the clock had stalled.`,
      facts.tails > 0 && `${counted(facts.tails, "call")} ended in a jump to code that is not traced.`,
      facts.unwinds > 0 && `${counted(facts.unwinds, "call")} ended by unwinding, which gives only an upper bound.`,
      tally?.isCut && "Callers and callees lack the paths that the flame graph has no room for.",
    ];
    /** @type {[string, ?number][]} */
    const times = [["total", total], ["self", own], ["min", min], ["median", median], ["p99", p99], ["max", max]];
    return [
      calls > 0 && figures([["calls", countText(calls)], ...times.map(([term, time]) => /** @type {[string, string]} */ ([term, timeText(time)]))]),
      ...this.histogram(facts.buckets),
      ...remarks.map((words) => words && remark(words)),
      this.links("callers", facts.callers),
      this.links("callees", facts.callees),
    ];
  }

  /** @param {Bucket[]} buckets */
  histogram(buckets) {
    if (!buckets.length) return [];
    const tallest = Math.max(...buckets.map((bucket) => bucket[2]));
    const top = buckets.findIndex((bucket) => bucket[2] === tallest);
    let labelled = -Infinity;
    const bars = buckets.map((bucket, at) => {
      const [least, below, count] = bucket;
      const isPeak = count > (buckets[at - 1]?.[2] ?? 0) && count >= (buckets[at + 1]?.[2] ?? 0);
      const isClearOf = (/** @type {number} */ other) => Math.abs(at - other) / buckets.length > 0.09;
      const hasLabel = at === top || (isPeak && isClearOf(labelled) && isClearOf(top));
      if (hasLabel) labelled = at;
      const bar = make("i", {}, hasLabel && make("b", {}, briefCount(count)));
      bar.style.height = count ? `${6 + (94 * Math.log(count)) / Math.log(Math.max(tallest, 2))}%` : "0";
      if (tallest === 1 && count) bar.style.height = "100%";
      const title = `${counted(count, "call")} of ${timeText(least)} to ${timeText(below)}`;
      return make("button", { title, disabled: !count, tabIndex: -1, onclick: () => this.step(bucket, 0) }, bar);
    });
    const ticks = buckets.flatMap(([least], at) => {
      if (at % Math.ceil(buckets.length / 6) || at / buckets.length > 0.88) return [];
      const tick = make("span", {}, timeText(least));
      tick.style.left = `${(100 * at) / buckets.length}%`;
      return [tick];
    });
    return [
      make("div", { className: "histogram" }, ...bars),
      make("div", { className: "axis" }, ...ticks),
      remark("Calls by length, on logarithmic scales. Choose a bar, or press [ or ], to step through its calls."),
    ];
  }

  /** @param {string} title @param {Links} links */
  links(title, { shown, count }) {
    const rows = shown.map(([fn, calls, total]) => {
      const row = tableRow(functionButton(fn), briefCount(calls), timeText(total));
      shade(row.cells[2], total / shown[0][2]);
      return row;
    });
    const more = count > shown.length && remark(`${countText(count - shown.length)} more took less time.`);
    return count > 0 && make("div", { className: title }, tableOf([title, "calls", "total"], rows), more);
  }

  showSlowest() {
    if (this.facts?.slowest) callPane.show(this.facts.slowest, { fn: this.fn(), step: null, pane: "call" });
    else this.wantsSlowest = !this.facts;
  }

  /**
   * Goes to the next bucket that has calls. The first press begins at the slow or the fast end.
   * @param {number} direction
   */
  changeBucket(direction) {
    const full = (this.facts?.buckets ?? []).filter((bucket) => bucket[2]);
    const index = full.findIndex((bucket) => bucket[0] === view.step?.[0]);
    const next = index < 0 ? full.at(direction > 0 ? -1 : 0) : full[index + direction];
    if (next) this.step(next, 0);
  }

  /** @param {number} direction */
  stepOn(direction) {
    if (!view.step) return this.changeBucket(1);
    const [least, below, count, rank] = view.step;
    if (rank + direction >= 0 && rank + direction < count) this.step([least, below, count], rank + direction);
  }

  /** @param {Bucket} bucket @param {number} rank */
  step([least, below, count], rank) {
    const [fn, slowest, skip] = [this.fn(), this.facts?.slowest, rank - (rank % STEPS)];
    if (fn === null) return;
    const key = JSON.stringify([view.snapshot, view.span, fn, least, below, skip]);
    go({ fn, step: [least, below, count, rank] }, "step");
    this.stepper.need([performance.now(), key, rank], async ({ signal }) => {
      const label = one("#stepper span");
      /** @param {number} progress */
      const report = (progress) => void (label.textContent = `searching, ${Math.floor(100 * progress)}%`);
      if (count === 1 && slowest && slowest.end - slowest.start < below) this.steps = { key, calls: [slowest] };
      if (this.steps.key !== key) {
        const calls = await source.calls(view.span, fn, [least, below], skip, Math.min(STEPS, count - skip), { signal, report });
        this.steps = { key, calls };
      }
      if (view.fn !== fn || view.step?.[0] !== least) return;
      const call = this.steps.calls[rank - skip];
      if (call) return callPane.show(call, {}, "amend");
      this.leftOut = view.step;
      go({ call: null }, "amend");
    });
  }
}
