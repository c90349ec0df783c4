// Reading one metric of several devices for a chart, in one request.

import * as api from "../api.js";
import { gapsAfterBuckets, isPaced } from "../device/gaps.js";
import { bucketWidth, numberReading } from "../device/load.js";
import { extremesOf } from "../device/traces.js";
import { millis, now } from "../time.js";

/** @typedef {import("../device/traces.js").NumberTrace} NumberTrace */
/** @typedef {import("../device/traces.js").Reading} Reading */
/** @typedef {{ traces: Map<string, NumberTrace>, width: number, skipped: number }} Lines The traces are by device. */

/**
 * @param {string} metric @param {string[]} ids @param {import("../device/range.js").TimeRange} range
 * @param {AbortSignal} signal @returns {Promise<Lines>}
 */
export async function loadLines(metric, ids, range, signal) {
  /** @type {Lines} */
  const lines = { traces: new Map(), width: bucketWidth(range.span), skipped: 0 };
  if (!ids.length) return lines;
  const grid = { every: `${lines.width}ms`, timezone: "UTC", fn: "count,avg,min,max,time_avg" };
  const { series } = await api.aggregate({ ...range.query, ...grid, device: ids, metric }, signal);
  for (const { device, buckets, skipped } of series) {
    const trace = traceOf(buckets, lines.width);
    if (trace) lines.traces.set(device, trace);
    lines.skipped += skipped;
  }
  return lines;
}

/**
 * As on a device's own chart: readings at a steady pace are joined, and any others hold.
 * @param {api.Bucket[]} buckets @param {number} width @returns {NumberTrace | null}
 */
function traceOf(buckets, width) {
  const filled = buckets.filter(({ count }) => count).map(numberReading);
  const isHeld = !isPaced(filled, width);
  const readings = isHeld ? buckets.flatMap(heldReading) : filled;
  if (!readings.length) return null;
  const steps = isHeld
    ? readings.map((reading) => ({ from: reading.time, to: Math.min(reading.time + width, now()), reading }))
    : undefined;
  const gaps = gapsAfterBuckets(readings, width);
  return { kind: "number", readings, width, note: "", ...extremesOf(readings), gaps, steps };
}

/** @param {api.Bucket} bucket @returns {Reading | []} */
function heldReading(bucket) {
  const { ts, count, min, max, time_avg: value = null } = bucket;
  if (value === null) return count ? numberReading(bucket) : [];
  // The mean takes in the value that held into the bucket, and the extremes do not.
  return {
    ts,
    time: millis(ts),
    value,
    min: count && min < value ? min : value,
    max: count && max > value ? max : value,
  };
}
