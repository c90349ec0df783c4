// The card around a chart or tiles, which says when they are out of date.

import { h, refill } from "../dom.js";
import { selectionText } from "../forms.js";
import { SECOND } from "../time.js";
import { emptyState, loadingState } from "../widgets.js";
import { CompareChart } from "./chart.js";
import { loadMembers } from "./members.js";
import { Updates } from "./updates.js";

/** @typedef {import("../api.js").Panel} Panel */

export class PanelCard {
  /** @type {import("./members.js").Members | null} Null until they are read. */
  members = null;
  updates = new Updates(15 * SECOND);
  #problem = h("p", { class: "banner error", role: "alert" });
  #placeholder = h("div", {}, loadingState());

  /** @param {Panel} panel @param {CompareChart | import("./tiles.js").Tiles} body @param {import("../dom.js").Child} action */
  constructor(panel, body, action) {
    this.panel = panel;
    this.body = body;
    body.element.hidden = true;
    const { title, metric, kind } = panel;
    const about = `${title ? `${metric} of` : "of"} ${selectionText(panel)}`;
    this.element = h(
      "section",
      { class: `card panel ${kind}-panel`, "aria-label": title ?? metric },
      h("header", {}, h("h2", {}, h("bdi", {}, title ?? metric)), h("bdi", { class: "muted" }, about), action),
      this.#problem,
      this.#placeholder,
      body.element,
    );
  }

  /** @param {import("../api.js").Incident[]} firing @param {AbortSignal} signal */
  async update(firing, signal) {
    const members = await loadMembers(this.panel, firing, signal);
    signal.throwIfAborted();
    this.members = members;
    this.updates.succeed();
    this.body.element.hidden = !members.all.length;
    this.#placeholder.hidden = !this.body.element.hidden;
    if (members.all.length) this.body.show(members);
    else refill(this.#placeholder, emptyState("No selected device has this metric"));
  }

  /** @returns {boolean} Whether it is out of date. */
  check() {
    const lines = this.body instanceof CompareChart && this.members?.all.length ? this.body.updates.problem : "";
    const problem = this.updates.problem || lines;
    refill(this.#problem, problem || null);
    if (problem && !this.members) this.#placeholder.hidden = true;
    this.element.classList.toggle("outdated", Boolean(problem));
    return Boolean(problem);
  }
}
