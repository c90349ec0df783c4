// A board at a desk: with a choice of range, and for an admin the means to change it.

import * as api from "../api.js";
import { RangePicker } from "../device/range-picker.js";
import { between } from "../device/range.js";
import { fill, h, icon } from "../dom.js";
import { openDialog } from "../forms.js";
import { go } from "../route.js";
import { isAdmin } from "../session.js";
import { repeat } from "../tasks.js";
import { SECOND } from "../time.js";
import { ErrorBanner, emptyState, loadingState } from "../widgets.js";
import { addPanel, editPanel } from "./panel-dialog.js";
import { boardReader, changeBoard, lastOf, rangeOf } from "./saved.js";
import { BoardView } from "./view.js";
import { wallButton } from "./wall-link.js";

/** @param {string} name @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function boardScreen(name, signal) {
  let params = new URLSearchParams();
  /** @type {api.Board | null | undefined} Undefined until it is read. */
  let board;
  const [banner, picker] = [new ErrorBanner(), new RangePicker()];
  const view = new BoardView((span) => go(between(span)), signal);
  const remark = h("div", { class: "banner warning", role: "status" });
  const placeholder = h("div", { class: "card" }, loadingState());
  const keepRange = h("button", { class: "quiet", click: () => saveRange().catch(banner.show) }, "Save this range");
  const toolbar = h("div", { class: "toolbar", hidden: true }, picker.element, keepRange);
  const actions = h(
    "div",
    { class: "actions", hidden: true },
    wallButton(name, signal),
    isAdmin() && h("button", { click: askToDelete }, "Delete"),
    isAdmin() &&
      h("button", { class: "primary", click: () => addPanel(name, read, signal) }, icon("plus"), "Add panel"),
  );
  const read = boardReader(name, signal, (changed) => {
    board = changed;
    draw();
  });
  const update = () => read().then(() => banner.clear());
  repeat(5 * SECOND, signal, update, (error) => (board === null ? banner.clear() : banner.show(error)));

  function draw() {
    if (board === undefined) return;
    const shown = board ?? { name, panels: [] };
    const range = rangeOf(shown, params);
    actions.hidden = !board;
    toolbar.hidden = !shown.panels.some(({ kind }) => kind === "chart");
    keepRange.hidden = !isAdmin() || [undefined, shown.last ?? "1h"].includes(lastOf(range));
    placeholder.hidden = shown.panels.length > 0;
    const back = h("a", { class: "button", href: "#/boards" }, "Show the boards");
    fill(placeholder, board ? emptyState("This board has no panels") : emptyState("There is no such board", back));
    fill(remark, range.problem || null);
    picker.show(range);
    /** @param {number} index */
    const edit = (index) => h("button", { class: "quiet", click: () => editPanel(shown, index, read, signal) }, "Edit");
    view.show(shown.panels, range, (index) => isAdmin() && edit(index));
  }

  function saveRange() {
    return changeBoard(name, (saved) => (saved.last = lastOf(rangeOf(saved, params)))).then(read);
  }

  function askToDelete() {
    const fields = [
      h("p", {}, "Wall screens that show ", h("bdi", {}, name), " will say that it is gone. No point is deleted."),
    ];
    const run = () => api.deleteBoard(name).then(() => (location.hash = "#/boards"));
    openDialog({ title: "Delete this board?", fields, action: "Delete", run }, signal);
  }

  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, h("bdi", {}, name)), view.summary, actions);
  return {
    title: name,
    element: h("div", { class: "screen" }, heading, toolbar, banner.element, remark, placeholder, view.element),
    show(newParams) {
      params = newParams;
      draw();
    },
  };
}
