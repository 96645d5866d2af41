// The two sources of data: a server with the whole trace, and a report's own JSON.

/** @param {number[]} numbers @returns {Bar[]} */
function unpackBars(numbers) {
  const bars = [];
  for (let at = 0; at < numbers.length; at += 8) {
    const [track, row, start, end, fn, call, height, flags] = numbers.slice(at, at + 8);
    bars.push({ track, row, start, end, fn, call, height, flags });
  }
  return bars;
}

/**
 * Whether a bar hides all the rows of its thread.
 * @param {Bar} bar
 */
const coversLane = (bar) => ["lost", "paused", "gap"].includes(nameOf(bar.fn)[2]);

/**
 * Whether a bar is one call that can be chosen.
 * @param {Bar} bar
 */
const isCall = (bar) => !bar.height && bar.call > 0 && nameOf(bar.fn)[2] !== "lost";

/** @param {string} snapshot Its name, or nothing for the recording itself. @returns {Source} */
function servedSource(snapshot) {
  /** @type {Map<number, Name>} */
  const names = new Map();

  /** @param {string} question @param {Record<string, string | number | undefined>} parameters @param {Errand} errand */
  async function ask(question, parameters, { signal, report }) {
    const given = Object.entries({ snapshot, ...parameters }).filter(([, value]) => value !== undefined && value !== "");
    const query = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
    for (;;) {
      const response = await fetch(`${question}?${query}`, { signal }).catch(() => {
        throw new Error("trview no longer answers. Start it again, and open the new address.");
      });
      if (!response.ok) throw new Error(await response.text());
      const answer = await response.json();
      if (signal.aborted) throw new Error("it was called off");
      if (response.status === 200) {
        for (const [fn, name] of Object.entries(answer.names ?? {})) names.set(Number(fn), name);
        return answer;
      }
      report(answer);
    }
  }

  /** @param {?Times} span */
  const within = (span) => (span ? { from: Math.max(0, Math.floor(span[0])), to: Math.max(0, Math.ceil(span[1])) } : {});
  return {
    isSaved: false,
    names,
    contents: (errand) => ask("contents", {}, errand),
    snapshots: async (errand) => (await ask("snapshots", { snapshot: "" }, errand)).snapshots,
    status: (errand) => ask("status", {}, errand),
    async bars({ times, grain, lanes, call }, errand) {
      const list = lanes.map((lane) => lane.join(":")).join();
      return unpackBars((await ask("window", { ...within(times), grain, lanes: list, call }, errand)).bars);
    },
    tally: async (span, errand) => (await ask("tally", within(span), errand)).tally,
    table: (span, pattern, errand) =>
      ask("table", { ...within(span), pattern, words: isPlainWords(pattern) ? pattern : "" }, errand),
    function: async (span, fn, errand) => (await ask("function", { ...within(span), function: fn }, errand)).function,
    place: async (fn, errand) => (await ask("place", { function: fn }, errand)).place,
    typical: (fn, errand) => ask("typical", { function: fn }, errand),
    async call(bar, errand) {
      const times = within([bar.flags & Flag.noBeginning ? 0 : bar.start, bar.end]);
      return (await ask("call", { ...times, function: bar.fn, call: bar.call }, errand)).facts;
    },
    calls: async (span, fn, [least, below], skip, count, errand) =>
      (await ask("calls", { ...within(span), function: fn, least, below, skip, count }, errand)).calls,
  };
}

/** @param {Saved} saved @returns {Source} */
function savedSource(saved) {
  const bars = unpackBars(saved.bars);
  /**
   * Answers a moment later, as the server would, unless the question has been called off by then.
   * @template T @param {Errand} errand @param {() => T} answer
   */
  async function reply({ signal }, answer) {
    await Promise.resolve();
    if (signal.aborted) throw new Error("it was called off");
    return answer();
  }
  return {
    isSaved: true,
    names: new Map(Object.entries(saved.names).map(([fn, name]) => [Number(fn), name])),
    contents: async () => ({ hasMain: true, snapshots: 0 }),
    snapshots: async () => [],
    status: async () => ({ progress: 1, head: saved.head }),
    bars: ({ times: [from, to], lanes, call }, errand) =>
      reply(errand, () => {
        const tracks = new Set(lanes.map(([track]) => track));
        const near = bars.filter((bar) => bar.start <= to && bar.end >= from && tracks.has(bar.track));
        return call === undefined ? near : near.filter((bar) => bar.call === call && isCall(bar));
      }),
    tally: (_, errand) => reply(errand, () => saved.tally),
    table: (_, filter, errand) =>
      reply(errand, () => {
        const [matches, words] = [matcherOf(filter || "ALL"), isPlainWords(filter) && filter.toLowerCase()];
        const rows = saved.rows.filter(
          ([fn], at) =>
            (words !== false && nameOf(fn).slice(0, 2).some((name) => name.toLowerCase().includes(words))) ||
            matches(saved.symbols[at], nameOf(fn)),
        );
        const unplaced = saved.rows.filter(([fn], at) => /^!?\s*@/.test(filter) && !saved.symbols[at][3] && !nameOf(fn)[2]);
        return { rows, count: rows.length, unplaced: unplaced.length };
      }),
    function: (_, fn, errand) => reply(errand, () => saved.functions[fn] ?? null),
    place: (fn, errand) => reply(errand, () => saved.symbols[saved.rows.findIndex((row) => row[0] === fn)]?.[3] || null),
    typical: async () => {},
    call: (bar, errand) => reply(errand, () => saved.calls[bar.call] ?? null),
    calls: (_, fn, [least, below], skip, count, errand) =>
      reply(errand, () => {
        const cut = Flag.noBeginning | Flag.noEnd | Flag.untimed;
        const whole = bars.filter((bar) => bar.fn === fn && isCall(bar) && !(bar.flags & cut));
        const fitting = whole.filter((bar) => bar.end - bar.start >= least && bar.end - bar.start < below);
        return fitting.sort((first, second) => first.end - second.end).slice(skip, skip + count);
      }),
  };
}
