// Starts the page, and keeps its parts in step with the view.

/** @type {?Saved} */
const saved = JSON.parse(one("#data").textContent ?? "null");
let source = saved ? savedSource(saved) : servedSource(view.snapshot);
/** The snapshot that `source` is for. */
let sourceSnapshot = view.snapshot;
/** @type {?boolean} Whether there is a recording besides any snapshots; unknown at first. */
let hasMain = null;
/** @type {Status} */
let reading = { progress: 0 };
/** @type {?Tally} The figures of the span, once they have come. */
let tally = null;
/** @type {?Tally} How many calls and functions the whole trace has. */
let wholeTally = null;
let trouble = "";
const darkness = matchMedia("(prefers-color-scheme: dark)");

const timeline = new Timeline();
new TimelinePointer();
const functionTable = new FunctionTable();
const flameGraph = new FlameGraph();
const snapshotList = new SnapshotList();
const functionPane = new FunctionPane();
const callPane = new CallPane();
const [contentsLoader, statusLoader, tallyLoader] = [new Loader(null), new Loader(null), new Loader(null)];

/** @param {string} message */
function showTrouble(message) {
  trouble = message;
  drawHead();
}

function drawHead() {
  const [about, threads] = [reading.head?.about, reading.head?.threads ?? []];
  const warnings = [trouble, ...(about?.warnings ?? [])];
  if (about?.filters) warnings.push(`This is filtered by ${about.filters}. Calls that were filtered out count as their callers' self time, or not at all.`);
  if (about?.holes.length) warnings.push("Where events are missing, self times, callers and the flame graph come from the calls that remain.");
  if (about && about.threadCount > threads.length) warnings.push(`The timeline of this report has only ${countText(threads.length)} of the threads.`);
  const remarks = [...(about?.remarks ?? [])];
  if (wholeTally?.stalled) remarks.push(`[stalled] ${counted(wholeTally.stalled, "call")} began or ended while the clock had stalled, and are in none of the times.`);
  fill(
    one("#notices"),
    ...warnings.map((words) => words && make("p", { className: "notice" }, words)),
    remarks.length > 0 && make("details", { className: "notice mild" }, make("summary", {}, remarks.length > 1 && `(1 of ${remarks.length}) `, remarks[0]), ...remarks.slice(1).map(remark)),
  );
  one("#loading").hidden = reading.progress === 1 || Boolean(trouble) || (!hasMain && !view.snapshot);
  /** @type {HTMLProgressElement} */ (one("#loading progress")).value = reading.progress;
  one("#loading span").textContent = `reading, ${Math.floor(100 * reading.progress)}%`;
  if (!about) return;
  document.title = `${about.title} – trview`;
  one("#title").textContent = about.title;
  one("#origin").textContent = one("#origin").title = about.origin;
  /** @type {[string, string][]} */
  const pairs = [["", timeText(about.times[1] - about.times[0])]];
  if (wholeTally) pairs.push(["calls", countText(wholeTally.calls)], ["functions", countText(wholeTally.functions)]);
  else pairs.push(["events", countText(about.events)]);
  fill(one("#overview"), ...figureItems([...pairs, [about.threadCount === 1 ? "thread" : "threads", countText(about.threadCount)]]));
}

/**
 * Follows the first pass, so that the timeline grows with it.
 * @param {Errand} errand
 */
