// A page of devices.

import { h } from "../dom.js";
import { deviceLink, tagFilter } from "../route.js";
import { MINUTE, millis, now } from "../time.js";
import { ageView, tagLink, valueView } from "../widgets.js";

/** @typedef {import("../api.js").Device} Device */

const VALUES_MAX = 6;
const TAGS_MAX = 4;
const FRESH = 5 * MINUTE;

/** @param {Device[]} devices @param {(tag: string) => string} linkTo @returns {HTMLElement} */
export function fleetTable(devices, linkTo) {
  const headings = ["Device", "Last seen", "Tags", "Latest values"].map((title) => h("th", { scope: "col" }, title));
  return h(
    "table",
    { class: "devices" },
    h("thead", {}, h("tr", {}, ...headings)),
    h("tbody", {}, ...devices.map((device) => row(device, linkTo))),
  );
}

/** @param {Device} device @param {(tag: string) => string} linkTo @returns {HTMLElement} */
function row({ id, last_seen, tags, metrics }, linkTo) {
  const isFresh = last_seen && now() - millis(last_seen) < FRESH;
  const links = firstOf(tags, TAGS_MAX, (name, value) => tagLink(name, value, linkTo(tagFilter(name, value))));
  const values = firstOf(metrics, VALUES_MAX, (name, { value }) =>
    h("span", {}, h("bdi", { class: "muted" }, name), " ", valueView(value)),
  );
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, h("a", { href: deviceLink(id) }, h("bdi", {}, id))),
    h(
      "td",
      { class: "seen" },
      h("i", { class: isFresh ? "dot fresh" : "dot" }),
      last_seen ? ageView(last_seen) : "Never seen",
    ),
    h("td", {}, h("div", { class: "tags" }, ...links)),
    h("td", {}, h("div", { class: "values" }, ...values)),
  );
}

/**
 * @template Item
 * @param {Record<string, Item>} items @param {number} most
 * @param {(name: string, item: Item) => HTMLElement} view @returns {HTMLElement[]}
 */
function firstOf(items, most, view) {
  const entries = Object.entries(items);
  const views = entries.slice(0, most).map(([name, item]) => view(name, item));
  return entries.length > most ? [...views, h("span", { class: "more" }, `+${entries.length - most} more`)] : views;
}

/** The up and down arrows step from device to device. @param {Event} event */
export function stepThroughRows(event) {
  const { key, target } = /** @type {KeyboardEvent & { target: Element }} */ (event);
  const current = target.closest("tr");
  const link = (
    key === "ArrowDown" ? current?.nextElementSibling : key === "ArrowUp" ? current?.previousElementSibling : null
  )?.querySelector("a");
  if (!link) return;
  event.preventDefault();
  link.focus();
}
