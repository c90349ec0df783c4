// Telling an outage from a device's ordinary pause, and a steady pace from reports on change.

import { HOLD } from "./steps.js";

/** How many pauses on each side say what is usual there. Devices change their pace. */
const NEIGHBOURS = 5;
/** Three readings in a row must be missing. */
const GAP_FACTOR = 3.5;
/** Fewer readings show no pace. */
export const PACE_READINGS = 10;
/** Pauses within this factor of each other are alike. */
const JITTER = 1.3;

/** @param {number[]} numbers @returns {number} The lower median, or 0 of none. */
function median(numbers) {
  return numbers.toSorted((left, right) => left - right)[(numbers.length - 1) >> 1] ?? 0;
}

/** @param {number[]} numbers @returns {number} */
function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/** @param {number[]} times @returns {number[]} */
function pausesOf(times) {
  return times.slice(1).map((time, index) => time - times[index]);
}

/** @param {number[]} times Ascending. @returns {boolean[]} For each, whether a gap follows it. */
export function gapsAfter(times) {
  const pauses = pausesOf(times);
  const overall = median(pauses);
  /** @param {number[]} side @returns {number} Too few pauses, at an end of the range, say nothing. */
  const pace = (side) => (side.length < 3 ? 0 : median(side));
  return times.map((_, index) => {
    const pause = pauses[index] ?? 0;
    if (pause <= GAP_FACTOR * overall) return false;
    const before = pauses.slice(Math.max(0, index - NEIGHBOURS), index);
    const after = pauses.slice(index + 1, index + 1 + NEIGHBOURS);
    return pause > GAP_FACTOR * Math.max(pace(before), pace(after));
  });
}

/**
 * Between full buckets a single empty one is a gap, since their counts tell how many readings it lacks.
 * @param {{ time: number, count?: number }[]} buckets Those with readings. @param {number} width @returns {boolean[]}
 */
export function gapsAfterBuckets(buckets, width) {
  /** A bucket at the edge of a gap is only partly filled. @param {number[]} side @returns {number} */
  const fullest = (...side) => Math.max(...side.map((index) => buckets[index]?.count ?? 0));
  return gapsAfter(buckets.map(({ time }) => time)).map((isGap, index) => {
    const empty = (buckets[index + 1]?.time - buckets[index].time) / width - 1;
    return isGap || empty * Math.min(fullest(index - 1, index), fullest(index + 1, index + 2)) >= GAP_FACTOR;
  });
}

/**
 * Whether a number is sampled by the clock, so that a long pause is an outage. If not, a pause means no change.
 * @param {import("./traces.js").Reading[]} readings
 * @param {number} width Of their buckets, which move each pause by up to so much. @returns {boolean}
 */
export function isPaced(readings, width = 0) {
  if (readings.length < PACE_READINGS) return false;
  const times = readings.map(({ time }) => time);
  const [pauses, isGap] = [pausesOf(times), gapsAfter(times)];
  /** @param {number} one @param {number} other @returns {boolean} */
  const areAlike = (one, other) => Math.max(one, other) <= JITTER * Math.min(one, other) + width;
  const steady = pauses.filter((pause, at) => areAlike(pause, pauses[at - 1]) || areAlike(pause, pauses[at + 1]));
  if (2 * steady.length < pauses.length) return false;

  // A change is often a steady burst. Bursts are short beside their rests, or many and never repeat a value.
  const rests = pauses.filter((pause, at) => isGap[at] && pause <= HOLD);
  const areShort = rests.length >= 2 && sum(rests) > 3 * sum(pauses.filter((_, at) => !isGap[at]));
  const areMany = rests.length >= Math.max(4, pauses.length / 25);
  const repeats = readings.some(({ value }, at) => !isGap[at] && value === readings[at + 1]?.value);
  return !areShort && (!areMany || repeats);
}
