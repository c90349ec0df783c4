// The colours of a strip of states, and its legend.

import { h } from "../dom.js";
import { compareNames, counted, valueText } from "../format.js";

/** @typedef {import("../api.js").Value} Value */
/** @typedef {import("./traces.js").Reading} Reading */
/** @typedef {import("./traces.js").StateTrace} StateTrace */

/** The style sheet has so many. No eye tells more apart. */
const COLOURS = 12;
const LABEL_CHARACTERS_MAX = 80;

/** @param {Value} value @returns {string | undefined} */
function switchColour(value) {
  const text = typeof value === "boolean" ? (value ? "on" : "off") : String(value).toLowerCase();
  return ["on", "off"].find((colour) => colour === text);
}

export class Palette {
  /** @type {Map<Value, string>} No two states share a colour. Those that hold longest get one. */
  #colours;
  #others;
  #hasMixed;
  #isSwitch;

  /** @param {StateTrace} trace */
  constructor({ steps }) {
    /** @type {Map<Value, number>} */
    const lengths = new Map();
    for (const { from, to, reading } of steps) {
      if (!reading.isMixed) lengths.set(reading.value, (lengths.get(reading.value) ?? 0) + to - from);
    }
    const longest = [...lengths].sort(([, left], [, right]) => right - left).slice(0, COLOURS);
    const values = longest.map(([value]) => value).sort((left, right) => compareNames(String(left), String(right)));
    const switches = values.flatMap((value) => switchColour(value) ?? []);
    this.#isSwitch = new Set(switches).size === values.length;
    this.#colours = new Map(values.map((value, at) => [value, this.#isSwitch ? switches[at] : `state-${at}`]));
    this.#others = lengths.size - values.length;
    this.#hasMixed = steps.some(({ reading }) => reading.isMixed);
  }

  /** @param {Pick<Reading, "value" | "isMixed">} reading @returns {string} The name of its colour. */
  of({ value, isMixed }) {
    if (isMixed) return this.#isSwitch ? "band" : "mixed";
    return this.#colours.get(value) ?? "off";
  }

  /** @returns {HTMLElement[]} */
  legend() {
    const entries = [...this.#colours].map(([value, colour]) => entry(colour, stateLabel(value)));
    if (this.#others) entries.push(entry("off", counted(this.#others, "other")));
    if (this.#hasMixed) entries.push(entry(this.of({ value: "", isMixed: true }), "changing"));
    return entries;
  }
}

/** A long text loses its middle, since texts often differ at the end. @param {Value} value @returns {string} */
export function stateLabel(value) {
  const [text, half] = [valueText(value), LABEL_CHARACTERS_MAX / 2];
  return text.length > LABEL_CHARACTERS_MAX ? `${text.slice(0, half)}…${text.slice(-half)}` : text;
}

/** @param {string} colour @param {string} label @returns {HTMLElement} */
function entry(colour, label) {
  const swatch = h("i");
  swatch.style.backgroundColor = `var(--${colour})`;
  return h("li", {}, swatch, h("bdi", {}, label));
}
