// Keeps a device's live stream open, and collects its points until the screen takes them.

import * as api from "../api.js";
import { repeat, turns } from "../tasks.js";
import { SECOND } from "../time.js";

const WAITING_MAX = 2000;

export class Follower {
  isConnected = false;
  /** @type {api.Point[]} */
  #points = [];
  #hasMissed = false;

  /** @param {string} id @param {AbortSignal} signal */
  constructor(id, signal) {
    const nextTurn = turns(signal);
    /** @type {(value?: unknown) => void} */
    let settle;
    /** Resolves once the first attempt has connected or failed. What is read after that misses no point. */
    this.started = new Promise((resolve) => (settle = resolve));
    // A browser has only six connections for a host, so hidden tabs give theirs up.
    document.addEventListener("visibilitychange", () => document.hidden && nextTurn(), { signal });
    const follow = async () => {
      try {
        for await (const event of api.live(id, nextTurn())) {
          this.#handle(event);
          settle();
          if (document.hidden) return void nextTurn();
        }
      } finally {
        this.isConnected = false;
        settle();
      }
    };
    // The screen says so while there is no connection.
    repeat(2 * SECOND, signal, follow, () => {}, 0);
  }

  /** @param {api.LiveEvent} event */
  #handle(event) {
    this.isConnected = event.event !== "failure";
    if (event.event === "message" && this.#points.length < WAITING_MAX) this.#points.push(event.data);
    else [this.#points, this.#hasMissed] = [[], true];
  }

  /** @returns {{ points: api.Point[], hasMissed: boolean }} What came since the last call. */
  take() {
    const taken = { points: this.#points, hasMissed: this.#hasMissed };
    [this.#points, this.#hasMissed] = [[], false];
    return taken;
  }
}
