// The alerts, and below them their incidents.

import * as api from "../api.js";
import { h, icon, refill } from "../dom.js";
import { choice, labelled, openDialog } from "../forms.js";
import { linkWith } from "../route.js";
import { isAdmin } from "../session.js";
import { repeat, turns } from "../tasks.js";
import { SECOND } from "../time.js";
import { ErrorBanner, Pager, emptyState, filterChip, loadingState } from "../widgets.js";
import { editAlert } from "./editor.js";
import { incidentsTable } from "./incidents.js";
import { alertsTable } from "./table.js";

const INCIDENTS_PER_PAGE = 50;
const MUTES = { "1h": "An hour", "8h": "Eight hours", "24h": "A day", "7d": "A week" };
const STATES = [null, "firing", "resolved"];

/** @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function alertsScreen(signal) {
  /** @type {Record<string, string | null>} */
  let filters = {};
  const nextTurn = turns(signal);
  const [banner, actionBanner] = [new ErrorBanner(), new ErrorBanner()];
  const pager = new Pager(INCIDENTS_PER_PAGE, ["Newer", "Older"], watch);
  const [alertList, incidentList] = [0, 1].map(() => h("div", { class: "card" }, loadingState()));
  const states = ["All", "Firing", "Resolved"].map((label) => h("a", {}, label));
  const chosen = h("div", { class: "chosen-tags" });

  function watch() {
    const turn = nextTurn();
    repeat(2 * SECOND, turn, () => draw(turn), fail);
  }

  /** @param {Error} error */
  function fail(error) {
    banner.show(error);
    element.classList.add("outdated");
  }

  /** @param {AbortSignal} turn */
  async function draw(turn) {
    const [{ alerts }, { incidents, next }] = await Promise.all([
      api.alerts(turn),
      api.incidents({ ...filters, ...pager.query }, turn),
    ]);
    if (pager.leaveIfEmpty(incidents)) return;
    const advice = h(
      "p",
      {},
      "An alert fires when a condition such as temp>-15 has held for a time, or a device falls silent.",
    );
    refill(alertList, alerts.length ? alertsTable(alerts, alertActions) : emptyState("No alerts yet", advice));
    const table = incidentsTable(incidents, ["device", "state", "alert", "since", "length", "value"], acknowledgement);
    const isFiltered = Object.values(filters).some(Boolean);
    refill(incidentList, incidents.length ? table : emptyState(isFiltered ? "No incident matches" : "No incidents"));
    pager.show(next);
    banner.clear();
    element.classList.remove("outdated");
  }

  /** @param {string} label @param {() => unknown} act @returns {HTMLElement} */
  function button(label, act) {
    const click = async () => {
      actionBanner.clear();
      await Promise.resolve(act()).catch(actionBanner.show);
    };
    // The title tells buttons apart when a row is redrawn, so that none keeps another's listener.
    return h("button", { class: "quiet", title: label, click }, label);
  }

  /** @param {api.Alert} alert @returns {import("../dom.js").Child[]} */
  function alertActions({ name, muted_until, configured }) {
    if (!isAdmin()) return [];
    const mute = muted_until
      ? button("Unmute", () => api.unmute(name).then(watch))
      : button("Mute", () => askToMute(name));
    if (configured) return [h("span", { class: "muted" }, "set in the configuration"), mute];
    const edit = async () => editAlert(await api.alert(name), watch, signal);
    return [mute, button("Edit", edit), button("Delete", () => askToDelete(name))];
  }

  /** @param {api.Incident} incident @returns {import("../dom.js").Child} */
  function acknowledgement({ id, state, acknowledged }) {
    if (acknowledged) return h("span", { class: "muted" }, "acknowledged");
    return isAdmin() && state === "firing" && button("Acknowledge", () => api.acknowledge(id).then(watch));
  }

  /** @param {string} name */
  function askToMute(name) {
    const length = choice(MUTES, "1h");
    const about = h("p", {}, h("bdi", {}, name), " then sends no notices. Its incidents are still listed.");
    const run = () => api.mute(name, length.value).then(watch);
    openDialog({ title: "Mute this alert", fields: [about, labelled("For", length)], action: "Mute", run }, signal);
  }

  /** @param {string} name */
  function askToDelete(name) {
    const fields = [h("p", {}, h("bdi", {}, name), " will no longer fire.")];
    const run = () => api.deleteAlert(name).then(watch);
    openDialog({ title: "Delete this alert?", fields, action: "Delete", run }, signal);
  }

  const create = h(
    "button",
    { class: "primary", click: () => editAlert(null, watch, signal) },
    icon("plus"),
    "New alert",
  );
  const element = h(
    "div",
    { class: "screen alerts-screen" },
    h(
      "div",
      { class: "heading" },
      h("h1", { tabindex: -1 }, "Alerts"),
      isAdmin() && h("div", { class: "actions" }, create),
    ),
    banner.element,
    actionBanner.element,
    alertList,
    h(
      "div",
      { class: "toolbar" },
      h("h2", {}, "Incidents"),
      chosen,
      h("nav", { class: "segments", "aria-label": "State" }, ...states),
    ),
    incidentList,
    pager.element,
  );
  return {
    title: "Alerts",
    element,
    show(params) {
      filters = { state: params.get("state"), alert: params.get("alert"), device: params.get("device") };
      STATES.forEach((state, index) => {
        states[index].href = linkWith({ state });
        states[index].ariaCurrent = filters.state === state ? "true" : null;
      });
      const chips = ["alert", "device"].map(
        (name) => filters[name] && filterChip(filters[name], linkWith({ [name]: null })),
      );
      refill(chosen, ...chips);
      pager.restore();
      watch();
    },
  };
}
