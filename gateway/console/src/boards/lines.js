// Reading one metric of several devices for a chart, in one request.

import * as api from "../api.js";
import { gapsAfter } from "../device/gaps.js";
import { bucketWidth, numberReading } from "../device/load.js";
import { tracesOf } from "../device/traces.js";
import { millis } from "../time.js";
import { DEFAULT_SILENT } from "./members.js";

/** @typedef {import("../device/traces.js").NumberTrace} NumberTrace */
/** @typedef {{ traces: Map<string, NumberTrace>, width: number, skipped: number }} Lines The traces are by device. */

/**
 * @param {api.Panel} panel @param {string[]} ids @param {import("../device/range.js").TimeRange} range
 * @param {AbortSignal} signal @returns {Promise<Lines>}
 */
export async function loadLines({ metric, silent = DEFAULT_SILENT }, ids, range, signal) {
  /** @type {Lines} */
  const lines = { traces: new Map(), width: bucketWidth(range.span), skipped: 0 };
  if (!ids.length) return lines;
  const buckets = { every: `${lines.width}ms`, timezone: "UTC", fn: "count,avg,min,max,time_avg", hold: silent };
  const { series } = await api.aggregate({ ...range.query, ...buckets, device: ids, metric }, signal);
  for (const { device, buckets, skipped } of series) {
    const trace = traceOf(buckets, lines.width);
    if (trace) lines.traces.set(device, trace);
    lines.skipped += skipped;
  }
  return lines;
}

/**
 * Readings at their usual pace are joined. Across a longer pause the value holds, until its device falls silent.
 * @param {api.Bucket[]} buckets @param {number} width @returns {NumberTrace | undefined}
 */
function traceOf(buckets, width) {
  const pauses = gapsAfter(buckets.flatMap(({ ts, count }) => (count ? millis(ts) : [])));
  /** @type {(import("../device/traces.js").Reading & { isInPause: boolean })[]} */
  const readings = [];
  let [read, isInPause] = [0, true];
  for (const bucket of buckets) {
    const { ts, count, time_avg: held = null } = bucket;
    if (count) {
      isInPause = pauses[read++] || read === pauses.length;
      readings.push({ ...numberReading(bucket), isInPause });
    } else if (isInPause && held !== null) {
      readings.push({ ts, time: millis(ts), value: held, min: held, max: held, isInPause });
    }
  }
  const [trace] = tracesOf({ width, readings: new Map([["", readings]]), notes: new Map() }).values();
  const gaps = readings.map(({ time, isInPause }, index) => isInPause && readings[index + 1]?.time > time + width);
  return trace.kind === "number" ? { ...trace, gaps } : undefined;
}
