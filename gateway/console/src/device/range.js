// The range of time that a device's screen shows: the last so long, or between two times.

import { DAY, HOUR, MINUTE, SECOND, now, rfc3339 } from "../time.js";

/** @typedef {{ from: number, to: number }} Span In milliseconds. */
/** @typedef {{ last: string | null, from: string | null, to: string | null }} RangeQuery */

/** As `last`: from a device's first point to its newest. */
export const ALL = "all";
export const PRESETS = ["15m", "1h", "6h", "24h", "7d", "30d", "1y"];
const DEFAULT = "1h";
const SPAN_MIN = 10;
const TIME_MAX = Date.UTC(2262, 0);
const UNITS = { w: 7 * DAY, d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
/** The gateway's durations: each unit at most once, the longest first. */
const DURATION = new RegExp(`^${["y", "mo", ...Object.keys(UNITS)].map((unit) => `(?:(\\d+)${unit})?`).join("")}$`);

export class TimeRange {
  /** @type {Span | null} For `ALL`, once it is known. */
  #points = null;

  /**
   * @param {URLSearchParams} params What makes no range gives the last hour, and a `problem`.
   * @param {{ allowsAll?: boolean }} options Whoever allows it calls `cover`.
   */
  constructor(params, { allowsAll = false } = {}) {
    const [last, from, to] = ["last", "from", "to"].map((name) => params.get(name));
    const fixed = { from: Date.parse(from ?? ""), to: Date.parse(to ?? "") };
    /** @type {Span | null} */
    this.fixed = 0 <= fixed.from && fixed.from < fixed.to && fixed.to <= TIME_MAX ? fixed : null;
    this.allowsAll = allowsAll;
    this.last = last && (lengthOf(last) || (allowsAll && last === ALL)) ? last : DEFAULT;
    this.isAll = !this.fixed && this.last === ALL;
    const isUnderstood = this.fixed || (!from && !to && (last ?? DEFAULT) === this.last);
    this.problem = isUnderstood
      ? ""
      : "This link's range is neither like last=6h nor a from and a later to, so the last hour is shown.";
  }

  /** @returns {Span} */
  get span() {
    if (this.fixed) return this.fixed;
    if (this.isAll && this.#points) {
      const { from, to } = this.#points;
      const margin = Math.max((to - from) / 100, SECOND);
      return { from: Math.max(0, Math.floor(from - margin)), to: to + margin };
    }
    const to = now();
    return { from: to - lengthOf(this.isAll ? DEFAULT : this.last, to), to };
  }

  /** @returns {RangeQuery} For the gateway. */
  get query() {
    if (this.fixed) return between(this.fixed);
    return this.isAll ? { last: null, from: "0", to: null } : { last: this.last, from: null, to: null };
  }

  /** @returns {RangeQuery} The shortest preset that is about as long as this. */
  get following() {
    const { from, to } = this.span;
    const last = PRESETS.find((last) => lengthOf(last) * 1.1 >= to - from) ?? (this.allowsAll ? ALL : "1y");
    return { last, from: null, to: null };
  }

  /** @param {Span} points From the first to the newest. */
  cover(points) {
    this.#points = points;
  }

  /** @param {number} time Of a point that has come since. */
  include(time) {
    this.#points &&= { from: Math.min(this.#points.from, time), to: Math.max(this.#points.to, time) };
  }

  /** @param {number} factor @param {number} [centre] @returns {RangeQuery} */
  zoomed(factor, centre) {
    const { from, to } = this.span;
    const length = Math.max((to - from) * factor, SPAN_MIN);
    const end = (centre ?? (from + to) / 2) + length / 2;
    // Zooming out makes no room for the future.
    const capped = factor > 1 ? Math.min(end, Math.max(to, now())) : end;
    return between({ from: capped - length, to: capped });
  }

  /** @param {number} share Of the range's length; negative for earlier. @returns {RangeQuery} */
  shifted(share) {
    const { from, to } = this.span;
    const step = Math.max((to - from) * share, -from);
    return between({ from: from + step, to: to + step });
  }
}

/** @param {Span} span @returns {RangeQuery} */
export function between({ from, to }) {
  const start = Math.max(0, Math.floor(from));
  return { last: null, from: rfc3339(start), to: rfc3339(Math.max(Math.ceil(to), start + SPAN_MIN)) };
}

/**
 * How far `last` reaches back, and no further than 1970. Months and years are those of UTC's calendar.
 * @param {string} last @param {number} end @returns {number} Zero for what is no duration.
 */
export function lengthOf(last, end = now()) {
  const [years = 0, months = 0, ...counts] = (DURATION.exec(last) ?? []).slice(1).map((count) => Number(count ?? 0));
  const start = new Date(end);
  const day = start.getUTCDate();
  start.setUTCMonth(start.getUTCMonth() - 12 * years - months);
  // That month is too short for the day.
  if (start.getUTCDate() !== day) start.setUTCDate(0);
  const rest = Object.values(UNITS).reduce((sum, unit, index) => sum + unit * (counts[index] ?? 0), 0);
  return Math.min(end - start.getTime() + rest, end) || 0;
}
