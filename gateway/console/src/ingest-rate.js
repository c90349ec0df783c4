// The gateway's ingest rate, in the top bar.

import { drawing, h, refill } from "./dom.js";
import { compact } from "./format.js";
import { SECOND, millis } from "./time.js";

const SAMPLES = 30;
/** Senders batch, so a rate is taken over several samples. */
const SAMPLES_PER_RATE = 5;
/** In seconds: how far two answers of one gateway may disagree on when it started. */
const SAME_START = 0.05;

export class IngestRate {
  element = h("div", { class: "rate", title: "Points stored by this gateway" });
  /** @type {{ points: number, uptime_seconds: number, started: number }[]} */
  #totals = [];
  /** @type {number[]} */
  #rates = [];

  /** @param {import("./api.js").Status | null} status Null for no answer. */
  show(status) {
    // A token with a prefix is not told what the others send.
    if (!status || status.points === null) {
      [this.#totals, this.#rates] = [[], []];
      return refill(this.element);
    }
    const { points, uptime_seconds } = status;
    const started = millis(status.now) / SECOND - uptime_seconds;
    // After a restart, or from another gateway behind a load balancer, the totals are other ones.
    const start = this.#totals.find(
      (old) =>
        Math.abs(old.started - started) < SAME_START && old.points <= points && old.uptime_seconds < uptime_seconds,
    );
    const rate = start ? (points - start.points) / (uptime_seconds - start.uptime_seconds) : null;
    if (rate !== null) this.#rates = [...this.#rates, rate].slice(-SAMPLES);
    const figure = rate === null ? "–" : compact(Math.round(rate * 10) / 10);
    refill(this.element, sparkline(this.#rates), h("span", {}, h("strong", {}, figure), " points/s"));
    this.#totals = [...this.#totals, { points, uptime_seconds, started }].slice(-SAMPLES_PER_RATE);
  }
}

/** @param {number[]} rates @returns {SVGElement} */
function sparkline(rates) {
  const most = Math.max(...rates, 1) * 1.2;
  const corners = rates.map(
    (rate, index) => `${72 - (72 * (rates.length - 1 - index)) / (SAMPLES - 1)},${19 - (18 * rate) / most}`,
  );
  return drawing("spark", "0 0 72 20", corners.length ? `M${corners.join("L")}` : "");
}
