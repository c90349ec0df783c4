// The fleet, a page at a time. The gateway searches and filters, so its size makes no difference here.

import * as api from "../api.js";
import { fill, h, refill } from "../dom.js";
import { repeat, turns } from "../tasks.js";
import { SECOND } from "../time.js";
import { ErrorBanner, Pager, emptyState, loadingState } from "../widgets.js";
import { DeviceCount } from "./count.js";
import { Filters } from "./filters.js";
import { selectionOf } from "./selection.js";
import { fleetTable, stepThroughRows } from "./table.js";
import { welcome } from "./welcome.js";

const DEVICES_PER_PAGE = 50;

/** @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function fleetScreen(signal) {
  let params = new URLSearchParams();
  const nextTurn = turns(signal);
  const [banner, filters, counter] = [new ErrorBanner(), new Filters(), new DeviceCount()];
  const pager = new Pager(DEVICES_PER_PAGE, ["Previous", "Next"], watch);
  const count = h("span", { class: "muted" });
  const firstSteps = h("div", { class: "card", hidden: true });
  const content = h("div", { class: "card", keydown: stepThroughRows }, loadingState());

  function watch() {
    const turn = nextTurn();
    content.ariaBusy = "true";
    fill(count);
    repeat(2 * SECOND, turn, () => draw(turn), banner.show);
  }

  /** @param {AbortSignal} turn */
  async function draw(turn) {
    const { query, searchedTag } = await selectionOf(params, turn);
    const { limit, cursor } = pager.query;
    const page = await api.fleet({ ...query, limit, cursor }, turn);
    const { devices, next } = page;
    if (pager.leaveIfEmpty(devices)) return;
    const isNew = !devices.length && !Object.values(query).flat().some(Boolean);
    if (isNew && firstSteps.hidden) fill(firstSteps, welcome(await api.status(turn)));
    firstSteps.hidden = !isNew;
    filters.element.hidden = content.hidden = isNew;
    refill(content, devices.length ? fleetTable(devices, (tag) => filters.linkTo(tag)) : !isNew && noMatch());
    filters.suggest(devices);
    pager.show(next);
    content.ariaBusy = null;
    const size = devices.length ? await counter.describe({ ...query, cursor }, page, turn) : "";
    refill(count, size && searchedTag ? `${size} with the tag ${searchedTag}` : size);
    banner.clear();
  }

  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, "Fleet"), count);
  return {
    title: "Fleet",
    element: h(
      "div",
      { class: "screen" },
      heading,
      filters.element,
      banner.element,
      firstSteps,
      content,
      pager.element,
    ),
    show(newParams) {
      params = newParams;
      filters.show(params);
      pager.restore();
      watch();
    },
  };
}

/** @returns {HTMLElement} */
function noMatch() {
  return emptyState("No device matches", h("a", { class: "button", href: "#/" }, "Clear the filters"));
}
