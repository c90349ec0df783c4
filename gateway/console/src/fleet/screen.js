// The fleet, a page at a time. The gateway searches and filters, so its size makes no difference here.

import * as api from "../api.js";
import { h, refill } from "../dom.js";
import { counted } from "../format.js";
import { repeat, turns } from "../tasks.js";
import { SECOND } from "../time.js";
import { ErrorBanner, Pager, emptyState, loadingState } from "../widgets.js";
import { Filters } from "./filters.js";
import { fleetTable, stepThroughRows } from "./table.js";
import { welcome } from "./welcome.js";

const DEVICES_PER_PAGE = 50;

/** @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function fleetScreen(signal) {
  /** @type {api.Query} */
  let selection = {};
  const nextTurn = turns(signal);
  const [banner, filters] = [new ErrorBanner(), new Filters()];
  const pager = new Pager(DEVICES_PER_PAGE, ["Previous", "Next"], watch);
  const count = h("span", { class: "muted" });
  const content = h("div", { class: "card", keydown: stepThroughRows }, loadingState());

  function watch() {
    const turn = nextTurn();
    content.ariaBusy = "true";
    repeat(2 * SECOND, turn, () => draw(turn), banner.show);
  }

  /** @param {AbortSignal} turn */
  async function draw(turn) {
    const { limit, cursor } = pager.query;
    const { devices, next } = await api.fleet({ ...selection, limit, cursor }, turn);
    const isNew = !devices.length && !cursor && !Object.values(selection).flat().some(Boolean);
    if (devices.length)
      refill(
        content,
        fleetTable(devices, (tag) => filters.linkTo(tag)),
      );
    else if (isNew) refill(content, welcome(await api.status(turn)));
    else refill(content, emptyState("No device matches", h("a", { class: "button", href: "#/" }, "Clear the filters")));
    const first = pager.skipped + 1;
    const span = `${first.toLocaleString("en")} to ${(pager.skipped + devices.length).toLocaleString("en")}`;
    refill(count, devices.length > 0 && (next || cursor ? `Devices ${span}` : counted(devices.length, "device")));
    filters.element.hidden = isNew;
    filters.suggest(devices);
    pager.show(next);
    banner.clear();
    content.ariaBusy = null;
  }

  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, "Fleet"), count);
  return {
    title: "Fleet",
    element: h("div", { class: "screen" }, heading, filters.element, banner.element, content, pager.element),
    show(params) {
      selection = { search: params.get("search"), tag: params.getAll("tag"), silent: params.get("silent") };
      filters.show(params);
      pager.reset();
      watch();
    },
  };
}
