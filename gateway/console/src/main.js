// Starts the console, and swaps screens as the address changes.

import { showFiring } from "./alerts/badge.js";
import { fill, h } from "./dom.js";
import { unauthorized } from "./http.js";
import { IngestRate } from "./ingest-rate.js";
import { loginForm, signOutButton } from "./login.js";
import { currentRoute } from "./route.js";
import { openSections, screenAt, sectionAt } from "./screens.js";
import { watchStatus } from "./session.js";
import { turns } from "./tasks.js";
import { themeButton } from "./theme.js";
import { savedToken, switchToken, wallToken } from "./token.js";
import { Warnings } from "./warnings.js";

const [bar, nav, main] = [".top", ".top nav", "main"].map(
  (part) => /** @type {HTMLElement} */ (document.querySelector(part)),
);
/** Aborts when the gateway turns out to ask for a token. */
const admitted = new AbortController();
const wasSignedIn = Boolean(savedToken());
const nextTurn = turns(admitted.signal);
const [rate, warnings] = [new IngestRate(), new Warnings(admitted.signal)];
/** @type {{ path: string, screen: import("./route.js").Screen } | null} */
let open = null;

function navigate() {
  const { path, params } = currentRoute();
  if (open?.path !== path) {
    const screen = screenAt(path, nextTurn());
    document.title = `${screen.title} · Saltline`;
    fill(main, screen.element);
    const section = `#${sectionAt(path)?.path}`;
    for (const link of nav.querySelectorAll("a")) {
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

// A page that Back takes from the browser's cache may be from before a sign-out, and is out of date in any case.
addEventListener("pagehide", ({ persisted }) => persisted && fill(main));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

bar.append(rate.element, themeButton());
if (wasSignedIn) bar.append(signOutButton());
bar.after(warnings.element);

function start() {
  addEventListener("hashchange", navigate, { signal: admitted.signal });
  navigate();
}

// Nobody signs in at a wall screen. It says itself what is wrong with its token, and goes on asking.
if (wallToken) start();

watchStatus((status) => {
  rate.show(status);
  if (!status) return;
  warnings.showLosses(status.losses);
  if (open) return;
  fill(nav, ...openSections().map(({ label, path }) => Boolean(label) && h("a", { href: `#${path}` }, label)));
  showFiring(/** @type {HTMLElement} */ (nav.querySelector('[href="#/alerts"]')), admitted.signal);
  start();
}, admitted.signal);

unauthorized.then(() => {
  if (wallToken) return;
  if (wasSignedIn) return switchToken(null);
  admitted.abort();
  document.title = "Sign in · Saltline";
  rate.element.remove();
  warnings.element.remove();
  fill(nav);
  fill(main, loginForm());
  main.querySelector("input")?.focus();
});
