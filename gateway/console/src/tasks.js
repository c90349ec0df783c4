// Work that repeats, or that newer work replaces.

/** Ends early if `signal` aborts. @param {number} length @param {AbortSignal} signal @returns {Promise<void>} */
export function sleep(length, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : length);
    signal.addEventListener("abort", wake);
  });
}

/**
 * Runs `task` now and again after each pause, but not in a hidden tab.
 * A slow task gets longer pauses, so that an open console never keeps a gateway busy.
 * @param {number} pause @param {AbortSignal} signal
 * @param {() => Promise<void>} task @param {(error: Error) => void} onError
 * @param {number} rest The least pause, as a multiple of the time that the task took.
 */
export async function repeat(pause, signal, task, onError, rest = 3) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    const start = performance.now();
    if (isFirst || !document.hidden) await task().catch((error) => signal.aborted || onError(error));
    await sleep(Math.max(pause, rest * (performance.now() - start)), signal);
  }
}

/** Each call of the result gives a new signal and aborts the last. @param {AbortSignal} parent @returns {() => AbortSignal} */
export function turns(parent) {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return AbortSignal.any([parent, controller.signal]);
  };
}
