// One metric: its value on the left, its chart on the right.

import { h, refill } from "../dom.js";
import { rounded, valueText } from "../format.js";
import { exactTime, spanText } from "../time.js";
import { ageView, valueView } from "../widgets.js";
import { Palette } from "./states.js";
import { TimePlot } from "./time-plot.js";
import { isBlank } from "./traces.js";

/** @typedef {import("./traces.js").Trace} Trace */

export class Chart {
  #readout = h("div", { class: "readout" });
  #legend = h("ul", { class: "legend", "aria-label": "States" });
  #note = h("p", { class: "note" });
  /** @type {import("../api.js").Latest | undefined} */
  #latest;

  /** @param {string} name @param {Trace} trace Its kind is this chart's for good. @param {import("./time-plot.js").Group} group */
  constructor(name, trace, group) {
    this.trace = trace;
    this.plot = new TimePlot(trace.kind, group);
    this.element = h(
      "section",
      { class: `chart ${trace.kind}-chart`, "aria-label": name },
      h("header", {}, h("h2", {}, h("bdi", {}, ...breakable(name))), this.#readout),
      this.plot.element,
      this.#legend,
      this.#note,
    );
  }

  /**
   * @param {Trace} trace @param {import("../api.js").Latest | undefined} latest
   * @param {import("./paint.js").Marks} marks
   */
  show(trace, latest, marks) {
    this.trace = trace;
    this.#latest = latest;
    const isHeld = trace.kind === "number" && trace.steps;
    refill(
      this.#note,
      trace.note || (isBlank(trace) ? "No values in this range" : isHeld ? "Held between readings" : null),
    );
    refill(this.#legend, ...(trace.kind === "state" ? new Palette(trace).legend() : []));
    this.plot.show([trace], marks);
  }

  /** Shows the value at `time`, or else the latest. @param {number | null} time */
  point(time) {
    this.plot.point(time);
    if (time === null) return this.#showLatest();
    const reading = this.plot.readingAt(this.trace, time);
    if (!reading) return refill(this.#readout, h("strong", { class: "muted" }, "–"), h("span", {}, "no reading"));
    const { ts, end, value, min, max, isMixed } = reading;
    const when = end ? spanText({ from: reading.time, to: end }) : exactTime(ts);
    const isMean = min !== undefined && max !== undefined && min !== max;
    refill(
      this.#readout,
      isMixed ? h("strong", {}, "changing") : headline(isMean ? Number(rounded(Number(value))) : value),
      h("span", {}, isMean && "mean, ", ...when.split(/(?<= – )/).map((part) => h("time", {}, part))),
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

/** So that a long name wraps between its words. @param {string} name @returns {(string | HTMLElement)[]} */
function breakable(name) {
  return name.split(/(?<=[._/])/).flatMap((word) => [word, h("wbr")]);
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
