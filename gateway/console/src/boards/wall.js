// A board on a screen that nobody touches. Whatever fails, it says so and goes on asking.

import * as api from "../api.js";
import { h, refill } from "../dom.js";
import { repeat } from "../tasks.js";
import { SECOND, localTime, now } from "../time.js";
import { wallToken } from "../token.js";
import { emptyState } from "../widgets.js";
import { boardReader, rangeOf } from "./saved.js";
import { BoardView } from "./view.js";

const REFUSALS = new Map([
  [401, "This link's token is unknown, has expired or was revoked"],
  [403, "This link's token only writes"],
  [404, "There is no such board"],
]);

/** @param {string} name @param {AbortSignal} signal @returns {import("../route.js").Screen} */
export function wallScreen(name, signal) {
  let params = new URLSearchParams();
  /** @type {api.Board | null} */
  let board = null;
  // Nobody would undo a zoom.
  const view = new BoardView(() => {}, signal);
  const trouble = h("div", { class: "trouble", role: "alert" });
  const clock = h("time");

  function draw() {
    const shown = board ?? { name, panels: [] };
    // A wall always follows the clock.
    for (const end of ["from", "to"]) params.delete(end);
    view.show(shown.panels, rangeOf(shown, params));
  }

  const read = boardReader(name, signal, (changed) => {
    board = changed;
    draw();
  });
  async function update() {
    if (wallToken && !board && (await api.status(signal)).token_kind === "admin") {
      throw new Error("Anyone at this screen could take this link's admin token. Use a read token");
    }
    await read();
    refill(trouble, !board?.panels.length && emptyState("This board has no panels"));
  }
  // With a board in sight, its panels and the page's own banner say what is wrong.
  const onError = (/** @type {Error & { status?: number }} */ { status = 0, message }) =>
    refill(trouble, !board && emptyState(REFUSALS.get(status) ?? message));
  repeat(5 * SECOND, signal, update, onError);

  // A clock that stands still gives away a browser that has frozen.
  const timer = setInterval(() => refill(clock, localTime(now())), SECOND);
  signal.addEventListener("abort", () => clearInterval(timer));
  keepAwake(signal);

  const heading = h("div", { class: "heading" }, h("h1", { tabindex: -1 }, h("bdi", {}, name)), view.summary, clock);
  // A stray touch must not lead away, to a screen that would ask for a token.
  view.element.addEventListener("click", (event) => event.preventDefault());
  return {
    title: name,
    element: h("div", { class: "screen wall" }, heading, trouble, view.element),
    show(newParams) {
      params = newParams;
      draw();
    },
  };
}

/** Browsers allow it on localhost and HTTPS only, and end it when the tab is hidden. @param {AbortSignal} signal */
function keepAwake(signal) {
  /** @type {WakeLockSentinel | null | undefined} */
  let lock;
  const ask = async () => {
    if (!document.hidden) lock = await navigator.wakeLock?.request().catch(() => null);
    if (signal.aborted) lock?.release();
  };
  document.addEventListener("visibilitychange", ask, { signal });
  signal.addEventListener("abort", () => lock?.release());
  ask();
}