async function followReading(errand) {
  for (let pause = 30; ; pause = Math.min(1.5 * pause, 400)) {
    reading = await source.status(errand);
    drawHead();
    render();
    if (reading.progress === 1) return;
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

/** @param {Errand} errand */
async function loadTally({ signal }) {
  tally = null;
  const [bar, span] = [make("progress", { value: 0 }), view.span];
  const words = reading.progress < 1 ? "The table comes after the timeline." : "Adding up…";
  const working = make("p", { className: "working" }, reading.progress === 1 && bar, words);
  one("#lists .heading").after(working);
  signal.onabort = () => working.remove();
  if (reading.progress < 1) return;
  tally = await source.tally(span, { signal, report: (progress) => void (bar.value = progress) }).finally(() => working.remove());
  if (!span) wholeTally = tally;
  drawHead();
  render();
}

function render() {
  applyTheme();
  one("#timeline").classList.toggle("tall", view.height === "tall");
  if (saved) view = { ...view, span: null, snapshot: "" };
  else if (view.snapshot !== sourceSnapshot) {
    [source, sourceSnapshot] = [servedSource(view.snapshot), view.snapshot];
    [reading, wholeTally, trouble, callPane.bar] = [{ progress: 0 }, null, "", null];
    timeline.loaded = { bars: new Map(), viewport: null };
  }
  const isChosen = Boolean(hasMain || view.snapshot);
  statusLoader.need([isChosen], async (errand) => (isChosen ? followReading(errand) : drawHead()));
  tallyLoader.need([view.span, reading.progress === 1], loadTally);
  for (const [group, chosen] of [["tab", view.tab], ["pane", view.pane]]) {
    for (const button of every(`[data-${group}]`)) {
      button.setAttribute("aria-selected", String(button.dataset[group] === chosen));
      one(`#${button.dataset[group]}`).hidden = button.dataset[group] !== chosen;
    }
  }
  const filter = /** @type {HTMLInputElement} */ (one("#filter"));
  if (filter.value !== view.filter) filter.value = view.filter;
  filter.hidden = view.tab !== "table";
  one("#span").hidden = !view.span;
  one("#mark").hidden = source.isSaved || Boolean(view.span);
  if (view.span) one("#to-span").textContent = `Span of ${timeText(view.span[1] - view.span[0])}`;
  [timeline, functionTable, flameGraph, snapshotList, functionPane, callPane].forEach((part) => part.update());
  spreadNames();
  const count = view.tab === "table" && tally && view.filter ? `${countText(functionTable.count)} of ${countText(tally.functions)}` : "";
  one("#shown").textContent = [count, view.span && view.tab !== "snapshots" && "in the span"].filter(Boolean).join(" ");
}

function applyTheme() {
  const [{ dataset }, theme] = [document.documentElement, view.theme || (darkness.matches ? "dark" : "light")];
  if (dataset.theme !== theme) paints.clear();
  dataset.theme = theme;
}

function toggleTheme() {
  go({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" }, "amend");
}

every("[data-tab]").forEach((button) => (button.onclick = () => showTab(String(button.dataset.tab))));
every("[data-pane]").forEach((button) => (button.onclick = () => go({ pane: button.dataset.pane })));
one("#filter").oninput = () => go({ filter: /** @type {HTMLInputElement} */ (one("#filter")).value }, "filter");
one("#theme").onclick = toggleTheme;
one("#help").onclick = showKeys;
one("#whole").onclick = () => go({ times: null });
one("#mark").onclick = () => timeline.select(timeline.times());
one("#to-span").onclick = () => view.span && go({ times: timeline.around(view.span) });
one("#no-span").onclick = () => go({ span: null, root: null, step: null });
one("#slowest").onclick = () => functionPane.showSlowest();
one("#previous").onclick = () => functionPane.stepOn(-1);
one("#next").onclick = () => functionPane.stepOn(1);
one("#divider").onpointerdown = (press) => one("#divider").setPointerCapture(press.pointerId);
one("#divider").onpointermove = (event) => {
  const section = one("#timeline");
  if (!one("#divider").hasPointerCapture(event.pointerId)) return;
  section.style.height = `${clamp(event.pageY - section.offsetTop - 4, 120, innerHeight - section.offsetTop - 80)}px`;
};

addEventListener("resize", spreadNames);

darkness.onchange = render;
render();
focusOn("#lanes");
contentsLoader.need([], async (errand) => {
  const contents = await source.contents(errand);
  hasMain = contents.hasMain;
  one('[data-tab="snapshots"]').hidden = !contents.snapshots;
  if (!hasMain && !view.snapshot) go({ tab: "snapshots" }, "amend");
  render();
  if (contents.snapshots) await snapshotList.load(hasMain);
});
