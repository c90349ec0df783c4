// The latest value of each device, large.

import { h, refill } from "../dom.js";
import { isNumeric, valueText } from "../format.js";
import { deviceLink } from "../route.js";
import { ago, duration, millis, now } from "../time.js";
import { valueView } from "../widgets.js";
import { leftOutNote, pick } from "./members.js";

/** @typedef {import("./members.js").Member} Member */

const TILES_MAX = 48;

export class Tiles {
  #grid = h("div", { class: "tiles" });
  #note = h("p", { class: "remark" });
  element = h("div", {}, this.#grid, this.#note);

  /** @param {import("../api.js").Panel} panel */
  constructor(panel) {
    this.panel = panel;
  }

  /** @param {import("./members.js").Members} members */
  show(members) {
    const shown = pick(members.all, TILES_MAX);
    refill(this.#grid, ...shown.map((member) => tile(member, this.panel.unit)));
    refill(this.#note, leftOutNote(members, shown.length) || null);
  }
}

/** @param {Member} member @param {string | undefined} unit @returns {HTMLElement} */
function tile(member, unit) {
  const { id, latest, alert, health } = member;
  const text = latest ? valueText(latest.value) : "";
  return h(
    "a",
    { class: `tile ${health}${alert ? " firing" : ""}`, href: deviceLink(id) },
    h("bdi", { class: "name" }, id),
    h("strong", { class: text.length > 8 && "long", title: text }, ...withUnit(latest?.value, unit)),
    h(
      "span",
      { class: "age" },
      h("i", { class: alert ? "dot firing" : health === "fresh" ? "dot fresh" : "dot" }),
      ageText(member),
    ),
    alert ? h("bdi", { class: "alert" }, alert) : null,
  );
}

/** @param {Member} member @returns {string} */
export function ageText({ health, lastSeen, latest }) {
  if (!lastSeen || !latest) return "never connected";
  return health === "silent" ? `silent for ${duration(now() - millis(lastSeen))}` : ago(latest.ts);
}

/** @param {import("../api.js").Value | undefined} value @param {string | undefined} unit @returns {import("../dom.js").Child[]} */
export function withUnit(value, unit) {
  if (value === undefined) return ["–"];
  return unit && isNumeric(value) ? [valueView(value), h("small", {}, ` ${unit}`)] : [valueView(value)];
}
