// Light and dark: the system's choice, unless the button overrides it.

import { h, icon } from "./dom.js";

const KEY = "saltline-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
/** @type {Map<string, string>} */
const colours = new Map();

/** Fires `change` when canvases need repainting. */
export const theme = new EventTarget();

/** A colour of the style sheet, for a canvas. @param {string} name @returns {string} */
export function colour(name) {
  if (!colours.has(name)) {
    const probe = document.body.appendChild(h("span"));
    probe.style.color = `var(--${name})`;
    colours.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return colours.get(name) ?? "";
}

function apply() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
  colours.clear();
  theme.dispatchEvent(new Event("change"));
}

function toggle() {
  const system = systemIsDark.matches ? "dark" : "light";
  const chosen = (localStorage.getItem(KEY) ?? system) === "dark" ? "light" : "dark";
  if (chosen === system) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, chosen);
  apply();
}

/** @returns {HTMLElement} */
export function themeButton() {
  systemIsDark.addEventListener("change", apply);
  apply();
  const label = "Switch between light and dark";
  return h("button", { class: "quiet square", "aria-label": label, title: label, click: toggle }, icon("theme"));
}
