// Telling an outage from a device's ordinary pause between readings.

/** How many pauses on each side say what is usual there. Devices change their pace. */
const NEIGHBOURS = 5;
/** Three readings in a row must be missing. */
const GAP_FACTOR = 3.5;

/** @param {number[]} numbers @returns {number} The lower median, or 0 of none. */
function median(numbers) {
  return numbers.toSorted((left, right) => left - right)[(numbers.length - 1) >> 1] ?? 0;
}

/** @param {number[]} times @returns {number[]} */
function pausesOf(times) {
  return times.slice(1).map((time, index) => time - times[index]);
}

/** @param {number[]} times Ascending. @returns {number} */
export function usualPause(times) {
  return median(pausesOf(times));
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
