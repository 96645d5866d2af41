// Elements, the tooltip, and waiting for answers.

/** @param {string} selector */
const one = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {string} selector */
const every = (selector) => /** @type {HTMLElement[]} */ (Array.from(document.querySelectorAll(selector)));

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * A new element. Strings become text, and children that are false are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {...Child} children
 */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {...Child} children */
function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @param {string} text */
const remark = (text) => make("p", { className: "remark" }, text);

/** @param {number} fn */
function nameElement(fn) {
  const [scope, own] = splitName(nameOf(fn)[0]);
  return make(
    "span",
    { className: "name", title: labelOf(fn) },
    scope && make("span", { className: "scope" }, make("bdi", { dir: "ltr" }, scope)),
    make("span", { className: "own" }, own),
  );
}

/** @param {[string, string][]} pairs */
const figureItems = (pairs) => pairs.map(([term, value]) => make("div", {}, make("dt", {}, term), make("dd", {}, value)));

/** @param {[string, string][]} pairs */
const figures = (pairs) => make("dl", { className: "figures" }, ...figureItems(pairs));

/** @param {Child[]} headings @param {HTMLElement[]} rows */
function tableOf(headings, rows) {
  const head = make("tr", {}, ...headings.map((heading) => make("th", {}, heading)));
  return make("table", {}, make("thead", {}, head), make("tbody", {}, ...rows));
}

/** @param {...Child} cells */
const tableRow = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));

/** Gives a line of its own to each name in a table whose own part would not fit its column. */
function spreadNames() {
  const LETTER = 7.25;
  for (const table of /** @type {HTMLTableElement[]} */ (every("main table"))) {
    const room = table.rows[0].cells[0].offsetWidth;
    const key = `${room} ${table.rows.length}`;
    if (!room || table.dataset.spread === key) continue;
    table.dataset.spread = key;
    for (const own of Array.from(table.querySelectorAll(".own"))) {
      const indent = parseFloat(own.closest("div")?.style.paddingLeft || "0");
      const letters = (own.textContent ?? "").length + (own.previousSibling ? 3 : 0);
      const row = own.closest("tr");
      const note = row?.querySelector(".odd")?.textContent ?? "";
      row?.classList.toggle("spread", indent + Math.max(letters, note.length) * LETTER + 8 > room);
    }
  }
}

/**
 * Shades a cell by its share of something.
 * @param {HTMLElement} cell @param {number} share
 */
function shade(cell, share) {
  cell.classList.add("share");
  cell.style.setProperty("--part", `${100 * (share || 0)}%`);
}

/** @param {string} text Nothing hides it. @param {{clientX: number, clientY: number}} [pointer] */
function showTip(text, pointer) {
  const tip = one("#tooltip");
  [tip.hidden, tip.textContent] = [!text, text];
  if (!pointer) return;
  tip.style.left = "0";
  const isLow = pointer.clientY + 18 + tip.offsetHeight > innerHeight;
  tip.style.left = `${clamp(pointer.clientX + 12, 0, innerWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${pointer.clientY + (isLow ? -tip.offsetHeight - 8 : 18)}px`;
}

/** How much work is under way. `<body data-busy>` has it, so that a test can wait. */
let busy = 0;

/** @param {number} change */
function addBusy(change) {
  document.body.dataset.busy = String((busy += change));
}

/** Fetches what one part of the page shows, and calls that off when the part needs something else. */
class Loader {
  key = "";
  controller = new AbortController();

  /** @param {?HTMLElement} place Where progress and errors appear; an error with no place is a notice. */
  constructor(place) {
    this.place = place;
  }

  /**
   * Runs `work`, unless it has been run for the same `needs`. Work that is called off ends at its next question.
   * @param {unknown[]} needs @param {(errand: Errand) => Promise<void>} work
   * @param {string} doing What to say beside the progress bar.
   */
  async need(needs, work, doing = "Reading the trace") {
    const key = JSON.stringify([view.snapshot, needs]);
    if (key === this.key) return;
    this.controller.abort();
    [this.key, this.controller] = [key, new AbortController()];
    const [{ signal }, bar] = [this.controller, make("progress", {})];
    const working = make("p", { className: "working" }, bar, `${doing}…`);
    /** @param {number} progress */
    const report = (progress) => {
      bar.value = progress;
      if (!working.isConnected) this.place?.append(working);
    };
    addBusy(1);
    try {
      await work({ signal, report });
    } catch (error) {
      const message = error instanceof Error ? error.message : String(error);
      if (signal.aborted) return;
      if (this.place) fill(this.place, make("p", { className: "trouble" }, message));
      else showTrouble(message);
    } finally {
      working.remove();
      addBusy(-1);
    }
  }
}
