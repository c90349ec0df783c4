// Work that repeats, or that newer work replaces.

import { isConnected, onConnectionChange } from "./connection.js";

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

/** Also ends when the connection or the tab comes back. @param {number} length @param {AbortSignal} signal */
async function pauseFor(length, signal) {
  const over = new AbortController();
  signal.addEventListener("abort", () => over.abort(), { signal: over.signal });
  onConnectionChange(() => isConnected() && over.abort(), over.signal);
  document.addEventListener("visibilitychange", () => document.hidden || over.abort(), { signal: over.signal });
  if (!signal.aborted) await sleep(length, over.signal);
  over.abort();
}

/**
 * Runs `task` now and again after each pause, but not in a hidden tab.
 * A slow task gets longer pauses, so that an open console never keeps a gateway busy.
 * @param {number} pause @param {AbortSignal} signal
 * @param {() => Promise<void>} task @param {(error: Error) => void} onError
 * @param {number} rest The least pause, as a multiple of the time that the task takes.
 */
export async function repeat(pause, signal, task, onError, rest = 3) {
  for (let isFirst = true, tookBefore = 0; !signal.aborted; isFirst = false) {
    const start = performance.now();
    if (isFirst || !document.hidden) await task().catch((error) => signal.aborted || onError(error));
    const took = performance.now() - start;
    // One slow run may have been a stall, and says nothing of what the task costs.
    await pauseFor(Math.max(pause, rest * Math.min(took, tookBefore)), signal);
    tookBefore = took;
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
