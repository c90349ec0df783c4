// The number of incidents that are firing, in the top bar.

import * as api from "../api.js";
import { compact } from "../format.js";
import { repeat } from "../tasks.js";
import { SECOND } from "../time.js";

/** @param {HTMLElement} link @param {AbortSignal} signal */
export function showFiring(link, signal) {
  const update = async () => {
    const firing = (await api.alerts(signal)).alerts.reduce((sum, alert) => sum + alert.firing, 0);
    if (firing) link.dataset.firing = compact(firing);
    else delete link.dataset.firing;
  };
  // The last count stays, and the bar below says that the console is not connected.
  repeat(5 * SECOND, signal, update, () => {});
}
