// A device's charts, one above the other, with one time axis and one cursor.

import { fill, h, refill } from "../dom.js";
import { go } from "../route.js";
import { theme } from "../theme.js";
import { ZONE, duration, localTime } from "../time.js";
import { Chart } from "./chart.js";
import { repaint, ruler } from "./plot.js";
import { TimeRange, between } from "./range.js";

/** @typedef {import("./traces.js").Trace} Trace */

/** How many presses of an arrow key cross a chart. */
const KEY_STEPS = 100;

export class Charts {
  #range = new TimeRange(new URLSearchParams());
  #span = this.#range.span;
  /** @type {number | null} */
  #cursor = null;
  /** @type {Map<string, Chart>} */
  #charts = new Map();
  /** @type {Map<string, Trace>} */
  #traces = new Map();
  /** @type {Map<string, import("../api.js").Latest>} */
  #latest = new Map();
  /** @type {(metric: string) => import("./paint.js").Marks} */
  #marks = () => ({});
  #rulerBox = h("div", { class: "plot" });
  #ruler = ruler(this.#rulerBox, () => this.#span);
  #date = h("span", { title: ZONE });
  #rows = h("div");
  #notice = h("div");
  #key = h("span", { class: "key" });
  #group = {
    span: () => this.#span,
    point: (/** @type {number | null} */ time) => this.#point(time),
    zoom: (/** @type {import("./range.js").Span} */ span) => go(between(span)),
  };

  element = h(
    "div",
    {
      class: "card charts",
      tabindex: 0,
      role: "group",
      "aria-label": "Charts. The arrow keys move the cursor; plus and minus zoom.",
      keydown: (event) => this.#press(/** @type {KeyboardEvent} */ (event)),
      blur: () => this.#point(null),
    },
    h("div", { class: "ruler" }, this.#date, this.#rulerBox),
    this.#rows,
    this.#notice,
    h(
      "footer",
      {},
      this.#key,
      h("span", { class: "hint" }, "Drag to zoom, or use ", ...["←", "→", "+", "−"].map((key) => h("kbd", {}, key))),
    ),
  );

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const observer = new ResizeObserver(() => this.#paint());
    observer.observe(this.#rulerBox);
    theme.addEventListener("change", () => this.#paint(), { signal });
    signal.addEventListener("abort", () => {
      observer.disconnect();
      this.#ruler.destroy();
      this.#charts.forEach((chart) => chart.plot.destroy());
    });
  }

  /**
   * @param {TimeRange} range @param {Map<string, Trace>} traces @param {Map<string, import("../api.js").Latest>} latest
   * @param {HTMLElement | null} notice Shown in place of the traces. The keys still lead away from an empty range.
   */
  show(range, traces, latest, notice) {
    [this.#range, this.#latest, this.#traces] = [range, latest, notice ? new Map() : traces];
    refill(this.#notice, notice);
    // A device whose clock runs fast has points ahead of now.
    const ends = range.fixed ? [] : [...traces.values()].map(({ readings }) => readings.at(-1)?.time ?? 0);
    this.#span = { from: range.span.from, to: Math.max(range.span.to, ...ends) };
    const old = this.#charts;
    this.#charts = new Map();
    // Lines first, then the strips together.
    for (const [name, trace] of [...this.#traces].sort(([, left], [, right]) => left.kind.localeCompare(right.kind))) {
      const chart = old.get(name);
      const isKept = chart?.trace.kind === trace.kind && old.delete(name);
      this.#charts.set(name, isKept ? chart : new Chart(name, trace, this.#group));
    }
    old.forEach((chart) => chart.plot.destroy());
    const rows = [...this.#charts.values()].map((chart) => chart.element);
    if (old.size || rows.some((row) => !row.parentNode)) fill(this.#rows, ...rows);

    const [first, last] = [this.#span.from, this.#span.to].map((time) => localTime(time).slice(0, 10));
    refill(this.#date, first === last ? first : `${first} – ${last}`);
    const [{ width }] = traces.values();
    const summary = [
      h("i", { class: "line" }),
      `mean of each ${duration(width)}`,
      h("i", { class: "band" }),
      "min to max",
    ];
    refill(this.#key, ...(width ? summary : ["Every stored point"]), h("span", {}, `Times in ${ZONE}`));
    this.#paint();
  }

  /** @returns {import("./range.js").Span} What the time axis shows. */
  get span() {
    return this.#span;
  }

  /** Shades spans and draws a threshold on each metric's chart. @param {(metric: string) => import("./paint.js").Marks} marks */
  mark(marks) {
    this.#marks = marks;
    this.#paint();
  }

  #paint() {
    repaint(this.#ruler, this.#rulerBox);
    for (const [name, trace] of this.#traces)
      this.#charts.get(name)?.show(trace, this.#latest.get(name), this.#marks(name));
    this.#point(this.#cursor);
  }

  /** @param {number | null} time */
  #point(time) {
    this.#cursor = time !== null && this.#span.from <= time && time <= this.#span.to ? time : null;
    this.#charts.forEach((chart) => chart.point(this.#cursor));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { from, to } = this.#span;
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") {
      const step = ((event.key === "ArrowLeft" ? -1 : 1) * (event.shiftKey ? 10 : 1) * (to - from)) / KEY_STEPS;
      this.#point(Math.max(from, Math.min(to, (this.#cursor ?? to) + step)));
    } else if (["+", "=", "-"].includes(event.key)) {
      go(this.#range.zoomed(event.key === "-" ? 2 : 0.5, this.#cursor ?? undefined));
    } else if (event.key === "Escape") this.#point(null);
    else return;
    event.preventDefault();
  }
}
