// The parts of the gateway's API that the console uses.

import { request, stream } from "./http.js";
import { queryString } from "./route.js";

export { ApiError, apiUrl } from "./exchange.js";

/** @typedef {number | bigint | boolean | string} Value */
/** @typedef {import("./route.js").Changes} Query */
/** @typedef {{ ts: string, value: Value }} Latest */
/** @typedef {{ ts: string, metrics: Record<string, Value> }} Point */
/** @typedef {{ ts: number[], metrics: Record<string, (Value | null)[]> }} Chunk */
/** @typedef {{ id: string, last_seen: string | null, tags: Record<string, string>, metrics: Record<string, Latest> }} Device */
/**
 * @typedef {{ ts: string, count: number, avg: number | bigint, min: number | bigint, max: number | bigint, last: Value,
 *   time_avg?: number | null, covered?: number }} Bucket
 */
/** @typedef {{ device: string, metric: string, skipped: number, buckets: Bucket[] }} Series */
/**
 * @typedef {{ version: string, http: string, mqtt: string | null, mqtts: string | null, now: string,
 *   uptime_seconds: number, points: number | null, ignored: Record<string, number> | null,
 *   token_kind: "read" | "admin" | null, losses: number }} Status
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
/** @typedef {{ at: string, topic: string, payload: string, payload_encoding: "utf8" | "base64", values: number }} Message */
/** @typedef {{ event: "message", data: Point } | { event: "ready" | "gap" | "deleted" | "failure" }} LiveEvent */
/** @typedef {{ tag?: string[], prefix?: string, device?: string[] }} Selection */
/**
 * @typedef {Selection & { kind: "chart" | "tiles", metric: string, title?: string, unit?: string, threshold?: number,
 *   silent?: string }} Panel
 */
/** @typedef {{ name: string, last?: string, panels: Panel[] }} Board */
/**
 * @typedef {Selection & { when?: string, for?: string, clear?: string, hold?: string, silent?: string, webhook?: string,
 *   format?: string, topic?: string }} AlertDefinition
 */
/**
 * @typedef {AlertDefinition & { name: string, firing: number, muted_until: string | null, configured: boolean,
 *   failure: string | null }} Alert
 */
/**
 * @typedef {{ id: string, alert: string, device: string, state: "firing" | "resolved", since: string, until: string | null,
 *   ended: "cleared" | "lapsed" | "removed" | null, metric: string | null, value: Value | null,
 *   acknowledged: string | null }} Incident
 */

/**
 * @param {string} path @param {Query} query @param {AbortSignal | null} signal @param {unknown} body Sent as JSON.
 * @returns {Promise<any>} Null for an empty answer.
 */
async function json(path, query, signal, method = "GET", body = undefined) {
  const text = await request({ target: path + queryString(query), method, body }, signal, (answer) => answer.text());
  return text ? parseExactly(text) : null;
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
export const statusFor = (token) => request({ target: "status", token }, null, (answer) => answer.json());

/**
 * One device's loss must not hide all the others. The page warns of losses as a whole.
 * @param {Query} query @param {AbortSignal} signal @returns {Promise<{ devices: Device[], next: string | null }>}
 */
export const fleet = (query, signal) => json("latest", { ...query, partial: "true" }, signal);

/** @param {Query} query @param {AbortSignal} signal @returns {Promise<{ total: number, skipped: number }>} */
export const fleetSize = (query, signal) =>
  json("devices", { ...query, total: "true", limit: "1", partial: "true" }, signal);

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<{ points: Point[], next: string | null }>} */
export const points = (id, query, signal) => json(devicePath(id, "points"), query, signal);

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<{ chunks: Chunk[], next: string | null }>} */
export const columns = (id, query, signal) =>
  json(devicePath(id, "points"), { ...query, format: "columns", epoch: "ms" }, signal);

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<Blob>} */
export const csv = (id, query, signal) =>
  request({ target: devicePath(id, "points") + queryString({ ...query, format: "csv" }) }, signal, (answer) =>
    answer.blob(),
  );

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<{ commands: Command[], next: string | null }>} */
export const commands = (id, query, signal) => json(devicePath(id, "commands"), query, signal);

/** @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<{ messages: Message[], next: string | null, keep: string | null }>} */
export const messages = (id, query, signal) => json(devicePath(id, "messages"), query, signal);

