// One metric across devices, straight from the address: #/compare?metric=temp&tag=kind:freezer&threshold=-15

import * as api from "../api.js";
import { RangePicker } from "../device/range-picker.js";
import { TimeRange, between, lengthOf } from "../device/range.js";
import { fill, h } from "../dom.js";
import { fieldRow, labelled, selectionFields, textInput } from "../forms.js";
import { go, linkWith } from "../route.js";
import { isAdmin } from "../session.js";
import { turns } from "../tasks.js";
import { ErrorBanner, copyButton, emptyState } from "../widgets.js";
import { addToBoard, silentInput } from "./panel-dialog.js";
import { lastOf } from "./saved.js";
import { BoardView } from "./view.js";

const SAMPLED_DEVICES = 50;
const OFFERED_METRICS = 40;

/** @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function compareScreen(signal) {
  let params = new URLSearchParams();
  const nextTurn = turns(signal);
  const [banner, picker] = [new ErrorBanner(), new RangePicker()];
  const view = new BoardView((span) => go(between(span)), signal);
  const remark = h("div", { class: "banner warning", role: "status" });
  const controls = h("div");
  const suggestions = h("datalist", { id: "metric-suggestions" });
  const start = h("div", { class: "card" });
  const toolbar = h("div", { class: "toolbar" }, picker.element);
  const save = h("button", { class: "primary", click: () => askToSave().catch(banner.show) }, "Add to a board");

  async function askToSave() {
    const names = (await api.boards(signal)).boards.map(({ name }) => name);
    addToBoard("Add to a board", { panel: panelOf(params), last: lastOf(new TimeRange(params)), names }, signal);
  }

  /** @param {api.Panel} panel @param {AbortSignal} turn */
  async function suggestMetrics({ tag = [], prefix = "", device = [] }, turn) {
    const { devices } = await api.fleet({ tag, prefix, device, limit: String(SAMPLED_DEVICES) }, turn);
    const plottable = devices.flatMap(({ metrics }) =>
      Object.keys(metrics).filter((name) => typeof metrics[name].value !== "string"),
    );
    const names = [...new Set(plottable)].sort().slice(0, OFFERED_METRICS);
    const links = names.map((metric) => h("a", { class: "button", href: linkWith({ metric }) }, h("bdi", {}, metric)));
    fill(suggestions, ...names.map((value) => h("option", { value })));
    fill(
      start,
      emptyState(
        names.length ? "Choose a metric" : "No selected device has a number",
        h("div", { class: "toolbar" }, ...links),
      ),
    );
  }

  const actions = h(
    "div",
    { class: "actions" },
    copyButton("link", "Copy link", () => location.href),
    save,
  );
  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, "Compare"), view.summary, actions);
  const parts = [controls, suggestions, toolbar, banner.element, remark, start, view.element];
  return {
    title: "Compare",
    element: h("div", { class: "screen compare-screen" }, heading, ...parts),
    show(newParams) {
      params = newParams;
      const [panel, range, turn] = [panelOf(params), new TimeRange(params), nextTurn()];
      const focused = [...controls.querySelectorAll("input, button")].findIndex((one) => one.matches(":focus"));
      fill(controls, form(panel, suggestions.id));
      /** @type {HTMLElement | undefined} */ (controls.querySelectorAll("input, button")[focused])?.focus();
      start.hidden = Boolean(panel.metric);
      toolbar.hidden = !panel.metric;
      save.hidden = !panel.metric || !isAdmin();
      banner.clear();
      fill(remark, range.problem || null);
      picker.show(range);
      view.show(panel.metric ? [panel] : [], range);
      // A chart shows its own errors.
      suggestMetrics(panel, turn).catch((error) => turn.aborted || panel.metric || banner.show(error));
    },
  };
}

/** @param {URLSearchParams} params @returns {api.Panel} */
function panelOf(params) {
  const silent = params.get("silent") ?? "";
  const threshold = Number(params.get("threshold") || NaN);
  return {
    kind: "chart",
    metric: params.get("metric") ?? "",
    tag: params.getAll("tag"),
    prefix: params.get("prefix") ?? undefined,
    device: params.getAll("device"),
    threshold: Number.isFinite(threshold) ? threshold : undefined,
    silent: lengthOf(silent) ? silent : undefined,
  };
}

/** @param {api.Panel} panel @param {string} list The id of the suggested metrics. @returns {HTMLElement} */
function form(panel, list) {
  const metric = textInput(panel.metric, { list, placeholder: "temp" });
  const threshold = textInput(panel.threshold, { type: "number", step: "any", placeholder: "None" });
  const [selection, silent] = [selectionFields(panel), silentInput(panel)];
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    const { tag = [], prefix = "", device = [] } = selection.read();
    go({ metric: metric.value.trim(), tag, prefix, device, threshold: threshold.value, silent: silent.value });
  };
  const fields = [
    labelled("Metric", metric),
    ...selection.fields,
    labelled("Threshold", threshold),
    labelled("Silent after", silent),
  ];
  return h("form", { class: "form", submit }, fieldRow(...fields, h("button", {}, "Show chart")));
}
