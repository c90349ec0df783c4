// A device's messages as they came, where the gateway keeps them.

import * as api from "../api.js";
import { h, refill } from "../dom.js";
import { payloadText } from "../rejects/item.js";
import { repeat, turns } from "../tasks.js";
import { SECOND, exactTime } from "../time.js";
import { ErrorBanner } from "../widgets.js";

const PAGE_SIZE = 10;
const PAYLOAD_LENGTH_MAX = 2000;

/** It shows nothing while the device has no kept messages. @param {string} id @param {AbortSignal} signal @returns {HTMLElement} */
export function messagesView(id, signal) {
  const [banner, list, nextTurn] = [new ErrorBanner(), h("div"), turns(signal)];
  /** @type {string | null} */
  let older = null;
  const buttons = [
    h("button", { click: () => watch(null) }, "Newest messages"),
    h("button", { click: () => older && watch(older) }, "Older messages"),
  ];
  const paging = h("div", { class: "toolbar", hidden: true }, ...buttons);
  const attributes = { class: "messages", "aria-label": "Original messages", hidden: true };
  const element = h("section", attributes, banner.element, list, paging);

  /** @param {string | null} cursor */
  function watch(cursor) {
    const turn = nextTurn();
    const update = async () => {
      const { messages, next, keep } = await api.messages(id, { limit: String(PAGE_SIZE), cursor }, turn);
      banner.clear();
      older = next;
      paging.hidden = !next && !cursor;
      [buttons[0].ariaDisabled, buttons[1].ariaDisabled] = [String(!cursor), String(!next)];
      element.hidden = !messages.length && paging.hidden;
      refill(list, messages.length > 0 && table(messages, keep));
    };
    repeat(5 * SECOND, turn, update, banner.show);
  }

  watch(null);
  return element;
}

/** @param {api.Message[]} messages @param {string | null} keep @returns {HTMLElement} */
function table(messages, keep) {
  const headings = ["Payload", "Topic", "Arrived", "Values"];
  return h(
    "div",
    { class: "card" },
    h(
      "table",
      {},
      h("caption", {}, keep === "forever" ? "Original messages" : `Original messages of the last ${keep}`),
      h("thead", {}, h("tr", {}, ...headings.map((text) => h("th", { scope: "col" }, text)))),
      h("tbody", {}, ...messages.map(row)),
    ),
  );
}

/** @param {api.Message} message @returns {HTMLElement} */
function row(message) {
  const more = message.payload.length > PAYLOAD_LENGTH_MAX ? "…" : "";
  return h(
    "tr",
    {},
    h("td", {}, h("code", {}, h("bdi", {}, payloadText(message, PAYLOAD_LENGTH_MAX) + more))),
    h("td", {}, h("bdi", {}, message.topic)),
    h("td", {}, h("time", { datetime: message.at }, exactTime(message.at))),
    h("td", {}, String(message.values)),
  );
}
