// Adding a panel to a board, and changing or removing one.

import { h } from "../dom.js";
import { choice, fieldRow, labelled, openDialog, selectionFields, textInput } from "../forms.js";
import { DEFAULT_SILENT } from "./members.js";
import { boardLink, changeBoard } from "./saved.js";

/** @typedef {import("../api.js").Panel} Panel */

/** @param {Partial<Panel>} panel @returns {HTMLInputElement} */
export function silentInput({ silent }) {
  return textInput(silent, {
    placeholder: DEFAULT_SILENT,
    pattern: "[1-9]\\d{0,4}[smhd]",
    title: "Such as 90s, 15m, 6h or 7d",
  });
}

/** @param {Partial<Panel>} panel @returns {{ fields: HTMLElement[], read: () => Panel }} */
function panelFields(panel) {
  const kind = choice({ chart: "A chart", tiles: "Tiles of latest values" }, panel.kind);
  const metric = textInput(panel.metric, { required: true, placeholder: "temp" });
  const selection = selectionFields(panel);
  const [title, unit] = [textInput(panel.title), textInput(panel.unit)];
  const threshold = textInput(panel.threshold, { type: "number", step: "any" });
  const silent = silentInput(panel);
  const fit = () => (threshold.disabled = kind.value !== "chart");
  kind.addEventListener("change", fit);
  fit();
  return {
    fields: [
      fieldRow(labelled("Show", kind), labelled("Metric", metric), labelled("Title", title)),
      fieldRow(...selection.fields),
      fieldRow(labelled("Unit", unit), labelled("Threshold", threshold), labelled("Silent after", silent)),
    ],
    read: () => ({
      kind: /** @type {Panel["kind"]} */ (kind.value),
      metric: metric.value.trim(),
      ...selection.read(),
      title: title.value.trim(),
      unit: unit.value.trim(),
      threshold: threshold.disabled || !threshold.value ? undefined : threshold.valueAsNumber,
      silent: silent.value.trim() || undefined,
    }),
  };
}

/** @param {string} name @param {() => unknown} onSaved @param {AbortSignal} signal */
export function addPanel(name, onSaved, signal) {
  const { fields, read } = panelFields({});
  const run = () => changeBoard(name, ({ panels }) => panels.push(read())).then(onSaved);
  openDialog({ title: "Add a panel", fields, action: "Add", run, isWide: true }, signal);
}

/**
 * Asks for a board too, which may be new, and then opens it.
 * @param {string} title @param {{ panel: Partial<Panel>, last?: string, names: string[] }} start @param {AbortSignal} signal
 */
export function addToBoard(title, { panel, last, names }, signal) {
  const { fields, read } = panelFields(panel);
  const known = h("datalist", { id: "board-names" }, ...names.map((value) => h("option", { value })));
  const input = textInput("", { required: true, list: known.id, pattern: "\\s*(?!\\.\\.?\\s*$)\\S.*" });
  const run = async () => {
    const name = input.value.trim();
    await changeBoard(name, ({ panels }) => panels.push(read()), { name, last, panels: [] });
    location.hash = boardLink(name);
  };
  openDialog(
    { title, fields: [labelled("Board", input), known, ...fields], action: "Save", run, isWide: true },
    signal,
  );
}

/** @param {import("../api.js").Board} board @param {number} index @param {() => unknown} onSaved @param {AbortSignal} signal */
export function editPanel(board, index, onSaved, signal) {
  const [name, panel] = [board.name, board.panels[index]];
  const { fields, read } = panelFields(panel);
  /** @param {Panel[]} replacement */
  const replace = (...replacement) =>
    changeBoard(name, ({ panels }) => {
      if (JSON.stringify(panels[index]) !== JSON.stringify(panel)) {
        throw new Error("Someone has changed this board meanwhile. Cancel, and edit the panel again.");
      }
      panels.splice(index, 1, ...replacement);
    }).then(onSaved);
  const [run, other] = [() => replace(read()), { action: "Remove", run: () => replace() }];
  openDialog({ title: "Edit the panel", fields, action: "Save", run, other, isWide: true }, signal);
}
