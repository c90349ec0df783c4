// Reading a range for the charts: every point if there are few, and else a summary of each bucket.

import * as api from "../api.js";
import { DAY, HOUR, MINUTE, SECOND, millis, rfc3339, sortKey } from "../time.js";
import { PACE_READINGS, isPaced } from "./gaps.js";
import { BEFORE_MAX, loadBefore, loadHolding } from "./load-held.js";
import { isNumber, leftOut } from "./traces.js";

/** @typedef {import("./traces.js").History} History */
/** @typedef {import("./traces.js").Reading} Reading */
/** @typedef {import("./traces.js").Readings} Readings */
/** @typedef {import("./range.js").Span} Span */
/**
 * `query` starts exactly where `span` does. `heard` is the time of the device's newest point.
 * @typedef {{ id: string, names: string[], span: Span, query: api.Query, latest: Map<string, api.Latest>,
 *   heard: number, signal: AbortSignal }} Request
 */

const POINTS_MAX = 5000;
const BUCKETS_MAX = 750;
/** The gateway has no summary of text, so the newest values are read: a day of one metric at 1 Hz. */
const TEXTS_MAX = 90_000;
const WIDTHS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

/** @param {Request} request @returns {Promise<Readings>} */
export async function loadReadings(request) {
  const { id, names, span, query, signal } = request;
  /** @type {Readings} */
  const data = { width: 0, metrics: new Map(names.map((name) => [name, { readings: [], lapses: [], note: "" }])) };
  /** Damage before the range must not hide the range itself. @param {api.ApiError} error @returns {never[]} */
  const doWithout = (error) => {
    if (error.status !== 500) throw error;
    for (const history of data.metrics.values()) history.note = "What held before this range cannot be read";
    return [];
  };
  const [before, page] = await Promise.all([
    loadBefore(request).catch(doWithout),
    api.points(id, { ...query, metric: names, order: "asc", limit: String(POINTS_MAX) }, signal),
  ]);
  addPoints(data, [...before, ...page.points], span.from);
  if (page.next) await summarise(request, data);
  await loadHolding(request, data, bucketWidth(span)).catch(doWithout);
  return data;
}

/** @param {Request} request @param {Readings} data The range's first points, which give way to buckets. */
async function summarise(request, data) {
  const { id, names, span, query, latest, signal } = request;
  const width = (data.width = bucketWidth(span));
  // Whatever zone the gateway has: a chart needs buckets of one width, and reads times in UTC.
  const grid = { every: `${width}ms`, timezone: "UTC", fn: "count,avg,min,max,last" };
  const { series } = await api.aggregate({ ...query, ...grid, device: id, metric: names }, signal);
  /** @type {Map<string, History>} */
  const texts = new Map();
  for (const [name, history] of data.metrics) {
    const { skipped = 0, buckets = [] } = series.find(({ metric }) => metric === name) ?? {};
    const [sample, filled] = [history.readings, buckets.filter(({ count }) => count)];
    history.readings = sample.filter(({ time }) => time < span.from).slice(-1);
    if (skipped > filled.reduce((sum, { count }) => sum + count, 0)) {
      texts.set(name, history);
      continue;
    }
    const isBoolean =
      typeof latest.get(name)?.value === "boolean" && filled.every(({ min, max }) => min >= 0 && max <= 1);
    const readings = filled.map(isBoolean ? booleanReading : numberReading);
    history.readings.push(...readings.map((reading) => ({ ...reading, end: reading.time + width })));
    const isSteady = sample.length < PACE_READINGS ? isPaced(readings, width) : isPaced(sample);
    history.isPaced = isSteady && history.readings.slice(-1).every(isNumber);
    if (skipped) history.note = leftOut(skipped);
  }
  for (const [name, history] of texts) await loadText(request, name, Math.floor(TEXTS_MAX / texts.size), history);
}

/** @param {Span} span @returns {number} */
export function bucketWidth({ from, to }) {
  const least = (to - from) / BUCKETS_MAX;
  return WIDTHS.find((width) => width >= least) ?? Math.ceil(least / DAY) * DAY;
}

/** @param {api.Bucket} bucket @returns {Reading} */
export function numberReading({ ts, count, avg, min, max, last }) {
  return { ts, time: millis(ts), value: min === max ? min : avg, count, min, max, last };
}

/** @param {api.Bucket} bucket @returns {Reading} */
function booleanReading({ ts, min, max, last }) {
  return { ts, time: millis(ts), value: Boolean(last), isMixed: min !== max };
}

/** @param {Request} request @param {string} name @param {number} limit @param {History} history */
async function loadText({ id, span, query, signal }, name, limit, history) {
  const { chunks, next } = await api.columns(id, { ...query, metric: name, limit: String(limit) }, signal);
  const width = bucketWidth(span);
  /** @type {Reading[]} */
  const newestFirst = [];
  for (const { ts, metrics } of chunks) {
    metrics[name].forEach((value, row) => {
      const [time, bucket] = [Math.floor(ts[row] / width) * width, newestFirst.at(-1)];
      if (bucket?.time === time) bucket.isMixed ||= value !== bucket.value;
      else if (value !== null) newestFirst.push({ time, ts: rfc3339(time), end: time + width, value });
    });
  }
  // The value from before the range must not hold across those that were not read.
  history.readings = [...(next ? [] : history.readings), ...newestFirst.reverse()];
  if (next) history.note = `Only the newest ${limit.toLocaleString("en")} values; zoom in for earlier ones`;
}

/**
 * Merges points that may be late or corrections, and drops most of what the range has left behind.
 * @param {Readings} data Not summarised. @param {api.Point[]} points @param {number} from The start of the range.
 * @returns {boolean} Whether they still are few enough to show one by one.
 */
export function addPoints({ metrics: histories }, points, from) {
  for (const { ts, metrics } of points) {
    const [time, key] = [millis(ts), sortKey(ts)];
    for (const [name, value] of Object.entries(metrics)) {
      const list = histories.get(name)?.readings ?? [];
      const before = list.findLastIndex((reading) => reading.time < time || sortKey(reading.ts) < key);
      list.splice(before + 1, list[before + 1]?.ts === ts ? 1 : 0, { time, ts, value });
    }
  }
  let areFew = true;
  for (const { readings } of histories.values()) {
    const earlier = readings.findLastIndex(({ time }) => time < from) + 1;
    areFew &&= readings.length - earlier <= POINTS_MAX;
    readings.splice(0, earlier - BEFORE_MAX);
  }
  return areFew;
}
