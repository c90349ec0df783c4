// What a chart shows of one metric: a line of numbers, or a strip of states.

import { counted, isNumeric } from "../format.js";
import { gapsAfter, gapsAfterBuckets, isPaced } from "./gaps.js";
import { stepsOf } from "./steps.js";

/** @typedef {import("../api.js").Value} Value */
/** @typedef {import("./steps.js").Step} Step */
/** @typedef {{ end: number, count: number, min: Value, max: Value, last: Value, isMixed: boolean }} Summary */
/**
 * A stored value, or a bucket's summary, whose `value` is then the mean of numbers or the last of states.
 * @typedef {{ time: number, ts: string, value: Value } & Partial<Summary>} Reading
 */
/**
 * @typedef {object} History What is known of one metric.
 * @property {Reading[]} readings Oldest first. They start with some from before the range.
 * @property {number[]} lapses When its values stopped holding.
 * @property {string} note
 * @property {boolean} [isPaced] Buckets no longer show this, so it is settled when they are read.
 */
/** @typedef {{ width: number, metrics: Map<string, History> }} Readings `width` is a bucket's, or 0. */
/** @typedef {{ readings: Reading[], width: number, note: string }} Common */
/**
 * Its readings are joined, except across `gaps`. With `steps`, each holds until the next instead.
 * @typedef {Common & { kind: "number", gaps: boolean[], steps?: Step[], min: Value, max: Value, colour?: string }} NumberTrace
 */
/** @typedef {Common & { kind: "state", steps: Step[] }} StateTrace */
/** @typedef {NumberTrace | StateTrace} Trace */

/** @param {Readings} data @param {import("./range.js").Span} span As for `stepsOf`. @returns {Map<string, Trace>} */
export function tracesOf({ width, metrics }, span) {
  return new Map([...metrics].map(([name, history]) => [name, traceOf(history, width, span)]));
}

/** @param {History} history @param {number} width @param {import("./range.js").Span} span @returns {Trace} */
function traceOf(history, width, span) {
  const all = history.readings.filter(({ time, end }) => (end ?? time) >= span.from);
  const telling = all.length ? all : history.readings.slice(-1);
  if (2 * telling.filter(isNumber).length < telling.length) {
    return { kind: "state", readings: all, width, note: history.note, steps: stepsOf(history, span) };
  }

  const readings = all.filter(isNumber);
  const isHeld = !(history.isPaced ?? isPaced(history.readings));
  const steps = isHeld ? stepsOf(history, span).filter(({ reading }) => isNumber(reading)) : undefined;
  const drawn = steps?.map(({ reading }) => reading) ?? readings;
  if (!drawn.length) return { kind: "state", readings: [], width, note: history.note, steps: [] };
  const gaps = width ? gapsAfterBuckets(readings, width) : gapsAfter(readings.map(({ time }) => time));
  const note = all.length > readings.length ? leftOut(all.length - readings.length) : history.note;
  return { kind: "number", readings, width, note, ...extremesOf(drawn), gaps, steps };
}

/** Not by `Math.min`, which takes no bigints. @param {Reading[]} readings At least one. @returns {{ min: Value, max: Value }} */
export function extremesOf(readings) {
  return {
    min: readings.map(({ min, value }) => min ?? value).reduce((least, value) => (value < least ? value : least)),
    max: readings.map(({ max, value }) => max ?? value).reduce((most, value) => (value > most ? value : most)),
  };
}

/** @param {Reading} reading @returns {boolean} */
export function isNumber({ value }) {
  return isNumeric(value);
}

/** @param {Trace} trace @returns {boolean} */
export function isBlank({ readings, steps }) {
  return !(steps ?? readings).length;
}

/** @param {number} count @returns {string} */
export function leftOut(count) {
  return `${counted(count, "non-numeric value")} not drawn`;
}

/** The reading that a cursor at `time` points to. @param {Trace} trace @param {number} time @param {number} reach @returns {Reading | undefined} */
export function readingAt(trace, time, reach) {
  const { readings, width, steps } = trace;
  const step = steps?.find(({ from, to }) => from <= time && time < to);
  if (step) return step.reading;
  const index = readings.findLastIndex((reading) => reading.time <= time);
  /** @param {Reading} reading @returns {number} */
  const distance = (reading) => Math.abs(reading.time + width / 2 - time);
  const around = readings.slice(Math.max(index, 0), index + 2);
  const isOnLine = trace.kind === "number" && !steps && index >= 0 && around.length === 2 && !trace.gaps[index];
  return around
    .filter((reading) => isOnLine || distance(reading) <= reach + width / 2)
    .sort((left, right) => distance(left) - distance(right))[0];
}
