// Which screen is at which address.

import { alertsScreen } from "./alerts/screen.js";
import { compareScreen } from "./boards/compare.js";
import { boardsScreen } from "./boards/list.js";
import { boardScreen } from "./boards/screen.js";
import { wallScreen } from "./boards/wall.js";
import { deviceScreen } from "./device/screen.js";
import { h } from "./dom.js";
import { fleetScreen } from "./fleet/screen.js";
import { rejectsScreen } from "./rejects/screen.js";
import { isAdmin } from "./session.js";
import { emptyState } from "./widgets.js";

/** @typedef {import("./route.js").Screen} Screen */
/**
 * An entry of the top bar, if it has a label. What follows `items` in an address names one of its items. A signal aborts when the screen is left.
 * @typedef {{ label: string, path: string, open: (signal: AbortSignal) => Screen, needsAdmin?: boolean,
 *   items?: string, openItem?: (name: string, signal: AbortSignal) => Screen }} Section
 */

/** @type {Section[]} */
const SECTIONS = [
  { label: "Fleet", path: "/", open: fleetScreen, items: "/devices/", openItem: deviceScreen },
  { label: "Compare", path: "/compare", open: compareScreen },
  { label: "Boards", path: "/boards", open: boardsScreen, items: "/boards/", openItem: boardScreen },
  { label: "", path: "/wall", open: boardsScreen, items: "/wall/", openItem: wallScreen },
  { label: "Alerts", path: "/alerts", open: alertsScreen },
  { label: "Rejects", path: "/rejects", open: rejectsScreen, needsAdmin: true },
];

/** @returns {Section[]} Those that this token may open. */
export const openSections = () => SECTIONS.filter(({ needsAdmin }) => !needsAdmin || isAdmin());

/** @param {string} address @returns {Section | undefined} */
export function sectionAt(address) {
  return SECTIONS.find(({ path, items }) => address === path || (items && address.startsWith(items)));
}

/** @param {string} address @param {AbortSignal} signal @returns {Screen} */
export function screenAt(address, signal) {
  const section = sectionAt(address);
  if (section && !openSections().includes(section)) {
    return notice("This page needs an admin token", "Yours only reads. Sign out, and sign in with an admin token.");
  }
  if (section?.path === address) return section.open(signal);
  const name = section?.items && decoded(address.slice(section.items.length));
  return name && section.openItem ? section.openItem(name, signal) : notice("There is no such page", null);
}

/** @param {string} text @returns {string | null} */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return null;
  }
}

/** @param {string} title @param {string | null} advice @returns {Screen} */
function notice(title, advice) {
  const element = emptyState(
    title,
    advice && h("p", {}, advice),
    h("a", { class: "button", href: "#/" }, "Show the fleet"),
  );
  return { title, element, show() {} };
}
