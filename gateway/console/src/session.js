// What the gateway says of itself and of this tab's token. Asking for it again and again is the heartbeat.

import { heartbeat } from "./http.js";
import { repeat } from "./tasks.js";
import { SECOND, millis, setClock } from "./time.js";

/** @typedef {import("./api.js").Status} Status */

/** @type {Status | null} */
let status = null;

/** Also on a gateway that asks for no tokens. No screen opens before this is known. @returns {boolean} */
export const isAdmin = () => status?.token_kind !== "read";

/** @param {(status: Status | null) => void} onStatus Null for no answer. @param {AbortSignal} signal */
export function watchStatus(onStatus, signal) {
  const ask = async () => {
    const answer = (status = /** @type {Status} */ (await heartbeat("status", signal)));
    setClock(millis(answer.now));
    onStatus(answer);
  };
  repeat(2 * SECOND, signal, ask, () => onStatus(null), 0);
}
