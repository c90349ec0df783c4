// Whether something that is read again and again can still be trusted.

import { localTime, now } from "../time.js";

export class Updates {
  /** @type {number | null} */
  #last = null;
  /** @type {Error | null} */
  #error = null;
  /** By a clock that is never set back. */
  #waitingSince = performance.now();

  /** @param {number} patience How long it may go without an update. A request that hangs gives no error. */
  constructor(patience) {
    this.patience = patience;
  }

  succeed() {
    [this.#last, this.#error, this.#waitingSince] = [now(), null, performance.now()];
  }

  /** @param {Error} error */
  fail = (error) => {
    this.#error = error;
  };

  /** @returns {string} Empty while all is well. */
  get problem() {
    if (!this.#error && performance.now() - this.#waitingSince < this.patience) return "";
    const since = this.#last === null ? "Not loaded." : `Not updated since ${localTime(this.#last)}.`;
    return `${since} ${this.#error?.message ?? "The gateway is slow to answer."}`;
  }
}
