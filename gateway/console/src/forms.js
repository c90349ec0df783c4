// Forms in dialogs, and the fields that boards and alerts share.

import { h, refill } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./api.js").Selection} Selection */

/** @param {string | number | null | undefined} value @param {import("./dom.js").Attributes} more @returns {HTMLInputElement} */
export function textInput(value, more = {}) {
  return h("input", { value: value ?? "", spellcheck: "false", autocapitalize: "off", autocomplete: "off", ...more });
}

/** @param {Record<string, string>} labels By value. @param {string | null | undefined} chosen @returns {HTMLSelectElement} */
export function choice(labels, chosen) {
  const options = Object.entries(labels).map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", {}, ...options);
}

/** @param {string} label @param {Child[]} controls @returns {HTMLElement} */
export function labelled(label, ...controls) {
  return h("label", {}, h("span", {}, label), ...controls);
}

/** Fields side by side. One that is `disabled` is hidden, and not checked. @param {Child[]} fields @returns {HTMLFieldSetElement} */
export function fieldRow(...fields) {
  return h("fieldset", {}, ...fields);
}

/** @param {Selection} selection @returns {{ fields: HTMLElement[], read: () => Selection }} */
export function selectionFields({ tag = [], prefix, device = [] }) {
  const tags = textInput(tag.join(", "), { placeholder: "kind:freezer", title: "Separate several with commas" });
  const start = textInput(prefix, { placeholder: "Any" });
  const ids = textInput(device.join(", "), { placeholder: "Any" });
  /** An item may hold a comma, so an untouched list stays as it was. @param {HTMLInputElement} input @param {string[]} old */
  const items = ({ value, defaultValue }, old) =>
    value === defaultValue ? old : value.split(",").flatMap((item) => item.trim() || []);
  return {
    fields: [labelled("Tags", tags), labelled("Ids that start with", start), labelled("Only these ids", ids)],
    read: () => ({
      tag: items(tags, tag).map((text) => (text.includes(":") ? text : text.replace("=", ":"))),
      prefix: start.value.trim() || undefined,
      device: items(ids, device),
    }),
  };
}

/** `kind:freezer, meter-…` @param {Selection} selection @returns {string} */
export function selectionText({ tag = [], prefix, device = [] }) {
  return [...tag, ...(prefix ? [`${prefix}…`] : []), ...device].join(", ") || "all devices";
}

/** @typedef {{ action: string, run: () => Promise<unknown> }} Action */

/**
 * Stays open, and says why, if an action fails. The `other` action does not check the fields.
 * @param {Action & { title: string, fields: Child[], other?: Action, isWide?: boolean }} form
 * @param {AbortSignal} signal Closes it.
 */
export function openDialog({ title, fields, action, run, other, isWide = false }, signal) {
  const problem = h("p", { class: "problem", role: "alert" });
  const button = h("button", { class: "primary" }, action);
  /** @returns {void} */
  const close = () => dialog.close();
  /** @param {Action["run"]} work @returns {(event: Event) => Promise<void>} */
  const attempt = (work) => async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    refill(problem);
    await work().then(close, (error) => refill(problem, error.message));
    button.ariaDisabled = null;
  };
  const footer = h(
    "footer",
    {},
    h("span", {}, other ? h("button", { type: "button", click: attempt(other.run) }, other.action) : null),
    h("button", { type: "button", click: close }, "Cancel"),
    button,
  );
  const form = h("form", { submit: attempt(run) }, h("h2", {}, title), ...fields, problem, footer);
  const dialog = h("dialog", { class: isWide ? "form wide" : "form", "aria-label": title }, form);
  dialog.addEventListener("close", () => {
    signal.removeEventListener("abort", close);
    dialog.remove();
  });
  signal.addEventListener("abort", close);
  document.body.appendChild(dialog).showModal();
}
