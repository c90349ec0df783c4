// The list of boards.

import * as api from "../api.js";
import { h, icon, refill } from "../dom.js";
import { counted } from "../format.js";
import { isAdmin } from "../session.js";
import { repeat } from "../tasks.js";
import { SECOND } from "../time.js";
import { ErrorBanner, emptyState, loadingState } from "../widgets.js";
import { addToBoard } from "./panel-dialog.js";
import { boardLink } from "./saved.js";

/** @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function boardsScreen(signal) {
  const banner = new ErrorBanner();
  const count = h("span", { class: "muted" });
  const content = h("div", {}, h("div", { class: "card" }, loadingState()));

  async function update() {
    const { boards } = await api.boards(signal);
    const advice = h("p", {}, "A board holds a few charts and tiles of latest values, for your desk or a wall screen.");
    const cards = h("div", { class: "board-list" }, ...boards.map(card));
    refill(content, boards.length ? cards : h("div", { class: "card" }, emptyState("No boards yet", advice)));
    refill(count, boards.length > 0 && counted(boards.length, "board"));
    banner.clear();
  }
  repeat(5 * SECOND, signal, update, banner.show);

  const create = () => addToBoard("New board, and its first panel", { panel: {}, names: [] }, signal);
  const actions = h(
    "div",
    { class: "actions" },
    h("a", { class: "button", href: "#/compare" }, "Compare devices"),
    isAdmin() && h("button", { class: "primary", click: create }, icon("plus"), "New board"),
  );
  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, "Boards"), count, actions);
  return { title: "Boards", element: h("div", { class: "screen" }, heading, banner.element, content), show() {} };
}

/** @param {api.Board} board @returns {HTMLElement} */
function card({ name, panels }) {
  const titles = panels.map(({ title, metric }) => title ?? metric).join(", ");
  return h(
    "a",
    { class: "card", href: boardLink(name) },
    h("h2", {}, h("bdi", {}, name)),
    h("bdi", { class: "muted" }, titles || "No panels"),
  );
}
