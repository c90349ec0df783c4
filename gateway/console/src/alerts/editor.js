// Making or changing an alert, and trying it on history first.

import * as api from "../api.js";
import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { choice, fieldRow, labelled, openDialog, selectionFields, textInput } from "../forms.js";
import { turns } from "../tasks.js";
import { incidentsTable } from "./incidents.js";

const FORMATS = {
  "": "Chosen by its URL",
  saltline: "Saltline's JSON",
  slack: "Slack",
  ntfy: "ntfy",
  alertmanager: "Alertmanager",
};
const PERIODS = { "24h": "the last day", "7d": "the last week", "30d": "the last 30 days" };
const NAME = {
  required: true,
  placeholder: "freezer-warm",
  pattern: "(?!\\.\\.?$)[\\w.\\-]{1,64}",
  title: "Up to 64 letters, digits, dashes, dots and underscores",
};
const TRIED_MAX = 50;

/** @param {api.Alert | null} old @param {() => unknown} onSaved @param {AbortSignal} signal */
export function editAlert(old, onSaved, signal) {
  const name = textInput(old?.name, { ...NAME, readonly: Boolean(old) });
  const kind = choice({ when: "A condition holds", silent: "A device is silent" }, old?.silent ? "silent" : "when");
  const selection = selectionFields(old ?? {});
  const when = textInput(old?.when, { required: true, placeholder: "temp>-15" });
  const held = textInput(old?.for, { placeholder: "0s" });
  const clear = textInput(old?.clear, { placeholder: "It no longer holds" });
  const silent = textInput(old?.silent, { required: true, placeholder: "15m" });
  const webhook = textInput(old?.webhook, { type: "url", placeholder: "None" });
  const [format, topic] = [choice(FORMATS, old?.format), textInput(old?.topic, { placeholder: "None" })];
  const condition = fieldRow(
    labelled("Condition", when),
    labelled("Has held for", held),
    labelled("Clears when", clear),
  );
  const silence = fieldRow(labelled("Silent for", silent));
  const fit = () => (silence.disabled = !(condition.disabled = kind.value === "silent"));
  kind.addEventListener("change", fit);
  fit();

  /** @param {HTMLInputElement} input */
  const text = (input) => input.value.trim() || undefined;
  /** @returns {api.AlertDefinition} */
  const read = () => ({
    ...selection.read(),
    ...(silence.disabled
      ? { when: text(when), for: text(held), clear: text(clear), hold: old?.hold }
      : { silent: text(silent) }),
    webhook: text(webhook),
    format: (text(webhook) && format.value) || undefined,
    topic: text(topic),
  });

  async function run() {
    if (!old && (await exists(name.value))) throw new Error("There is an alert of this name already.");
    await api.saveAlert(name.value, read());
    onSaved();
  }

  const fields = [
    fieldRow(labelled("Name", name), labelled("Fires when", kind)),
    condition,
    silence,
    fieldRow(...selection.fields),
    fieldRow(labelled("Webhook", webhook), labelled("Webhook's format", format), labelled("MQTT topic", topic)),
  ];
  const trial = trialView(
    fields,
    (query, turn) => api.tryAlert(name.validity.valid ? name.value : "new", read(), query, turn),
    signal,
  );
  const title = old ? "Edit the alert" : "New alert";
  openDialog({ title, fields: [...fields, trial], action: "Save", run, isWide: true }, signal);
}

/** @param {string} name @returns {Promise<boolean>} */
async function exists(name) {
  return api.alert(name).then(Boolean, (error) => (error.status === 404 ? false : Promise.reject(error)));
}

/**
 * @param {HTMLElement[]} fields A change in these outdates the result.
 * @param {(query: api.Query, signal: AbortSignal) => ReturnType<typeof api.tryAlert>} ask
 * @param {AbortSignal} signal @returns {HTMLElement}
 */
function trialView(fields, ask, signal) {
  const nextTurn = turns(signal);
  const period = choice(PERIODS, "30d");
  period.ariaLabel = "Period";
  const [verdict, list] = [h("span", { role: "status" }), h("div", { class: "card" })];
  /** @param {import("../dom.js").Child} words @returns {AbortSignal} */
  const restart = (words) => {
    fill(verdict, words);
    fill(list);
    return nextTurn();
  };
  for (const field of [...fields, period]) field.addEventListener("input", () => restart(null));

  async function tryOut() {
    const turn = restart("Reading history…");
    try {
      const { incidents, total } = await ask({ last: period.value, limit: String(TRIED_MAX) }, turn);
      const part = total > incidents.length ? `. The newest ${incidents.length}:` : ".";
      fill(verdict, total ? `It would have fired ${counted(total, "time")}${part}` : "It would not have fired.");
      fill(list, total > 0 && incidentsTable(incidents, ["device", "since", "length", "value"]));
      // The form must outlast a look at a chart.
      list.querySelectorAll("a").forEach((link) => Object.assign(link, { target: "_blank", rel: "opener" }));
    } catch (error) {
      if (!turn.aborted) fill(verdict, h("span", { class: "problem" }, /** @type {Error} */ (error).message));
    }
  }
  const button = h("button", { type: "button", click: tryOut }, "Try on history");
  return h("div", { class: "trial" }, h("div", { class: "toolbar" }, button, period, verdict), list);
}
