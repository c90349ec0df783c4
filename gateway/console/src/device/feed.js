// What a device's screen knows, kept up to date from the live stream.

import * as api from "../api.js";
import { compareNames } from "../format.js";
import { MINUTE, SECOND, millis, now, rfc3339, sortKey } from "../time.js";
import { addPoints, loadReadings } from "./load.js";
import { HOLD } from "./steps.js";
import { tracesOf } from "./traces.js";

/** More charts than this are slow, and nobody reads them: the filter finds the others. */
const METRICS_MAX = 24;
/** No stream tells of expiry, or of an old point that another gateway has stored. */
const TRUSTED_FOR = MINUTE;
/** The least pause between two such checks, as a multiple of the time that one takes. */
const CHECK_REST = 100;

/** @typedef {{ range: import("./range.js").TimeRange, filter: string, page: api.Query | null }} View A `page` asks for the table. */

export class Feed {
  /** @type {api.Device | null} Null for a device that has no point. */
  device = null;
  /** @type {Map<string, api.Latest>} */
  latest = new Map();
  /** @type {string[]} The metrics that are shown. */
  names = [];
  /** @type {import("./traces.js").Readings} */
  data = { width: 0, metrics: new Map() };
  /** @type {Awaited<ReturnType<typeof api.points>>} */
  page = { points: [], next: null };
  #loadedAt = -Infinity;
  /** How long after the last load the next is due. */
  #pause = 0;

  /** @param {string} id @param {View} view @param {import("./follower.js").Follower} follower @param {AbortSignal} signal */
  constructor(id, view, follower, signal) {
    this.id = id;
    this.view = view;
    this.follower = follower;
    this.signal = signal;
  }

  /** @returns {string[]} The metrics that pass the filter. One that it names exactly comes first. */
  get matches() {
    const { filter } = this.view;
    const part = filter.trim().toLowerCase();
    const names = [...this.latest.keys()].filter((name) => name !== filter && name.toLowerCase().includes(part));
    names.sort(compareNames);
    return this.latest.has(filter) ? [filter, ...names] : names;
  }

  /** @returns {Map<string, import("./traces.js").Trace>} */
  get traces() {
    return tracesOf(this.data, { from: this.view.range.span.from, to: Math.min(now(), this.#heard + HOLD) });
  }

  /** @returns {number} The time of the device's newest point. */
  get #heard() {
    return [...this.latest.values()].reduce((newest, { ts }) => Math.max(newest, millis(ts)), 0);
  }

  /** Takes in the stream's points, and reads from the gateway again where they are not enough. */
  async update() {
    await this.follower.started;
    this.signal.throwIfAborted();
    const { points, hasMissed } = this.follower.take();
    const heard = this.#heard;
    const isKnown = points.every(({ metrics }) => Object.keys(metrics).every((name) => this.latest.has(name)));
    const isPastChanged =
      hasMissed || !isKnown || points.some(({ ts }) => millis(ts) <= Math.min(heard, now() - MINUTE));
    points.forEach((point) => this.#noteLatest(point));
    if (!this.#merge(points, heard) || hasMissed || !isKnown || !this.follower.isConnected) {
      // A summary costs the gateway more, and new points change it little within one bucket.
      const { width } = this.data;
      this.#pause = Math.min(this.#pause, width && Math.max(isPastChanged ? 0 : width, 5 * SECOND), MINUTE);
    }

    const start = performance.now();
    if (start - this.#loadedAt < this.#pause) return;
    await this.#load();
    this.#loadedAt = performance.now();
    this.#pause = Math.max(TRUSTED_FOR, CHECK_REST * (this.#loadedAt - start));
  }

  /**
   * @param {api.Point[]} points @param {number} heard The device's newest time before them.
   * @returns {boolean} Whether what is shown is up to date with them.
   */
  #merge(points, heard) {
    const { range, page } = this.view;
    const { from } = range.span;
    // A point before the range may hold into it.
    const relevant = points.filter(({ ts }) => millis(ts) < (range.fixed?.to ?? Infinity));
    const times = relevant.map(({ ts }) => millis(ts));
    if (page) return !times.some((time) => (page.cursor ? time <= heard : time >= from));
    if (this.data.width) return !times.length;
    // Only the gateway can tell which values a long silence has ended, or a late point revived.
    const hasLapses = [...this.data.metrics.values()].some(({ lapses }) => lapses.length);
    const isDoubtful = times.some((time) => time < from - HOLD || time > heard + HOLD || (hasLapses && time < heard));
    return addPoints(this.data, relevant, from) && !isDoubtful;
  }

  /** @param {api.Point} point */
  #noteLatest({ ts, metrics }) {
    if (this.device) this.device.last_seen = rfc3339(now());
    this.view.range.include(millis(ts));
    for (const [name, value] of Object.entries(metrics)) {
      if (sortKey(ts) >= sortKey(this.latest.get(name)?.ts ?? "")) this.latest.set(name, { ts, value });
    }
  }

  async #load() {
    const { id, signal, view } = this;
    const { devices } = await api.fleet({ device: id }, signal).catch((error) => {
      if (error.status === 404) return { devices: [] };
      throw error;
    });
    const { range, page } = view;
    const device = devices[0] ?? null;
    const latest = new Map(Object.entries(device?.metrics ?? {}));
    const first = { from: "0", order: "asc", limit: "1" };
    const { points: oldest } = range.isAll && latest.size ? await api.points(id, first, signal) : { points: [] };
    [this.device, this.latest] = [device, latest];
    if (oldest.length) range.cover({ from: millis(oldest[0].ts), to: this.#heard });
    const names = (this.names = this.matches.slice(0, METRICS_MAX));
    if (!names.length) return;
    if (page) this.page = await api.points(id, { ...range.query, ...page, metric: names }, signal);
    else {
      // Not `last`, which the gateway counts from its own now: no point may fall between the range and what precedes it.
      const { span } = range;
      const query = { from: rfc3339(span.from), to: range.query.to };
      this.data = await loadReadings({ id, names, span, query, latest, heard: this.#heard, signal });
    }
  }
}
