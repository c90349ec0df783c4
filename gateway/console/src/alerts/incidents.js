// A table of incidents.

import { h } from "../dom.js";
import { between } from "../device/range.js";
import { deviceLink, queryString } from "../route.js";
import { HOUR, MINUTE, SECOND, duration, millis, now, roughTime } from "../time.js";
import { valueView } from "../widgets.js";

/** @typedef {import("../api.js").Incident} Incident */
/** @typedef {"alert" | "device" | "state" | "since" | "length" | "value"} Column */

const ENDINGS = new Map([
  ["lapsed", "The device fell silent while the condition held"],
  ["removed", "The alert, or the device's tag or points, were deleted"],
]);

/** @param {Incident} incident @returns {import("../device/range.js").Span} One that is firing has no end. */
export function spanOf({ since, until }) {
  return { from: millis(since), to: until ? millis(until) : Infinity };
}

/** A silence concerns every metric. @param {Incident} incident @param {string} metric @returns {boolean} */
export function concerns(incident, metric) {
  return (incident.metric ?? metric) === metric;
}

/** @type {Record<Column, [heading: string, cell: (incident: Incident) => import("../dom.js").Child[]]>} */
const COLUMNS = {
  device: ["Device", (incident) => [h("a", { href: chartLink(incident) }, h("bdi", {}, incident.device))]],
  alert: ["Alert", ({ alert }) => [h("bdi", {}, alert)]],
  state: ["State", (incident) => [stateView(incident)]],
  since: ["Since", ({ since }) => [h("time", { datetime: since }, roughTime(since))]],
  length: ["For", (incident) => [lengthText(incident)]],
  value: ["Value", ({ value }) => [value !== null && valueView(value)]],
};

/**
 * @param {Incident[]} incidents @param {Column[]} columns
 * @param {((incident: Incident) => import("../dom.js").Child) | null} last What ends each row.
 * @returns {HTMLElement}
 */
export function incidentsTable(incidents, columns, last = null) {
  const headings = columns.map((column) => h("th", { scope: "col" }, COLUMNS[column][0]));
  /** @param {Incident} incident */
  const row = (incident) =>
    h(
      "tr",
      // With its id, a row is never redrawn into another incident's while it keeps its button.
      { "data-id": incident.id },
      ...columns.map((column) => h("td", { class: column }, ...COLUMNS[column][1](incident))),
      last && h("td", { class: "row-actions" }, last(incident)),
    );
  return h(
    "table",
    { class: "listing incidents" },
    h("thead", {}, h("tr", {}, ...headings, last && h("td"))),
    h("tbody", {}, ...incidents.map(row)),
  );
}

/** One that has ended without a good reading must not pass for cured. @param {Incident} incident @returns {HTMLElement} */
function stateView({ state, ended }) {
  const word = ended && ended !== "cleared" ? ended : state;
  return h("span", { class: word, title: ENDINGS.get(word) ?? null }, h("i", { class: `dot ${word}` }), word);
}

/** @param {Incident} incident @returns {string} */
function lengthText(incident) {
  const { from, to } = spanOf(incident);
  return duration(Math.max(Math.min(to, now()) - from, incident.until ? 0 : SECOND));
}

/** The device's charts, from a while before the incident. @param {Incident} incident @returns {string} */
function chartLink(incident) {
  const { from, to } = spanOf(incident);
  const length = Math.min(to, now()) - from;
  const margin = Math.max(length / 2, 10 * MINUTE);
  const last = `${Math.ceil((length + margin) / HOUR)}h`;
  const range = incident.until ? between({ from: from - margin, to: to + margin }) : { last };
  return deviceLink(incident.device) + queryString(range);
}
