// The controls that choose a range.

import { h, icon, refill } from "../dom.js";
import { go, linkWith } from "../route.js";
import { ZONE, localTime } from "../time.js";
import { PRESETS, TimeRange, between } from "./range.js";

export class RangePicker {
  #range = new TimeRange(new URLSearchParams());
  #presets = PRESETS.map((last) => h("a", { title: `The last ${last}` }, last === "365d" ? "1y" : last));
  #from = timeInput();
  #to = timeInput();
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
      h("label", {}, "From", this.#from),
      h("label", {}, "To", this.#to),
      this.#problem,
      h(
        "footer",
        {},
        h("span", { class: "muted" }, ZONE),
        h("button", { type: "button", click: () => this.#dialog.close() }, "Cancel"),
        h("button", { class: "primary" }, "Show"),
      ),
    ),
  );

  element = h(
    "div",
    { class: "range-picker" },
    h("nav", { class: "segments", "aria-label": "Range" }, ...this.#presets),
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
    PRESETS.forEach((last, index) => {
      this.#presets[index].href = linkWith({ last, from: null, to: null });
      this.#presets[index].ariaCurrent = last === chosen ? "true" : null;
    });
    const isPreset = PRESETS.includes(chosen ?? "");
    this.#custom.classList.toggle("chosen", !isPreset);
    refill(this.#custom, isPreset ? "Custom…" : range.fixed ? spanText(range.fixed) : `Last ${chosen}`);
  }

  #ask() {
    const { from, to } = this.#range.span;
    this.#from.value = localTime(from);
    this.#to.value = localTime(to);
    refill(this.#problem);
    this.#dialog.showModal();
  }

  /** @param {Event} event */
  #submit(event) {
    event.preventDefault();
    const [from, to] = [Date.parse(this.#from.value), Date.parse(this.#to.value)];
    if (from >= to) return refill(this.#problem, "The end must be after the start.");
    this.#dialog.close();
    go(between({ from, to }));
  }
}

/** @returns {HTMLInputElement} */
function timeInput() {
  return h("input", {
    type: "datetime-local",
    step: 1,
    required: true,
    min: "1970-01-01T00:00",
    max: "2261-01-01T00:00",
  });
}

/**
 * @param {string} label @param {Parameters<typeof icon>[0]} symbol
 * @param {() => import("./range.js").RangeQuery} step @returns {HTMLElement}
 */
function stepButton(label, symbol, step) {
  return h("button", { "aria-label": label, title: label, click: () => go(step()) }, icon(symbol));
}

/** @param {import("./range.js").Span} span @returns {string} */
function spanText({ from, to }) {
  const [start, end] = [localTime(from), localTime(to)];
  const isOneDay = start.slice(0, 10) === end.slice(0, 10);
  return isOneDay ? `${start} – ${end.slice(11)}` : `${start.slice(0, 16)} – ${end.slice(0, 16)}`;
}
