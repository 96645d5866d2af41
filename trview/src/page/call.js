// One call: its facts, and its tree beside a typical call's.

class CallPane {
  box = one("#call");
  loader = new Loader(this.box);
  /** @type {?Bar} The chosen call's bar. */
  bar = null;
  /** Whether the timeline is to scroll to that bar once it is known. */
  mustReveal = false;

  /**
   * Chooses a call, and zooms to it.
   * @param {CallPlace} place @param {Partial<View>} changes @param {string} [gesture]
   */
  show({ track, start, end, call }, changes, gesture) {
    const tid = timeline.laneOfTrack(track)?.tid;
    if (tid === undefined) return showTrouble("That call's thread is left out of this report.");
    [this.mustReveal, this.loader.key] = [true, ""];
    go({ times: timeline.around([start, end]), call: [tid, end, call], ...changes }, gesture);
  }

  update() {
    const [tid, time, number] = view.call ?? [-1, 0, 0];
    const lane = timeline.laneOf(tid);
    const isRead = reading.progress === 1 || (reading.readUntil ?? 0) > time;
    if (this.bar?.call !== number) this.bar = null;
    this.loader.need([view.call, lane?.track, isRead, reading.progress === 1], async (errand) => {
      if (!lane || !isRead) return fill(this.box, remark(view.call ? "That call is not here yet." : "Click a call in the timeline, or press X for the function's slowest."));
      /** @type {Viewport} */
      const viewport = { times: [time, time], grain: 0, lanes: [[lane.track, 0, 2 ** 32 - 1]], call: number };
      const bar = (await source.bars(viewport, errand)).at(0);
      this.bar = bar ?? null;
      if (!bar) return fill(this.box, remark("There is no such call here."));
      if (view.fn === null) go({ fn: bar.fn }, "amend");
      if (this.mustReveal) timeline.reveal(bar, true);
      this.mustReveal = false;
      timeline.drawSoon();
      const title = functionTitle(bar.fn, errand);
      /** @param {?CallFacts} facts */
      const draw = (facts) => {
        fill(this.box, title, ...this.describe(bar, lane, facts));
        spreadNames();
      };
      draw({ times: null, values: "" });
      const facts = await source.call(bar, errand);
      draw(facts);
      // The typical call takes a pass over the whole trace, so the call's own tree comes first.
      if (source.isSaved || !facts?.tree || facts.tree.verdict) return;
      await source.typical(bar.fn, errand);
      draw(await source.call(bar, errand));
    }, "Reading this call and a typical one");
  }

  /** @param {Bar} bar @param {Lane} lane @param {?CallFacts} facts */
  describe(bar, lane, facts) {
    const isWhole = !(bar.flags & (Flag.noBeginning | Flag.noEnd | Flag.untimed));
    const [length, own] = facts?.times ?? [isWhole ? bar.end - bar.start : null, null];
    const tree = facts?.tree;
    /** @type {[string, string][]} */
    const pairs = [["length", timeText(length)], ["self", timeText(own)]];
    const median = tree?.median ?? saved?.functions[bar.fn]?.row[5];
    if (median && length !== null) pairs.splice(1, 0, ["median", timeText(median)]);
    const [split, cause, ...others] = tree?.verdict ?? [];
    const thread = make("span", { className: "thread" }, threadText(lane));
    const figuresHere = figures(pairs);
    figuresHere.append(make("div", {}, make("dt", {}, `at ${momentText(bar.start, 1)}, on thread`), make("dd", {}, thread)));
    return [
      figuresHere,
      facts?.values && make("p", { className: "code values" }, facts.values),
      ...flagWords(bar).map(remark),
      cause && make("p", { className: "verdict" }, cause),
      tree && this.tree(tree),
      ...[split, ...others].map((line) => line && make("p", { className: "verdict" }, line)),
      ...(tree?.remarks ?? []).map(remark),
      source.isSaved && !tree && remark("This report has the tree of each function's slowest call only; trview TRACE has them all."),
    ];
  }

  /** @param {Tree} tree */
  tree({ paths, verdict }) {
    const indent = Math.min(10, 90 / Math.max(...paths.map((path) => path[1]), 1));
    const rows = paths.map(([fn, depth, calls, total, own, usualCalls, usualTotal, note]) => {
      const name = make("div", { className: "path" }, functionButton(fn), note && make("span", { className: "odd" }, note));
      name.style.paddingLeft = `${depth * indent}px`;
      const mean = usualCalls < 0.005 ? "<0.01" : usualCalls < 10 ? String(Math.round(usualCalls * 100) / 100) : briefCount(Math.round(usualCalls), 1e5);
      const usual = usualCalls ? [mean, timeText(usualTotal)] : ["–", "–"];
      const row = tableRow(name, briefCount(calls, 1e5), timeText(total), timeText(own), ...(verdict ? usual : []));
      shade(row.cells[2], total / paths[0][3]);
      return row;
    });
    const table = tableOf(["this call", "calls", "total", "self", ...(verdict ? ["calls", "typical"] : [])], rows);
    table.className = verdict ? "tree compared" : "tree";
    return table;
  }
}
