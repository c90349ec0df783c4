// Requests, streams and the heartbeat. The last two never keep quiet, so they tell whether the console is connected.

import { report } from "./connection.js";
import { Exchange, asApiError } from "./exchange.js";
import { sleep } from "./tasks.js";
import { SECOND } from "./time.js";
import { savedToken } from "./token.js";

/** A stream has a keep-alive every five seconds. */
const QUIET_MAX = 11 * SECOND;
/** While there is no connection, an attempt that gets lost must not delay the one that would succeed. */
const RETRY_QUIET_MAX = 3 * SECOND;
/** Longer, since behind a load balancer only one of the gateways can confirm that it is at work on a request. */
const REQUEST_QUIET_MAX = 30 * SECOND;
/** A browser has six connections for a host. Slow queries must leave one for a stream, and one for the heartbeat. */
const REQUESTS_MAX = 4;
const STREAM_LOST = "Live points do not get through.";

/** @type {(value?: unknown) => void} */
let reportUnauthorized;
/** Resolves once the gateway asks for a token, or no longer takes the saved one. */
export const unauthorized = new Promise((resolve) => (reportUnauthorized = resolve));

/** Aborted while the heartbeat has no answer. That ends every request and stream, and fails new ones at once. */
let reachable = new AbortController();
let running = 0;
/** @type {((value?: unknown) => void)[]} */
const waiting = [];

/** @param {unknown} cause @returns {import("./exchange.js").ApiError} */
function failure(cause) {
  const error = asApiError(cause);
  if (error.status === 401) reportUnauthorized();
  return error;
}

/**
 * @template Body
 * @param {Omit<import("./exchange.js").Call, "token"> & { token?: string }} call A `token` is tried in place of the saved one.
 * @param {AbortSignal | null} signal @param {(response: Response) => Promise<Body>} read @returns {Promise<Body>}
 */
export async function request(call, signal, read) {
  if (running < REQUESTS_MAX) running++;
  else await new Promise((resolve) => waiting.push(resolve));
  const exchange = new Exchange(REQUEST_QUIET_MAX, [signal, reachable.signal]);
  try {
    exchange.allowLongWork();
    return await read(await exchange.send({ token: savedToken(), ...call }));
  } catch (error) {
    throw failure(error);
  } finally {
    exchange.end();
    const next = waiting.shift();
    if (next) next();
    else running--;
  }
}

/** Asks for something that a working gateway answers at once. @param {string} target @param {AbortSignal} signal @returns {Promise<any>} */
export async function heartbeat(target, signal) {
  const exchange = new Exchange(reachable.signal.aborted ? RETRY_QUIET_MAX : QUIET_MAX, [signal]);
  let fault = null;
  try {
    return await (await exchange.send({ target, token: savedToken() })).json();
  } catch (error) {
    throw (fault = failure(error));
  } finally {
    exchange.end();
    if (fault?.status === 0) reachable.abort();
    else if (reachable.signal.aborted) reachable = new AbortController();
    report(heartbeat, fault?.status === 401 ? null : fault);
  }
}

/**
 * A stream's text, and a null each time that it is lost. It is opened again until `signal` aborts.
 * @param {string} target @param {AbortSignal} signal @returns {AsyncGenerator<string | null>}
 */
export async function* stream(target, signal) {
  const source = {};
  let isLost = false;
  try {
    while (!signal.aborted) {
      const exchange = new Exchange(QUIET_MAX, [signal, reachable.signal]);
      try {
        const { body } = await exchange.send({ target, token: savedToken() }, isLost ? RETRY_QUIET_MAX : QUIET_MAX);
        const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
        for (let read = await reader.read(); !read.done; read = await reader.read()) {
          isLost = false;
          report(source, null);
          yield read.value;
        }
      } catch (cause) {
        const error = failure(cause);
        // A refusal is no fault of the connection.
        isLost = error.status === 0 && !signal.aborted;
        report(source, !isLost ? null : reachable.signal.aborted ? error : new Error(STREAM_LOST));
      } finally {
        exchange.end();
      }
      yield null;
      await sleep(SECOND, signal);
    }
  } finally {
    report(source, null);
  }
}
