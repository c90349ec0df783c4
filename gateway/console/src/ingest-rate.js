// The gateway's ingest rate, in the top bar.

import * as api from "./api.js";
import { drawing, h, refill } from "./dom.js";
import { compact } from "./format.js";
import { repeat } from "./tasks.js";
import { SECOND, millis, setClock } from "./time.js";

const SAMPLES = 30;
/** Senders batch, so a rate is taken over several samples. */
const SAMPLES_PER_RATE = 5;

/** @param {AbortSignal} signal @param {(status: api.Status) => void} onStatus @returns {HTMLElement} */
export function ingestRate(signal, onStatus) {
  const element = h("div", { class: "rate", title: "Points stored by this gateway" });
  /** @type {{ points: number, uptime_seconds: number }[]} */
  let totals = [];
  /** @type {number[]} */
  let rates = [];

  async function sample() {
    const answer = await api.status(signal);
    onStatus(answer);
    const { now, points, uptime_seconds } = answer;
    setClock(millis(now));
    // A token with a prefix is not told what the others send.
    if (points === null) return refill(element);
    const status = { points, uptime_seconds };
    // A restart sets the totals back.
    totals = totals.filter((old) => old.uptime_seconds < status.uptime_seconds && old.points <= status.points);
    const [start = { points: 0, uptime_seconds: 0 }] = totals;
    const rate = (status.points - start.points) / (status.uptime_seconds - start.uptime_seconds);
    if (totals.length) rates = [...rates, rate].slice(-SAMPLES);
    const figure = totals.length ? compact(Math.round(rate * 10) / 10) : "–";
    refill(element, sparkline(rates), h("span", {}, h("strong", {}, figure), " points/s"));
    totals = [...totals, status].slice(-SAMPLES_PER_RATE);
  }

  repeat(2 * SECOND, signal, sample, () => {
    totals = [];
    refill(element, h("span", { class: "down" }, "Not connected"));
  });
  return element;
}

/** @param {number[]} rates @returns {SVGElement} */
function sparkline(rates) {
  const most = Math.max(...rates, 1) * 1.2;
  const corners = rates.map(
    (rate, index) => `${72 - (72 * (rates.length - 1 - index)) / (SAMPLES - 1)},${19 - (18 * rate) / most}`,
  );
  return drawing("spark", "0 0 72 20", corners.length ? `M${corners.join("L")}` : "");
}
