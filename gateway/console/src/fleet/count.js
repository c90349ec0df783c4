// How many devices are selected, and which of them are in sight.

import * as api from "../api.js";
import { counted } from "../format.js";
import { SECOND } from "../time.js";

/** Counting reads every selected device, so it is done less often than a page is read. */
const RECOUNT_AFTER = 15 * SECOND;

export class DeviceCount {
  #last = { shape: "", at: 0, total: 0, skipped: 0 };

  /**
   * @param {api.Query} query With the page's cursor. @param {Awaited<ReturnType<typeof api.fleet>>} page
   * @param {AbortSignal} signal @returns {Promise<string>}
   */
  async describe(query, { devices, next }, signal) {
    if (!next && !query.cursor) return counted(devices.length, "device");
    const shape = JSON.stringify([query, devices.length, next]);
    if (shape !== this.#last.shape || performance.now() - this.#last.at > RECOUNT_AFTER) {
      this.#last = { ...(await api.fleetSize(query, signal)), shape, at: performance.now() };
    }
    const { total, skipped } = this.#last;
    const [first, last] = [skipped + 1, skipped + devices.length];
    return `${first.toLocaleString("en")} to ${last.toLocaleString("en")} of ${counted(Math.max(total, last), "device")}`;
  }
}
