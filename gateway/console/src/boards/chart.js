// One metric of several devices on one chart, with a legend that reads their values.

import { bucketWidth } from "../device/load.js";
import { repaint, ruler } from "../device/plot.js";
import { TimePlot } from "../device/time-plot.js";
import { h, refill } from "../dom.js";
import { counted, rounded } from "../format.js";
import { deviceLink, queryString } from "../route.js";
import { repeat, turns } from "../tasks.js";
import { theme } from "../theme.js";
import { MINUTE, SECOND, duration, spanText } from "../time.js";
import { loadLines } from "./lines.js";
import { leftOutNote, pick } from "./members.js";
import { ageText, withUnit } from "./tiles.js";
import { Updates } from "./updates.js";

/** @typedef {import("./members.js").Member} Member */

/** The style sheet has a colour for each. */
const LINES_MAX = 20;

export class CompareChart {
  /** @type {import("./members.js").Members | null} */
  #members = null;
  /** @type {string[]} The devices that have a line, in the order of their colours. */
  #ids = [];
  /** @type {string[] | null} Those of the newest request. */
  #asked = null;
  /** @type {import("./lines.js").Lines | null} */
  #lines = null;
  /** @type {number | null} */
  #cursor = null;
  /** @type {string | undefined} The device whose line stands out. */
  #highlighted;
  #rulerBox = h("div", { class: "plot times" });
  #legend = h("div", { class: "compare-legend" });
  #note = h("p", { class: "remark" });

  /**
   * @param {import("../api.js").Panel} panel @param {import("../device/range.js").TimeRange} range
   * @param {(span: import("../device/range.js").Span) => void} zoom @param {AbortSignal} signal
   */
  constructor(panel, range, zoom, signal) {
    this.panel = panel;
    this.range = range;
    this.nextTurn = turns(signal);
    this.span = range.span;
    // A line changes little within one bucket.
    this.pause = Math.min(Math.max(bucketWidth(this.span), 5 * SECOND), 5 * MINUTE);
    this.updates = new Updates(this.pause + MINUTE);
    const span = () => this.span;
    this.plot = new TimePlot("number", { span, zoom, point: (time) => this.#point(time) });
    this.ruler = ruler(this.#rulerBox, span);
    this.element = h("div", { class: "compare" }, this.plot.element, this.#rulerBox, this.#legend, this.#note);
    for (const name of ["pointerover", "focusin"]) {
      this.#legend.addEventListener(name, ({ target }) =>
        this.#highlight(/** @type {Element} */ (target).closest("a")),
      );
    }
    for (const name of ["pointerleave", "focusout"]) this.#legend.addEventListener(name, () => this.#highlight(null));

    const observer = new ResizeObserver(() => this.#paint());
    observer.observe(this.plot.element);
    theme.addEventListener("change", () => this.#paint(), { signal });
    signal.addEventListener("abort", () => {
      observer.disconnect();
      this.ruler.destroy();
      this.plot.destroy();
    });
  }

  /** @param {import("./members.js").Members} members */
  show(members) {
    this.#members = members;
    this.#describe();
    // A new device, or one with a new alert, gets its line at once.
    const due = pick(members.all, LINES_MAX).filter(({ alert }) => alert || members.all.length <= LINES_MAX);
    if (this.#asked && due.every(({ id }) => this.#asked?.includes(id))) return;
    const turn = this.nextTurn();
    repeat(this.pause, turn, () => this.#load(turn), this.updates.fail);
  }

  /** @param {AbortSignal} turn */
  async #load(turn) {
    const shown = pick(this.#members?.all ?? [], LINES_MAX);
    const ids = (this.#asked = shown.map(({ id }) => id));
    const connected = shown.filter(({ latest }) => latest).map(({ id }) => id);
    const lines = await loadLines(this.panel.metric, connected, this.range, turn);
    turn.throwIfAborted();
    [this.#ids, this.#lines, this.span] = [ids, lines, this.range.span];
    this.updates.succeed();
    this.#describe();
    this.#paint();
  }

  #paint() {
    const traces = this.#ids.flatMap((id, index) => {
      const trace = this.#lines?.traces.get(id);
      const isFaint = this.#highlighted !== undefined && id !== this.#highlighted;
      return trace ? { ...trace, colour: isFaint ? "border" : `series-${index}`, isFaint } : [];
    });
    traces.sort((left, right) => Number(right.isFaint) - Number(left.isFaint));
    this.plot.show(traces, { threshold: this.panel.threshold });
    repaint(this.ruler, this.#rulerBox);
  }

  /** @param {HTMLElement | null} entry */
  #highlight(entry) {
    this.#highlighted = entry?.dataset.id;
    this.#paint();
  }

  /** @param {number | null} time */
  #point(time) {
    this.#cursor = time;
    this.plot.point(time);
    this.#describe();
  }

  #describe() {
    const [members, lines, { threshold, unit }] = [this.#members, this.#lines, this.panel];
    if (!members || !lines) return;
    const byId = new Map(members.all.map((member) => [member.id, member]));
    refill(
      this.#legend,
      ...this.#ids.map((id, index) => this.#entry(id, index, byId.get(id))),
      threshold !== undefined &&
        h("span", {}, h("i", { class: "threshold" }), "threshold", h("b", {}, ...withUnit(threshold, unit))),
    );
    const start = this.#cursor === null ? null : Math.floor(this.#cursor / lines.width) * lines.width;
    const notes = [
      start === null
        ? `Lines are the mean of each ${duration(lines.width)}, figures the latest values.`
        : `Figures are the mean of ${spanText({ from: start, to: start + lines.width })}.`,
      !lines.traces.size && "No numbers in this range.",
      lines.skipped > 0 && `${counted(lines.skipped, "text value")} not drawn.`,
      leftOutNote(members, this.#ids.length),
    ];
    refill(this.#note, notes.filter(Boolean).join(" "));
  }

  /** @param {string} id @param {number} index @param {Member | undefined} member @returns {HTMLElement} */
  #entry(id, index, member) {
    const [trace, time] = [this.#lines?.traces.get(id), this.#cursor];
    const mean = trace && time !== null ? this.plot.readingAt(trace, time)?.value : undefined;
    const value = time === null ? member?.latest?.value : typeof mean === "number" ? Number(rounded(mean)) : mean;
    const swatch = h("i");
    swatch.style.color = `var(--series-${index})`;
    const href = deviceLink(id) + queryString(this.range.query);
    return h(
      "a",
      { href, "data-id": id, class: `${member?.health ?? ""}${member?.alert ? " firing" : ""}` },
      swatch,
      h("bdi", {}, id),
      h("b", {}, ...withUnit(value, this.panel.unit)),
      member && member.health !== "fresh" ? h("span", { class: "age" }, ageText(member)) : null,
    );
  }
}
