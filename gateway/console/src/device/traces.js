// What a chart shows of one metric: a line of numbers, or a strip of states.

import { counted, isNumeric } from "../format.js";
import { gapsAfter, usualPause } from "./gaps.js";

/** @typedef {import("../api.js").Value} Value */
/**
 * A stored value, or a bucket's summary, whose `value` is then the mean of numbers or the last of states.
 * @typedef {{ time: number, ts: string, value: Value, min?: Value, max?: Value, isMixed?: boolean }} Reading
 */
/** @typedef {{ width: number, readings: Map<string, Reading[]>, notes: Map<string, string> }} Readings `width` is a bucket's, or 0. */
/** @typedef {{ from: number, to: number, value: Value, isMixed: boolean }} Run */
/** @typedef {{ readings: Reading[], width: number, note: string }} Common */
/** @typedef {Common & { kind: "number", gaps: boolean[], min: Value, max: Value, colour?: string }} NumberTrace */
/** @typedef {Common & { kind: "state", runs: Run[] }} StateTrace */
/** @typedef {NumberTrace | StateTrace} Trace */
/** @typedef {{ times: number[], gaps: boolean[], pause: number }} Activity When the device reported anything. */

/** @param {Readings} data @returns {Map<string, Trace>} */
export function tracesOf({ width, readings, notes }) {
  const times = [...new Set([...readings.values()].flatMap((list) => list.map(({ time }) => time)))];
  times.sort((left, right) => left - right);
  const activity = { times, gaps: gapsAfter(times), pause: Math.max(width, usualPause(times)) };
  /** @type {Map<string, Trace>} */
  const traces = new Map();
  for (const [name, all] of readings) {
    const numbers = all.filter(({ value }) => isNumeric(value));
    const note = notes.get(name) ?? "";
    if (numbers.length * 2 < all.length || !all.length) {
      traces.set(name, { kind: "state", readings: all, width, note, runs: runsOf(all, activity) });
    } else {
      const others = all.length - numbers.length;
      traces.set(name, numberTrace(numbers, width, others ? leftOut(others) : note));
    }
  }
  return traces;
}

/** @param {number} count @returns {string} */
export function leftOut(count) {
  return `${counted(count, "non-numeric value")} not drawn`;
}

/** @param {Reading[]} readings @param {number} width @param {string} note @returns {NumberTrace} */
function numberTrace(readings, width, note) {
  const min = readings.map(({ min, value }) => min ?? value).reduce((least, value) => (value < least ? value : least));
  const max = readings.map(({ max, value }) => max ?? value).reduce((most, value) => (value > most ? value : most));
  return { kind: "number", readings, width, note, min, max, gaps: gapsAfter(readings.map(({ time }) => time)) };
}

/**
 * States are often sent only when they change, so one holds for as long as the device goes on reporting.
 * @param {Reading[]} readings @param {Activity} activity @returns {Run[]}
 */
function runsOf(readings, { times, gaps, pause }) {
  /** @type {Run[]} */
  const runs = [];
  let run = /** @type {Run | null} */ (null);
  let next = 0;
  for (const [index, time] of times.entries()) {
    /** @param {Value} value @param {boolean} isMixed */
    const enter = (value, isMixed) => {
      if (run?.isMixed === isMixed && (isMixed || run.value === value)) return;
      run = { from: time, to: time, value, isMixed };
      runs.push(run);
    };
    // After a bucket with several states, its last one holds.
    if (run && readings[next]?.time !== time) enter(readings[next - 1].value, false);
    for (; readings[next]?.time === time; next++) enter(readings[next].value, readings[next].isMixed ?? false);
    if (run) run.to = gaps[index] ? time + pause : (times[index + 1] ?? time + pause);
    if (gaps[index]) run = null;
  }
  return runs;
}

/** The reading that a cursor at `time` points to. @param {Trace} trace @param {number} time @param {number} reach @returns {Reading | undefined} */
export function readingAt(trace, time, reach) {
  const { readings, width } = trace;
  const index = readings.findLastIndex((reading) => reading.time <= time);
  const run = trace.kind === "state" && trace.runs.find(({ from, to }) => from <= time && time < to);
  if (run) return { ...readings[index], isMixed: run.isMixed };
  /** @param {Reading} reading @returns {number} */
  const distance = (reading) => Math.abs(reading.time + width / 2 - time);
  const around = readings.slice(Math.max(index, 0), index + 2);
  const isOnLine = trace.kind === "number" && index >= 0 && around.length === 2 && !trace.gaps[index];
  return around
    .filter((reading) => isOnLine || distance(reading) <= reach + width / 2)
    .sort((left, right) => distance(left) - distance(right))[0];
}
