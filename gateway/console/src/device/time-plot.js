// Traces on a time axis. A mouse or a finger points at them, and drags to zoom.

import { h } from "../dom.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { paint } from "./paint.js";
import { BLANK_AXIS, VALUE_AXIS, frame, repaint } from "./plot.js";
import { readingAt } from "./traces.js";

/** @typedef {import("./range.js").Span} Span */
/** @typedef {import("./traces.js").Trace} Trace */
/** @typedef {import("./paint.js").Marks} Marks */
/** @typedef {{ span: () => Span, point: (time: number | null) => void, zoom: (span: Span) => void }} Group */

/** How far from a lone reading the cursor still finds it, in pixels. */
const REACH = 6;
/** A shorter drag, in pixels, is a click or a tap. */
const DRAG_MIN = { mouse: 4, finger: 16 };

export class TimePlot {
  element = h("div", { class: "plot" });
  #cursor = h("div", { class: "cursor", hidden: true });
  #selection = h("div", { class: "selection", hidden: true });
  /** @type {Trace[]} */
  #traces = [];
  /** @type {Marks} */
  #marks = {};
  /** @type {number | null} Where a drag began, as a share of the width. */
  #anchor = null;
  #group;
  #plot;

  /** @param {Trace["kind"]} kind @param {Group} group The plots that share a time axis and a cursor. */
  constructor(kind, group) {
    this.#group = group;
    const options = frame(group.span, {}, kind === "number" ? VALUE_AXIS : BLANK_AXIS);
    options.scales = { ...options.scales, y: { range: () => valueRange(this.#traces, this.#marks) } };
    options.hooks = { draw: [(plot) => paint(plot, this.#traces, this.#marks)] };
    this.#plot = new uPlot(options, [[], []], this.element);
    const { over } = this.#plot;
    over.append(this.#selection, this.#cursor);
    over.addEventListener("pointerdown", (event) => this.#press(event));
    over.addEventListener("pointermove", (event) => this.#move(event));
    over.addEventListener("pointerup", (event) => this.#release(this.#dragged(event)));
    // The browser has taken the touch over, to scroll the page.
    over.addEventListener("pointercancel", () => {
      this.#release(null);
      group.point(null);
    });
    // A finger leaves as it lifts, which is when its owner wants to read.
    over.addEventListener("pointerleave", (event) => event.pointerType === "touch" || group.point(null));
  }

  /** Paints at the element's present size. @param {Trace[]} traces @param {Marks} marks */
  show(traces, marks = {}) {
    [this.#traces, this.#marks] = [traces, marks];
    repaint(this.#plot, this.element);
  }

  /** Moves the cursor's line. @param {number | null} time */
  point(time) {
    const { from, to } = this.#group.span();
    this.#cursor.hidden = time === null;
    if (time !== null) this.#cursor.style.left = `${(100 * (time - from)) / (to - from)}%`;
  }

  /** @param {Trace} trace @param {number} time @returns {import("./traces.js").Reading | undefined} */
  readingAt(trace, time) {
    const { from, to } = this.#group.span();
    return readingAt(trace, time, (REACH * (to - from)) / this.#plot.width);
  }

  destroy() {
    this.#plot.destroy();
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button || !event.isPrimary) return;
    this.#plot.over.setPointerCapture(event.pointerId);
    this.#anchor = this.#share(event);
    this.#move(event);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    this.#group.point(this.#time(this.#share(event)));
    const part = this.#dragged(event);
    this.#selection.hidden = !part;
    if (part) this.#selection.style.insetInline = `${100 * part[0]}% ${100 * (1 - part[1])}%`;
  }

  /** @param {[number, number] | null} part */
  #release(part) {
    this.#anchor = null;
    this.#selection.hidden = true;
    if (!part) return;
    this.#group.point(null);
    this.#group.zoom({ from: this.#time(part[0]), to: this.#time(part[1]) });
  }

  /** @param {PointerEvent} event @returns {[number, number] | null} The shares of the width between which it is. */
  #dragged(event) {
    if (this.#anchor === null) return null;
    const [left, right] = [this.#anchor, this.#share(event)].sort((one, other) => one - other);
    const least = event.pointerType === "mouse" ? DRAG_MIN.mouse : DRAG_MIN.finger;
    return (right - left) * this.#plot.over.clientWidth < least ? null : [left, right];
  }

  /** @param {PointerEvent} event @returns {number} */
  #share({ clientX }) {
    const { left, width } = this.#plot.over.getBoundingClientRect();
    return Math.max(0, Math.min(1, (clientX - left) / width));
  }

  /** @param {number} share @returns {number} */
  #time(share) {
    const { from, to } = this.#group.span();
    return from + share * (to - from);
  }
}

/** @param {Trace[]} traces @param {Marks} marks @returns {[number, number]} */
function valueRange(traces, { threshold }) {
  const values = traces.flatMap((trace) => (trace.kind === "number" ? [trace.min, trace.max].map(Number) : []));
  if (typeof threshold === "number") values.push(threshold);
  if (!values.length) return [0, 1];
  // Within these bounds the chart's own arithmetic cannot overflow.
  const [min, max] = [Math.min(...values), Math.max(...values)].map((end) => Math.max(-1e300, Math.min(1e300, end)));
  const margin = Math.max((max - min) * 0.18, Math.abs(max) * (min === max ? 0.05 : 1e-9)) || 1;
  return [min - margin, max + margin];
}
