// Every request to the gateway goes through this file.

import { queryString } from "./route.js";
import { savedToken } from "./token.js";

/** @typedef {number | bigint | boolean | string} Value */
/** @typedef {import("./route.js").Changes} Query */
/** @typedef {{ ts: string, value: Value }} Latest */
/** @typedef {{ ts: string, metrics: Record<string, Value> }} Point */
/** @typedef {{ ts: number[], metrics: Record<string, (Value | null)[]> }} Chunk */
/** @typedef {{ id: string, last_seen: string, tags: Record<string, string>, metrics: Record<string, Latest> }} Device */
/** @typedef {{ ts: string, count: number, avg: number | bigint, min: number | bigint, max: number | bigint, last: Value }} Bucket */
/** @typedef {{ metric: string, skipped: number, buckets: Bucket[] }} Series */
/**
 * @typedef {{ version: string, mqtt: string | null, now: string, uptime_seconds: number, points: number | null,
 *   ignored: Record<string, number> | null, token_kind: "read" | "admin" | null, losses: number }} Status
 */
/** @typedef {{ code: string, count: number, last_at: string }} Cause */
/**
 * @typedef {{ id: string, at: string, sender: string, topic: string, device: string | null, code: string,
 *   reason: string, payload: string, payload_encoding: "utf8" | "base64" }} Reject
 */
/** @typedef {{ examined: number, resolved: number, still_rejected: number, values_stored: number, values_skipped: number }} Replayed */
/**
 * @typedef {{ id: string, state: "pending" | "delivered" | "expired", created: string, expires: string,
 *   delivered: string | null, payload: string }} Command
 */
/** @typedef {{ event: "message", data: Point } | { event: "ready" | "gap" | "failure" }} LiveEvent */

export class ApiError extends Error {
  /** @param {string} message @param {number} status Zero if there was no answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Relative to the page, so that a proxy may serve the gateway under a prefix. @param {string} path @returns {URL} */
export function apiUrl(path) {
  return new URL(`api/v1/${path}`, location.href);
}

/** @type {(value?: unknown) => void} */
let reportUnauthorized;
/** Resolves once the gateway asks for a token, or no longer takes the saved one. */
export const unauthorized = new Promise((resolve) => (reportUnauthorized = resolve));

/** @param {string} path @param {Query} query @param {AbortSignal | null} signal @returns {Promise<Response>} */
function request(path, query, signal, method = "GET") {
  return send(savedToken(), path + queryString(query), signal, method).catch((error) => {
    if (error.status === 401) reportUnauthorized();
    throw error;
  });
}

/** @param {string | null} token @param {string} target @param {AbortSignal | null} signal @returns {Promise<Response>} */
async function send(token, target, signal, method = "GET") {
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
  const response = await fetch(apiUrl(target), { method, headers, signal, cache: "no-store" }).catch(() => {
    throw new ApiError("The gateway cannot be reached.", 0);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(
    `The gateway answered ${response.status}: ${problem.detail ?? response.statusText}`,
    response.status,
  );
}

/** @param {Parameters<typeof request>} parts @returns {Promise<any>} */
async function json(...parts) {
  return parseExactly(await (await request(...parts)).text());
}

/** Integers that a double would round become bigints. @param {string} text @returns {any} */
function parseExactly(text) {
  if (!/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, /** @type {{ source: string } | undefined} */ context = undefined) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    if (!context) throw new Error("This browser is too old to show 64-bit integers exactly.");
    return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
  });
}

/** @param {string} id @param {string} part @returns {string} */
function devicePath(id, part) {
  return `devices/${encodeURIComponent(id)}/${part}`;
}

/** @param {AbortSignal} signal @returns {Promise<Status>} */
export const status = (signal) => json("status", {}, signal);

/** Tries a token. @param {string} token @returns {Promise<Status>} */
export const statusFor = async (token) => (await send(token, "status", null)).json();

/**
 * One device's loss must not hide all the others. The page warns of losses as a whole.
 * @param {Query} query @param {AbortSignal} signal @returns {Promise<{ devices: Device[], next: string | null }>}
 */
export const fleet = (query, signal) => json("latest", { ...query, partial: "true" }, signal);

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<{ points: Point[], next: string | null }>} */
export const points = (id, query, signal) => json(devicePath(id, "points"), query, signal);

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<{ chunks: Chunk[], next: string | null }>} */
export const columns = (id, query, signal) =>
  json(devicePath(id, "points"), { ...query, format: "columns", epoch: "ms" }, signal);

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<Blob>} */
export const csv = async (id, query, signal) =>
  (await request(devicePath(id, "points"), { ...query, format: "csv" }, signal)).blob();

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<{ commands: Command[], next: string | null }>} */
export const commands = (id, query, signal) => json(devicePath(id, "commands"), query, signal);

/** @param {Query} query @param {AbortSignal} signal @returns {Promise<{ series: Series[] }>} */
export const aggregate = (query, signal) => json("aggregate", query, signal);

/** @param {Query} query @param {AbortSignal} signal @returns {Promise<{ rejects: Reject[], next: string | null, evicted: number }>} */
export const rejects = (query, signal) => json("rejects", query, signal);

/** @param {AbortSignal} signal @returns {Promise<{ causes: Cause[] }>} */
export const causes = (signal) => json("rejects/causes", {}, signal);

/** Without a signal: leaving the screen should not stop a replay. @returns {Promise<Replayed>} */
export const replay = () => json("rejects/replay", {}, null, "POST");

/**
 * A device's server-sent events, read with `fetch` since EventSource can send no header.
 * @param {string} id @param {AbortSignal} signal @returns {AsyncGenerator<LiveEvent>}
 */
export async function* live(id, signal) {
  const response = await request(devicePath(id, "live"), { wait: "true" }, signal);
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const block of blocks) {
      const lines = block.split("\n");
      const [event = "message", data] = ["event:", "data:"].map((field) =>
        lines
          .find((line) => line.startsWith(field))
          ?.slice(field.length)
          .trim(),
      );
      if (data) yield /** @type {LiveEvent} */ ({ event, data: parseExactly(data) });
    }
  }
}