/** @param {Query} query @param {AbortSignal} signal @returns {Promise<{ series: Series[] }>} */
export const aggregate = (query, signal) => json("aggregate", query, signal);

/** @param {Query} query @param {AbortSignal} signal @returns {Promise<{ rejects: Reject[], next: string | null, evicted: number }>} */
export const rejects = (query, signal) => json("rejects", query, signal);

/** @param {AbortSignal} signal @returns {Promise<{ causes: Cause[], cursor: string }>} */
export const causes = (signal) => json("rejects/causes", {}, signal);

/** Without a signal: leaving the screen should not stop a replay. @returns {Promise<Replayed>} */
export const replay = () => json("rejects/replay", {}, null, "POST");

/** @param {string} id @returns {Promise<null>} */
export const dismissReject = (id) => json(`rejects/${id}`, {}, null, "DELETE");

/** @param {Query} query @returns {Promise<{ dismissed: number }>} */
export const dismissRejects = (query) => json("rejects", query, null, "DELETE");

/** @param {Query} query @param {AbortSignal} signal @returns {Promise<{ devices: Omit<Device, "metrics">[], next: string | null }>} */
export const devices = (query, signal) => json("devices", { ...query, partial: "true" }, signal);

/** @param {{ kind: "read", scope: string, name: string }} wanted @returns {Promise<{ token: string }>} */
export const createToken = (wanted) => json("tokens", {}, null, "POST", wanted);

/** @param {string} name @returns {string} */
const boardPath = (name) => `boards/${encodeURIComponent(name)}`;

/** @param {AbortSignal} signal @returns {Promise<{ boards: Board[] }>} */
export const boards = (signal) => json("boards", {}, signal);

/** @param {string} name @param {AbortSignal | null} signal @returns {Promise<Board>} */
export const board = (name, signal) => json(boardPath(name), {}, signal);

/** @param {Board} board */
export const saveBoard = (board) => json(boardPath(board.name), {}, null, "PUT", board);

/** @param {string} name */
export const deleteBoard = (name) => json(boardPath(name), {}, null, "DELETE");

/** @param {string} name @returns {string} */
const alertPath = (name) => `alerts/${encodeURIComponent(name)}`;

/** @param {AbortSignal} signal @returns {Promise<{ alerts: Alert[] }>} */
export const alerts = (signal) => json("alerts", {}, signal);

/** @param {string} name @returns {Promise<Alert>} */
export const alert = (name) => json(alertPath(name), {}, null);

/** @param {string} name @param {AlertDefinition} definition */
export const saveAlert = (name, definition) => json(alertPath(name), {}, null, "PUT", definition);

/** @param {string} name */
export const deleteAlert = (name) => json(alertPath(name), {}, null, "DELETE");

/**
 * @param {string} name @param {AlertDefinition} definition @param {Query} query @param {AbortSignal} signal
 * @returns {Promise<{ incidents: Incident[], total: number }>}
 */
export const tryAlert = (name, definition, query, signal) =>
  json(`${alertPath(name)}/try`, query, signal, "POST", definition);

/** @param {string} name @param {string} length */
export const mute = (name, length) => json(`${alertPath(name)}/mute`, { for: length }, null, "POST");

/** @param {string} name */
export const unmute = (name) => json(`${alertPath(name)}/mute`, {}, null, "DELETE");

/** @param {Query} query @param {AbortSignal} signal @returns {Promise<{ incidents: Incident[], next: string | null }>} */
export const incidents = (query, signal) => json("incidents", query, signal);

/** @param {string} id */
export const acknowledge = (id) => json(`incidents/${id}/acknowledge`, {}, null, "POST");

/**
 * A device's server-sent events, read with `fetch` since EventSource can send no header.
 * They end only with `signal`: a lost stream gives `failure`, and `ready` once it is open again.
 * @param {string} id @param {AbortSignal} signal @returns {AsyncGenerator<LiveEvent>}
 */
export async function* live(id, signal) {
  let rest = "";
  for await (const text of stream(`${devicePath(id, "live")}?wait=true`, signal)) {
    if (text === null) yield { event: "failure" };
    const blocks = text === null ? [] : (rest + text).split("\n\n");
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
