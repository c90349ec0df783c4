// The red bars above every screen.

import { connectionFault, onConnectionChange } from "./connection.js";
import { h, refill } from "./dom.js";
import { localTime, now } from "./time.js";

const DAMAGE =
  "Damage has cost this store points. Devices or their latest values may be missing, and charts of the lost times fail. " +
  "“saltline losses” names them.";

export class Warnings {
  #damage = h("div", { class: "banner error damage", role: "alert" }, DAMAGE);
  #offline = h("div", { class: "banner error offline", role: "alert" });
  #since = "";
  element = h("div", { class: "warnings" });

  /** @param {AbortSignal} signal */
  constructor(signal) {
    onConnectionChange(() => this.#showConnection(), signal);
  }

  /** @param {number} losses */
  showLosses(losses) {
    this.#toggle(this.#damage, losses > 0);
  }

  #showConnection() {
    const fault = connectionFault();
    this.#since = fault ? this.#since || localTime(now()) : "";
    document.documentElement.classList.toggle("disconnected", Boolean(fault));
    refill(this.#offline, h("strong", {}, "Not connected"), ` since ${this.#since}. ${fault?.message}`);
    this.#toggle(this.#offline, Boolean(fault));
  }

  /** @param {HTMLElement} bar @param {boolean} isShown */
  #toggle(bar, isShown) {
    if (!isShown) bar.remove();
    else if (!bar.isConnected) this.element.append(bar);
  }
}
