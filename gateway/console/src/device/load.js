// Reading a range for the charts: every point if there are few, and else a summary of each bucket.

import * as api from "../api.js";
import { DAY, HOUR, MINUTE, SECOND, millis, rfc3339, sortKey } from "../time.js";
import { leftOut } from "./traces.js";

/** @typedef {import("./traces.js").Reading} Reading */
/** @typedef {import("./traces.js").Readings} Readings */
/** @typedef {{ id: string, range: import("./range.js").TimeRange, names: string[], signal: AbortSignal }} Request */

const POINTS_MAX = 5000;
const BUCKETS_MAX = 750;
/** The gateway has no summary of text, so the newest values are read: a day of one metric at 1 Hz. */
const TEXTS_MAX = 90_000;
const WIDTHS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

/** @param {Request} request @param {Map<string, api.Latest>} latest @returns {Promise<Readings>} */
export async function loadReadings(request, latest) {
  const { id, range, names, signal } = request;
  /** @type {Readings} */
  const data = { width: 0, readings: new Map(names.map((name) => [name, []])), notes: new Map() };
  const page = await api.points(id, { ...range.query, metric: names, order: "asc", limit: String(POINTS_MAX) }, signal);
  if (!page.next) {
    addPoints(data, page.points, range);
    return data;
  }

  data.width = bucketWidth(range.span);
  const query = { ...range.query, device: id, metric: names, every: `${data.width}ms`, fn: "count,avg,min,max,last" };
  // Whatever zone the gateway has: a chart needs buckets of one width, and reads times in UTC.
  const { series } = await api.aggregate({ ...query, timezone: "UTC" }, signal);
  const texts = [];
  for (const { metric, skipped, buckets } of series) {
    const filled = buckets.filter(({ count }) => count);
    if (skipped > filled.reduce((sum, { count }) => sum + count, 0)) {
      texts.push(metric);
      continue;
    }
    const isBoolean =
      typeof latest.get(metric)?.value === "boolean" && filled.every(({ min, max }) => min >= 0 && max <= 1);
    data.readings.set(metric, filled.map(isBoolean ? booleanReading : numberReading));
    if (skipped) data.notes.set(metric, leftOut(skipped));
  }
  for (const name of texts) await loadText(request, name, Math.floor(TEXTS_MAX / texts.length), data);
  return data;
}

/** @param {import("./range.js").Span} span @returns {number} */
export function bucketWidth({ from, to }) {
  const least = (to - from) / BUCKETS_MAX;
  return WIDTHS.find((width) => width >= least) ?? Math.ceil(least / DAY) * DAY;
}

/** @param {api.Bucket} bucket @returns {Reading} */
export function numberReading({ ts, avg, min, max }) {
  return { ts, time: millis(ts), value: min === max ? min : avg, min, max };
}

/** @param {api.Bucket} bucket @returns {Reading} */
function booleanReading({ ts, min, max, last }) {
  return { ts, time: millis(ts), value: Boolean(last), isMixed: min !== max };
}

/** @param {Request} request @param {string} name @param {number} limit @param {Readings} data */
async function loadText({ id, range, signal }, name, limit, { width, readings, notes }) {
  const { chunks, next } = await api.columns(id, { ...range.query, metric: name, limit: String(limit) }, signal);
  /** @type {Reading[]} */
  const newestFirst = [];
  for (const { ts, metrics } of chunks) {
    metrics[name].forEach((value, row) => {
      const [time, bucket] = [Math.floor(ts[row] / width) * width, newestFirst.at(-1)];
      if (bucket?.time === time) bucket.isMixed ||= value !== bucket.value;
      else if (value !== null) newestFirst.push({ time, ts: rfc3339(time), value });
    });
  }
  readings.set(name, newestFirst.reverse());
  if (next) notes.set(name, `Only the newest ${limit.toLocaleString("en")} values; zoom in for earlier ones`);
}

/**
 * Merges points that may be late or corrections, and drops what the range has left behind.
 * @param {Readings} data Not summarised. @param {api.Point[]} points @param {import("./range.js").TimeRange} range
 * @returns {boolean} Whether they still are few enough to show one by one.
 */
export function addPoints({ readings }, points, range) {
  for (const { ts, metrics } of points.filter(({ ts }) => range.has(millis(ts)))) {
    const [time, key] = [millis(ts), sortKey(ts)];
    for (const [name, value] of Object.entries(metrics)) {
      const list = readings.get(name) ?? [];
      const before = list.findLastIndex((reading) => reading.time < time || sortKey(reading.ts) < key);
      list.splice(before + 1, list[before + 1]?.ts === ts ? 1 : 0, { time, ts, value });
    }
  }
  for (const list of readings.values()) {
    const first = list.findIndex(({ time }) => range.has(time));
    list.splice(0, first < 0 ? list.length : first);
  }
  return [...readings.values()].every((list) => list.length <= POINTS_MAX);
}
