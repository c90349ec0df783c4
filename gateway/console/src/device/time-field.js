// A field for a local time. Where the clocks repeat it, it asks which of the two is meant.

import { fill, h } from "../dom.js";
import { SECOND, localTime, offsetIfRepeated, timesOf } from "../time.js";

export class TimeField {
  /** What was shown, which may be finer than the field. */
  #shown = 0;
  #offered = "";
  /** @type {HTMLInputElement} */
  #input = h("input", {
    type: "datetime-local",
    step: 1,
    required: true,
    min: "1969-12-31T00:00",
    max: "2261-01-01T00:00",
    // Firefox also fires it when the field loses the focus, which must not undo the choice.
    input: () => this.#input.value === this.#offered || this.#offer(),
  });
  #choice;

  /** @param {string} label */
  constructor(label) {
    this.#choice = h("select", { "aria-label": `${label}: which of the two` });
    this.element = h("div", { class: "time-field" }, h("label", {}, label, this.#input), this.#choice);
  }

  /** @param {number} time */
  show(time) {
    this.#shown = time;
    this.#input.value = localTime(time);
    this.#offer();
  }

  /** @returns {number | undefined} Nothing for a time that the clocks skip. */
  get time() {
    const time = timesOf(this.#input.value)[this.#choice.selectedIndex];
    return time <= this.#shown && this.#shown < time + SECOND ? this.#shown : time;
  }

  #offer() {
    this.#offered = this.#input.value;
    const times = timesOf(this.#offered);
    const options = times.map((time, index) => {
      const selected = offsetIfRepeated(time) === offsetIfRepeated(this.#shown);
      return h("option", { selected }, `The ${index ? "second" : "first"} time, at UTC${offsetIfRepeated(time)}`);
    });
    fill(this.#choice, ...options);
    this.#choice.hidden = times.length < 2;
  }
}
