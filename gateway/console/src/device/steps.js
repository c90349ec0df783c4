// For how long each value holds, by the rule of the gateway's aggregates.

import { DAY } from "../time.js";

/** @typedef {import("./traces.js").Reading} Reading */
/** @typedef {{ from: number, to: number, reading: Reading }} Step */

/** A value lapses once its device has sent nothing, of any metric, for so long. */
export const HOLD = DAY;

/**
 * @param {import("./traces.js").History} history
 * @param {import("./range.js").Span} span From the start of the range until the newest values hold no longer.
 * @returns {Step[]} Oldest first.
 */
export function stepsOf({ readings, lapses }, span) {
  /** @type {Step[]} */
  const steps = [];
  readings.forEach((reading, index) => {
    const { time, ts, end, last } = reading;
    const lapse = Math.max(lapses.find((lapse) => lapse > time) ?? Infinity, time + HOLD, end ?? 0);
    const to = Math.max(time, Math.min(readings[index + 1]?.time ?? span.to, lapse));
    steps.push({ from: time, to: Math.min(to, end ?? to), reading });
    // After a bucket, its last value holds.
    if (end && end < to) steps.push({ from: end, to, reading: { time, ts, end, value: last ?? reading.value } });
  });
  return steps.filter(({ from, to }) => to > span.from || from >= span.from);
}
