// The controls that choose a range.

import { h, icon, refill } from "../dom.js";
import { go, linkWith } from "../route.js";
import { ZONE, spanText } from "../time.js";
import { ALL, PRESETS, TimeRange, between } from "./range.js";
import { TimeField } from "./time-field.js";

export class RangePicker {
  #range = new TimeRange(new URLSearchParams());
  #links = new Map([
    ...PRESETS.map((last) => /** @type {const} */ ([last, h("a", { title: `The last ${last}` }, last)])),
    [ALL, h("a", { title: "From the first point to the newest" }, "All")],
  ]);
  #from = new TimeField("From");
  #to = new TimeField("To");
  #custom = h("button", { class: "custom-range", "aria-haspopup": "dialog", click: () => this.#ask() });
  #problem = h("p", { class: "problem", role: "alert" });
  /** @type {HTMLDialogElement} */
  #dialog = h(
    "dialog",
    { "aria-label": "Choose a range" },
    h(
      "form",
      { submit: (event) => this.#submit(event) },
      h("h2", {}, "Choose a range"),
      this.#from.element,
      this.#to.element,
      h("p", { class: "muted" }, `Times in ${ZONE}`),
      this.#problem,
      h(
        "footer",
        {},
        h("button", { type: "button", click: () => this.#dialog.close() }, "Cancel"),
        h("button", { class: "primary" }, "Show"),
      ),
    ),
  );

  element = h(
    "div",
    { class: "range-picker" },
    h("nav", { class: "segments", "aria-label": "Range" }, ...this.#links.values()),
    this.#custom,
    h(
      "div",
      { class: "segments" },
      stepButton("Earlier", "left", () => this.#range.shifted(-0.5)),
      stepButton("Zoom out", "minus", () => this.#range.zoomed(2)),
      stepButton("Zoom in", "plus", () => this.#range.zoomed(0.5)),
      stepButton("Later", "right", () => this.#range.shifted(0.5)),
    ),
    this.#dialog,
  );

  /** @param {TimeRange} range */
  show(range) {
    this.#range = range;
    const chosen = range.fixed ? null : range.last;
    this.#links.forEach((link, last) => {
      link.href = linkWith({ last, from: null, to: null });
      link.ariaCurrent = last === chosen ? "true" : null;
      link.hidden = last === ALL && !range.allowsAll;
    });
    const isPreset = this.#links.has(chosen ?? "");
    this.#custom.classList.toggle("chosen", !isPreset);
    refill(this.#custom, isPreset ? "Custom…" : range.fixed ? spanText(range.fixed) : `Last ${chosen}`);
  }

  #ask() {
    const { from, to } = this.#range.span;
    this.#from.show(from);
    this.#to.show(to);
    refill(this.#problem);
    this.#dialog.showModal();
  }

  /** @param {Event} event */
  #submit(event) {
    event.preventDefault();
    const [from, to] = [this.#from.time, this.#to.time];
    if (from === undefined || to === undefined) {
      return refill(this.#problem, `The clocks skip the time of the ${from === undefined ? "start" : "end"}.`);
    }
    if (from >= to) return refill(this.#problem, "The end must be after the start.");
    this.#dialog.close();
    go(between({ from, to }));
  }
}

/**
 * @param {string} label @param {Parameters<typeof icon>[0]} symbol
 * @param {() => import("./range.js").RangeQuery} step @returns {HTMLElement}
 */
function stepButton(label, symbol, step) {
  return h("button", { "aria-label": label, title: label, click: () => go(step()) }, icon(symbol));
}
