// What a device's screen knows, kept up to date from the live stream.

import * as api from "../api.js";
import { MINUTE, SECOND, millis, now, rfc3339, sortKey } from "../time.js";
import { addPoints, loadReadings } from "./load.js";

/** More charts than this are slow, and nobody reads them: the filter finds the others. */
export const METRICS_MAX = 24;

/** @typedef {{ range: import("./range.js").TimeRange, filter: string, page: api.Query | null }} View A `page` asks for the table. */

export class Feed {
  /** @type {api.Device | null} Null for a device that has no point. */
  device = null;
  /** @type {Map<string, api.Latest>} */
  latest = new Map();
  /** @type {string[]} The metrics that are shown. */
  names = [];
  /** @type {import("./traces.js").Readings} */
  data = { width: 0, readings: new Map(), notes: new Map() };
  /** @type {Awaited<ReturnType<typeof api.points>>} */
  page = { points: [], next: null };
  #isStale = true;
  #loadedAt = -Infinity;

  /** @param {string} id @param {View} view @param {import("./follower.js").Follower} follower @param {AbortSignal} signal */
  constructor(id, view, follower, signal) {
    this.id = id;
    this.view = view;
    this.follower = follower;
    this.signal = signal;
  }

  /** @returns {string[]} The metrics that pass the filter. */
  get matches() {
    const names = [...this.latest.keys()].filter((name) => name.toLowerCase().includes(this.view.filter.toLowerCase()));
    return names.sort(new Intl.Collator("en", { numeric: true }).compare);
  }

  /** Takes in the stream's points, and reads from the gateway again where they are not enough. */
  async update() {
    await this.follower.started;
    this.signal.throwIfAborted();
    const { range, page } = this.view;
    const { points, hasMissed } = this.follower.take();
    const isKnown = points.every(({ metrics }) => Object.keys(metrics).every((name) => this.latest.has(name)));
    points.forEach((point) => this.#noteLatest(point));
    const isMerged =
      page || this.data.width
        ? Boolean(page?.cursor) || !points.some(({ ts }) => range.has(millis(ts)))
        : addPoints(this.data, points, range);
    this.#isStale ||= hasMissed || !isKnown || !isMerged || !this.follower.isConnected;

    // A summary changes little within one bucket, and costs the gateway more.
    const pause = this.data.width && Math.min(Math.max(this.data.width, 5 * SECOND), MINUTE);
    if (!this.#isStale || performance.now() - this.#loadedAt < pause) return;
    await this.#load();
    [this.#isStale, this.#loadedAt] = [false, performance.now()];
  }

  /** @param {api.Point} point */
  #noteLatest({ ts, metrics }) {
    if (this.device) this.device.last_seen = rfc3339(now());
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
    this.device = devices[0] ?? null;
    this.latest = new Map(Object.entries(this.device?.metrics ?? {}));
    const names = (this.names = this.matches.slice(0, METRICS_MAX));
    if (!names.length) return;
    if (view.page) this.page = await api.points(id, { ...view.range.query, ...view.page, metric: names }, signal);
    else this.data = await loadReadings({ id, range: view.range, names, signal }, this.latest);
  }
}
