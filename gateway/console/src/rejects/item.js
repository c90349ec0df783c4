// One rejected message.

import { fill, h, icon } from "../dom.js";
import { counted } from "../format.js";
import { exactTime, roughTime } from "../time.js";
import { copyButton } from "../widgets.js";
import { describe } from "./causes.js";

/** @typedef {import("../api.js").Reject} Reject */

const PREVIEW_LENGTH = 200;
/** A payload can have megabytes, which would stall the page. */
const SHOWN_LENGTH = 20_000;

/** @param {Reject} reject @param {(id: string) => unknown} onDismiss @returns {HTMLElement} */
export function rejectItem(reject, onDismiss) {
  const body = h("div", { class: "body" });
  return h(
    "details",
    { class: "reject", toggle: () => body.hasChildNodes() || fill(body, ...particulars(reject, onDismiss)) },
    h(
      "summary",
      {},
      h("bdi", { class: "topic" }, reject.topic),
      h("span", { class: "cause" }, describe(reject.code).title),
      h("time", {}, roughTime(reject.at)),
      h("bdi", { class: "reason" }, reject.reason),
      h("code", {}, payloadText(reject, PREVIEW_LENGTH) || "(empty)"),
    ),
    body,
  );
}

/** @param {Reject} reject @param {(id: string) => unknown} onDismiss @returns {HTMLElement[]} */
function particulars(reject, onDismiss) {
  const isText = reject.payload_encoding === "utf8";
  const bytes = isText ? new Blob([reject.payload]).size : atob(reject.payload).length;
  const isCut = (isText ? reject.payload.length : bytes) > SHOWN_LENGTH;
  const facts = {
    Id: reject.id,
    Arrived: exactTime(reject.at),
    Sender: reject.sender,
    Device: reject.device,
    Code: reject.code,
    Payload: counted(bytes, "byte") + (isText ? "" : ", in hexadecimal") + (isCut ? "; the start is shown" : ""),
  };
  const terms = Object.entries(facts).flatMap(([term, text]) =>
    text ? [h("dt", {}, term), h("dd", {}, h("bdi", {}, text))] : [],
  );
  return [
    h("dl", {}, ...terms),
    h(
      "div",
      { class: "toolbar" },
      copyButton("copy", isText ? "Copy payload" : "Copy as Base64", () => reject.payload),
      h(
        "button",
        { title: "Remove it from the log for good", click: () => onDismiss(reject.id) },
        icon("close"),
        "Dismiss",
      ),
    ),
    h("pre", { tabindex: 0, hidden: !bytes }, payloadText(reject, SHOWN_LENGTH)),
  ];
}

/** @param {Pick<Reject, "payload" | "payload_encoding">} message @param {number} length @returns {string} */
export function payloadText({ payload, payload_encoding }, length) {
  if (payload_encoding === "utf8") return payload.slice(0, length);
  const bytes = atob(payload.slice(0, 4 * Math.ceil(length / 3))).slice(0, length);
  return Array.from(bytes, (byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
}
