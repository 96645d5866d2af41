// Appended to a report: uses it as a person would, and leaves what it saw in #seen.
"use strict";

(() => {
  /** @param {string} selector */
  const all = (selector) => /** @type {HTMLElement[]} */ (Array.from(document.querySelectorAll(selector)));
  /** @param {string} selector */
  const texts = (selector) => all(selector).map((each) => each.textContent);
  /** @param {string} selector @param {string} text */
  const named = (selector, text) => all(selector).filter((each) => each.textContent === text)[0];
  /**
   * The percentage of its chart that a bar covers.
   * @param {string} chart @param {string} name
   */
  const share = (chart, name) =>
    Math.round((100 * (named(`${chart} .bar`, name)?.offsetWidth ?? 0)) / all(`${chart} .chart`)[0].clientWidth);
  const functions = () => texts("#rows td:first-child");

  /** @type {Record<string, unknown>} */
  const seen = { title: texts("#title"), overview: texts("#overview dd"), first: texts("#chosen"), byTotal: functions() };
  named("th button", "calls").click();
  seen.mostCalled = texts("#rows tr:first-child td");

  named("#rows td", "parse").click();
  seen.histogram = texts("#histogram span").filter(Boolean);
  const before = share("#timeline", "parse");
  all("#show-slowest")[0].click();
  seen.slowestParse = [before, share("#timeline", "parse")];
  all("#timeline .reset")[0].click();

  const [timeline, whole] = [all("#timeline .chart")[0], share("#timeline", "sync")];
  const { left, width } = timeline.getBoundingClientRect();
  timeline.dispatchEvent(new MouseEvent("mousedown", { clientX: left + width / 4 }));
  dispatchEvent(new MouseEvent("mouseup", { clientX: left + width / 2 }));
  seen.dragged = [whole, share("#timeline", "sync")];

  const shares = [share("#flame", "parse")];
  named("#flame .bar", "parse").click();
  shares.push(share("#flame", "parse"));
  named("#flame .bar", "parse").dispatchEvent(new MouseEvent("mousemove", { bubbles: true }));
  seen.tooltip = texts("#tooltip");
  all("#flame .back")[0].click();
  seen.flameParse = [...shares, share("#flame", "parse")];

  const search = /** @type {HTMLInputElement} */ (all("#search")[0]);
  search.value = "SCRIPT";
  search.dispatchEvent(new Event("input"));
  seen.searched = functions();
  seen.strangers = all("img, b").length + performance.getEntriesByType("resource").length;

  // As escapes, these come through the browser's dump of the page unchanged.
  const json = JSON.stringify(seen).replace(/[<>&]/g, (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`);
  document.body.append(Object.assign(document.createElement("pre"), { id: "seen", textContent: json }));
})();
