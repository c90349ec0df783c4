// The range of time that a device's screen shows: the last so long, or between two times.

import { DAY, HOUR, MINUTE, SECOND, now, rfc3339 } from "../time.js";

/** @typedef {{ from: number, to: number }} Span In milliseconds. */
/** @typedef {{ last: string | null, from: string | null, to: string | null }} RangeQuery */

export const PRESETS = ["15m", "1h", "6h", "24h", "7d", "30d", "365d"];
const DEFAULT = "1h";
const SPAN_MIN = 10;
const TIME_MAX = Date.UTC(2262, 0);
const UNITS = new Map([
  ["s", SECOND],
  ["m", MINUTE],
  ["h", HOUR],
  ["d", DAY],
]);

export class TimeRange {
  /** @param {URLSearchParams} params What makes no range gives the last hour, and a `problem`. */
  constructor(params) {
    const [last, from, to] = ["last", "from", "to"].map((name) => params.get(name));
    const fixed = { from: Date.parse(from ?? ""), to: Date.parse(to ?? "") };
    /** @type {Span | null} */
    this.fixed = 0 <= fixed.from && fixed.from < fixed.to && fixed.to <= TIME_MAX ? fixed : null;
    this.last = last && lengthOf(last) ? last : DEFAULT;
    const isUnderstood = this.fixed || (!from && !to && (last ?? DEFAULT) === this.last);
    this.problem = isUnderstood
      ? ""
      : "This link's range is neither like last=6h nor a from and a later to, so the last hour is shown.";
  }

  /** @returns {Span} */
  get span() {
    const to = now();
    return this.fixed ?? { from: Math.max(0, to - lengthOf(this.last)), to };
  }

  /** @returns {RangeQuery} */
  get query() {
    return this.fixed ? between(this.fixed) : { last: this.last, from: null, to: null };
  }

  /** @returns {RangeQuery} The shortest preset that is about as long as this. */
  get following() {
    const { from, to } = this.span;
    return { last: PRESETS.find((last) => lengthOf(last) * 1.1 >= to - from) ?? "365d", from: null, to: null };
  }

  /** A range that follows the clock has no end. @param {number} time @returns {boolean} */
  has(time) {
    return time >= this.span.from && time < (this.fixed?.to ?? Infinity);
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

/** @param {string} last @returns {number} Zero for what is no duration. */
export function lengthOf(last) {
  const [, count = 0, unit = ""] = /^(\d{1,5})([smhd])$/.exec(last) ?? [];
  return Number(count) * (UNITS.get(unit) ?? 0);
}
