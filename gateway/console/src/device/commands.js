// A device's newest commands, and what has become of them.

import * as api from "../api.js";
import { h, refill } from "../dom.js";
import { repeat } from "../tasks.js";
import { SECOND, roughTime } from "../time.js";
import { ErrorBanner, ageView } from "../widgets.js";

const SHOWN = 20;
const PAYLOAD_CHARACTERS_MAX = 300;

/** It shows nothing while the device has no commands. @param {string} id @param {AbortSignal} signal @returns {HTMLElement} */
export function commandsView(id, signal) {
  const [banner, list] = [new ErrorBanner(), h("div")];
  const element = h("section", { class: "commands", "aria-label": "Commands", hidden: true }, banner.element, list);
  const update = async () => {
    const { commands, next } = await api.commands(id, { limit: String(SHOWN) }, signal);
    banner.clear();
    element.hidden = !commands.length;
    refill(list, commands.length > 0 && table(commands, next !== null));
  };
  repeat(2 * SECOND, signal, update, banner.show);
  return element;
}

/** @param {api.Command[]} commands @param {boolean} hasMore @returns {HTMLElement} */
function table(commands, hasMore) {
  const headings = ["Command", "State", "Sent", "Delivered, or expires"];
  return h(
    "div",
    { class: "card" },
    h(
      "table",
      {},
      h("caption", {}, hasMore ? `The newest ${SHOWN} commands` : "Commands"),
      h("thead", {}, h("tr", {}, ...headings.map((text) => h("th", { scope: "col" }, text)))),
      h("tbody", {}, ...commands.map(row)),
    ),
  );
}

/** @param {api.Command} command @returns {HTMLElement} */
function row({ id, state, created, expires, delivered, payload }) {
  const end = delivered ?? expires;
  const text = payload.length > PAYLOAD_CHARACTERS_MAX ? `${payload.slice(0, PAYLOAD_CHARACTERS_MAX)}…` : payload;
  return h(
    "tr",
    {},
    h("td", { title: id }, h("code", {}, h("bdi", {}, text))),
    h("td", { class: `state ${state}` }, h("i", { class: state === "delivered" ? "dot fresh" : "dot" }), state),
    h("td", {}, ageView(created)),
    h("td", {}, h("time", { datetime: end }, roughTime(end))),
  );
}
