// One metric: its value on the left, its chart on the right.

import { h, refill } from "../dom.js";
import { rounded, valueText } from "../format.js";
import { exactTime } from "../time.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { ageView, valueView } from "../widgets.js";
import { paint } from "./paint.js";
import { BLANK_AXIS, VALUE_AXIS, frame, repaint } from "./plot.js";
import { readingAt } from "./traces.js";

/** @typedef {import("./range.js").Span} Span */
/** @typedef {import("./traces.js").Trace} Trace */
/** @typedef {{ span: () => Span, point: (time: number | null) => void, zoom: (span: Span) => void }} Group */

/** How far from a lone reading the cursor still finds it, in pixels. */
const REACH = 6;

export class Chart {
  #readout = h("div", { class: "readout" });
  #box = h("div", { class: "plot" });
  #note = h("p", { class: "note" });
  /** @type {import("../api.js").Latest | undefined} */
  #latest;

  /** @param {string} name @param {Trace} trace Its kind is this chart's for good. @param {Group} group */
  constructor(name, trace, group) {
    this.trace = trace;
    this.group = group;
    this.element = h(
      "section",
      { class: `chart ${trace.kind}-chart`, "aria-label": name },
      h("header", {}, h("h2", { title: name }, h("bdi", {}, name)), this.#readout),
      this.#box,
      this.#note,
    );
    const options = frame(group.span, {}, trace.kind === "number" ? VALUE_AXIS : BLANK_AXIS);
    options.scales = { ...options.scales, y: { range: () => valueRange(this.trace) } };
    options.hooks = {
      draw: [(plot) => paint(plot, this.trace)],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (width) group.zoom({ from: plot.posToVal(left, "x"), to: plot.posToVal(left + width, "x") });
        },
      ],
    };
    this.plot = new uPlot(options, [[], []], this.#box);
    this.cursor = this.plot.over.appendChild(h("div", { class: "cursor", hidden: true }));
    this.plot.over.addEventListener("pointermove", (event) => {
      group.point(this.plot.posToVal(event.clientX - this.plot.over.getBoundingClientRect().left, "x"));
    });
    // A finger leaves as it lifts, which is when its owner wants to read.
    this.plot.over.addEventListener("pointerleave", (event) => event.pointerType === "touch" || group.point(null));
  }

  /** @param {Trace} trace @param {import("../api.js").Latest | undefined} latest */
  show(trace, latest) {
    this.trace = trace;
    this.#latest = latest;
    refill(this.#note, trace.note || (trace.readings.length ? null : "No values in this range"));
    repaint(this.plot, this.#box);
  }

  /** Shows the value at `time`, or else the latest. @param {number | null} time */
  point(time) {
    this.cursor.hidden = time === null;
    if (time === null) return this.#showLatest();
    const { from, to } = this.group.span();
    this.cursor.style.left = `${(100 * (time - from)) / (to - from)}%`;
    const reading = readingAt(this.trace, time, (REACH * (to - from)) / this.#box.clientWidth);
    if (!reading) return refill(this.#readout, h("strong", { class: "muted" }, "–"), h("span", {}, "no reading"));
    const { ts, value, min, max, isMixed } = reading;
    const isMean = min !== undefined && max !== undefined && min !== max;
    refill(
      this.#readout,
      isMixed ? h("strong", {}, "changing") : headline(isMean ? Number(rounded(Number(value))) : value),
      h("span", {}, isMean && "mean, ", exactTime(ts)),
      isMean && extremes(min, max),
    );
  }

  #showLatest() {
    const [latest, trace] = [this.#latest, this.trace];
    refill(
      this.#readout,
      latest ? headline(latest.value) : null,
      latest ? h("span", {}, "latest, ", ageView(latest.ts)) : null,
      trace.kind === "number" && extremes(trace.min, trace.max),
    );
  }
}

/** @param {import("../api.js").Value} value @returns {HTMLElement} */
function headline(value) {
  const text = valueText(value);
  return h("strong", { title: text, class: text.length > 13 && "long" }, valueView(value));
}

/** @param {import("../api.js").Value} min @param {import("../api.js").Value} max @returns {HTMLElement} */
function extremes(min, max) {
  return h(
    "span",
    { class: "extremes" },
    h("span", {}, "min ", valueView(min)),
    " ",
    h("span", {}, "max ", valueView(max)),
  );
}

/** @param {Trace} trace @returns {[number, number]} */
function valueRange(trace) {
  if (trace.kind !== "number") return [0, 1];
  // Within these bounds the chart's own arithmetic cannot overflow.
  const [min, max] = [trace.min, trace.max].map((value) => Math.max(-1e300, Math.min(1e300, Number(value))));
  const margin = Math.max((max - min) * 0.18, Math.abs(max) * (min === max ? 0.05 : 1e-9)) || 1;
  return [min - margin, max + margin];
}
