// Starts the console, and swaps screens as the address changes.

import * as api from "./api.js";
import { deviceScreen } from "./device/screen.js";
import { fill, h } from "./dom.js";
import { fleetScreen } from "./fleet/screen.js";
import { ingestRate } from "./ingest-rate.js";
import { loginForm, signOutButton } from "./login.js";
import { rejectsScreen } from "./rejects/screen.js";
import { currentRoute } from "./route.js";
import { turns } from "./tasks.js";
import { themeButton } from "./theme.js";
import { savedToken, switchToken } from "./token.js";
import { emptyState } from "./widgets.js";

/** @typedef {import("./route.js").Screen} Screen */

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** Aborts when the gateway turns out to ask for a token. */
const admitted = new AbortController();
const nextTurn = turns(admitted.signal);
/** @type {{ path: string, screen: Screen } | null} */
let open = null;

/** @param {string} path @param {AbortSignal} signal Aborts when the screen is left. @returns {Screen} */
function screenAt(path, signal) {
  if (path === "/") return fleetScreen(signal);
  if (path === "/rejects") return rejectsScreen(signal);
  try {
    if (/^\/devices\/./.test(path)) return deviceScreen(decodeURIComponent(path.slice("/devices/".length)), signal);
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  const element = emptyState("There is no such page", h("a", { class: "button", href: "#/" }, "Show the fleet"));
  return { title: "No such page", element, show() {} };
}

function navigate() {
  const { path, params } = currentRoute();
  if (open?.path !== path) {
    const screen = screenAt(path, nextTurn());
    document.title = `${screen.title} · Saltline`;
    fill(main, screen.element);
    const section = path === "/rejects" ? "#/rejects" : "#/";
    for (const link of document.querySelectorAll(".top nav a")) {
      link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
    }
    if (open) main.querySelector("h1")?.focus();
    scrollTo(0, 0);
    open = { path, screen };
  }
  open.screen.show(params);
}

addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.focus();
  }
});

const bar = /** @type {HTMLElement} */ (document.querySelector(".top"));
const damage = h(
  "div",
  { class: "banner error damage", role: "alert" },
  "Damage has cost this store points. Devices or their latest values may be missing, and charts of the lost times fail. ",
  "“saltline losses” names them.",
);
const rate = ingestRate(admitted.signal, ({ losses }) => {
  if (!losses) damage.remove();
  else if (!damage.isConnected) bar.after(damage);
});
bar.append(rate, themeButton());
addEventListener("hashchange", navigate, { signal: admitted.signal });
navigate();

api.unauthorized.then(() => {
  if (savedToken()) return switchToken(null);
  admitted.abort();
  document.title = "Sign in · Saltline";
  rate.remove();
  bar.querySelector("nav")?.replaceChildren();
  fill(main, loginForm());
  main.querySelector("input")?.focus();
});
if (savedToken()) {
  bar.append(signOutButton());
  // A failure is the screen's to show.
  const status = await api.status(admitted.signal).catch(() => null);
  if (status?.token_kind === "read") bar.querySelector('a[href="#/rejects"]')?.remove();
}
