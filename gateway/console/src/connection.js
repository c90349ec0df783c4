// Whether what the console shows can be up to date.

/** @type {Map<object, Error>} What is wrong, for each part that ought to hear from the gateway. */
const faults = new Map();
const changes = new EventTarget();

/** @returns {boolean} */
export const isConnected = () => !faults.size;

/** @returns {Error | null} */
export const connectionFault = () => [...faults.values()][0] ?? null;

/** @param {() => unknown} listener @param {AbortSignal} signal */
export function onConnectionChange(listener, signal) {
  changes.addEventListener("change", listener, { signal });
}

/** @param {object} source @param {Error | null} fault Null if it hears from the gateway, or no longer has to. */
export function report(source, fault) {
  const before = connectionFault()?.message;
  if (fault) faults.set(source, fault);
  else faults.delete(source);
  if (connectionFault()?.message !== before) changes.dispatchEvent(new Event("change"));
}
