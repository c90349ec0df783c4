// Reading what a range's own points do not tell: which values hold into it, and when they lapse.

import * as api from "../api.js";
import { MINUTE, millis, now, rfc3339 } from "../time.js";
import { HOLD } from "./steps.js";
import { isNumber } from "./traces.js";

/** @typedef {import("./load.js").Request} Request */
/** @typedef {import("./traces.js").History} History */

/** Enough to show the pace of a metric that has few readings in the range. */
export const BEFORE_MAX = 500;

/**
 * The last points before the range, with every value that holds into it.
 * @param {Request} request @returns {Promise<api.Point[]>} Oldest first.
 */
export async function loadBefore({ id, names, span, latest, signal }) {
  if (!span.from) return [];
  const to = rfc3339(span.from);
  const recent = { to, last: `${HOLD}ms`, metric: names, limit: String(BEFORE_MAX) };
  const { points } = await api.points(id, recent, signal);
  /** @param {string} name @returns {boolean} */
  const isMissing = (name) => !points.some(({ metrics }) => Object.hasOwn(metrics, name));
  const missing = names.filter(isMissing);
  if (!missing.length) return points.reverse();

  // Asked first, since the search for a value that is not there would read the device's whole past.
  const { series } = await api.aggregate({ to, last: "1ms", device: id, metric: missing, fn: "covered" }, signal);
  const held = series.map(({ metric }) => metric);
  for (const name of held) {
    const newest = latest.get(name);
    if (newest && millis(newest.ts) < span.from) points.push({ ts: newest.ts, metrics: { [name]: newest.value } });
  }
  for (const name of held) {
    const query = { to, metric: held.filter(isMissing), limit: "1" };
    if (isMissing(name)) points.push(...(await api.points(id, query, signal)).points);
  }
  return points.reverse();
}

/**
 * Notes when values lapse, and weighs the means of held numbers by time. Only the gateway can tell the first,
 * since any of the device's metrics keeps a value alive.
 * @param {Request} request @param {import("./traces.js").Readings} data @param {number} width Of a bucket or a pixel.
 */
export async function loadHolding({ id, query, span, heard, signal }, data, width) {
  /** @param {History} history @returns {boolean} */
  const needsMeans = ({ readings }) => readings.some((reading) => reading.end && isNumber(reading));
  /** @param {History} history @returns {boolean} */
  const mayLapse = ({ readings }) =>
    readings.some(({ time }, at) => (readings[at + 1]?.time ?? Math.min(span.to, heard)) - time > HOLD);
  const wanted = new Map([...data.metrics].filter(([, one]) => !one.isPaced && (needsMeans(one) || mayLapse(one))));
  if (!wanted.size) return;

  // Every value's last bucket ends now, which is no lapse. The two clocks may differ a little.
  const settled = now() - MINUTE;
  const buckets = { every: `${width}ms`, timezone: "UTC", fn: "covered,time_avg" };
  const { series } = await api.aggregate({ ...query, ...buckets, device: id, metric: [...wanted.keys()] }, signal);
  for (const [name, history] of wanted) {
    const all = series.find(({ metric }) => metric === name)?.buckets ?? [];
    const isText = !history.readings.every(isNumber);
    const held = new Map(all.filter((one) => isText || one.time_avg !== null).map((one) => [millis(one.ts), one]));
    history.lapses = [...held]
      .filter(([time]) => !held.has(time + width))
      .map(([time, { covered = 0 }]) => (width < HOLD ? Math.max(time, span.from) + covered * 1000 : time + width))
      .filter((lapse) => lapse < Math.min(settled, span.to - width));
    if (needsMeans(history)) weigh(history, held);
  }
}

/** @param {History} history @param {Map<number, api.Bucket>} held */
function weigh({ readings, lapses }, held) {
  readings.forEach((reading, index) => {
    const [mean, before] = [held.get(reading.time)?.time_avg ?? null, readings[index - 1]];
    if (mean === null || reading.min === undefined || reading.max === undefined) return;
    const isCarried = before && isNumber(before) && !lapses.some((at) => before.time < at && at <= reading.time);
    const carried = isCarried && mean !== reading.value ? (before.last ?? before.value) : reading.min;
    if (carried < reading.min) reading.min = carried;
    if (carried > reading.max) reading.max = carried;
    if (reading.min !== reading.max) reading.value = mean;
  });
}
