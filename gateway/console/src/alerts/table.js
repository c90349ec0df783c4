// The table of alerts.

import { h } from "../dom.js";
import { selectionText } from "../forms.js";
import { linkWith } from "../route.js";
import { roughTime } from "../time.js";

/** @typedef {import("../api.js").Alert} Alert */

/** @param {Alert[]} alerts @param {(alert: Alert) => import("../dom.js").Child[]} actions @returns {HTMLElement} */
export function alertsTable(alerts, actions) {
  const headings = ["Alert", "State", "Fires when", "Devices"].map((title) => h("th", { scope: "col" }, title));
  /** @param {Alert} alert */
  const row = (alert) =>
    h(
      "tr",
      { "data-name": alert.name },
      h("td", { class: "name" }, h("a", { href: linkWith({ alert: alert.name }) }, h("bdi", {}, alert.name))),
      h("td", { class: "state" }, ...state(alert)),
      h(
        "td",
        { class: "rule" },
        ...rule(alert),
        alert.failure && h("bdi", { class: "failure" }, `Notices do not get through: ${alert.failure}`),
      ),
      h("td", { class: "selected" }, h("bdi", {}, selectionText(alert))),
      h("td", { class: "row-actions" }, ...actions(alert)),
    );
  return h(
    "table",
    { class: "listing alerts" },
    h("thead", {}, h("tr", {}, ...headings, h("td"))),
    h("tbody", {}, ...alerts.map(row)),
  );
}

/** @param {Alert} alert @returns {import("../dom.js").Child[]} */
function state({ firing, muted_until }) {
  return [
    firing
      ? h("span", { class: "firing" }, h("i", { class: "dot firing" }), `${firing.toLocaleString("en")} firing`)
      : h("span", {}, h("i", { class: "dot fresh" }), "not firing"),
    muted_until && h("span", { class: "mute" }, `muted until ${roughTime(muted_until)}`),
  ];
}

/** @param {Alert} alert @returns {import("../dom.js").Child[]} */
function rule(alert) {
  /** @param {string} text */
  const code = (text) => h("code", {}, h("bdi", {}, text));
  if (!alert.when) return [`silent for ${alert.silent}`];
  const clear = alert.clear ? [", until ", code(alert.clear)] : [];
  return [code(alert.when), alert.for ? ` for ${alert.for}` : null, ...clear];
}
