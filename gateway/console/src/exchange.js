// One request and its answer, given up once there has been no sign of life for too long.

import { SECOND } from "./time.js";

const ASK_EVERY = 3 * SECOND;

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

/** @typedef {{ target: string, token: string | null, method?: string, body?: unknown }} Call */

export class Exchange {
  #id = String(Math.floor(Math.random() * Number.MAX_SAFE_INTEGER));
  #ending = new AbortController();
  #quietMax;
  #quiet = 0;
  #asking = 0;

  /** @param {number} quietMax @param {(AbortSignal | null)[]} signals Each of them ends it. */
  constructor(quietMax, signals) {
    this.#quietMax = quietMax;
    for (const signal of signals) {
      if (signal?.aborted) this.end();
      signal?.addEventListener("abort", () => this.end(), { signal: this.#ending.signal });
    }
  }

  /** Takes the gateway's word that it is still at work for a sign of life. */
  allowLongWork() {
    const ask = async () => {
      const url = apiUrl(`../../healthz?request=${this.#id}`);
      const answer = await fetch(url, { signal: this.#ending.signal, cache: "no-store" });
      if ((await answer.text()).startsWith("ok")) this.#wait(this.#quietMax);
    };
    this.#asking = setInterval(() => ask().catch(() => {}), ASK_EVERY);
  }

  /** @param {Call} call @param {number} firstWait For the body to begin. @returns {Promise<Response>} A successful one. */
  async send({ target, token, method, body }, firstWait = this.#quietMax) {
    const headers = new Headers({ "saltline-request-id": this.#id });
    if (token) headers.set("authorization", `Bearer ${token}`);
    if (body !== undefined) headers.set("content-type", "application/json");
    const options = { method, headers, body: JSON.stringify(body), signal: this.#ending.signal };
    this.#wait(firstWait);
    const response = await fetch(apiUrl(target), { ...options, cache: "no-store" });
    if (!response.ok) throw await refusal(response);
    const watch = new TransformStream({
      transform: (bytes, stream) => {
        this.#wait(this.#quietMax);
        stream.enqueue(bytes);
      },
    });
    return new Response(response.body?.pipeThrough(watch), { headers: response.headers });
  }

  end() {
    clearTimeout(this.#quiet);
    clearInterval(this.#asking);
    this.#ending.abort();
  }

  /** @param {number} length */
  #wait(length) {
    clearTimeout(this.#quiet);
    this.#quiet = setTimeout(() => this.end(), length);
  }
}

/** @param {unknown} error From sending or reading. @returns {ApiError} */
export function asApiError(error) {
  return error instanceof ApiError ? error : new ApiError("The gateway cannot be reached.", 0);
}

/** @param {Response} response @returns {Promise<ApiError>} */
async function refusal(response) {
  const { status, statusText } = response;
  const detail = (await response.json().catch(() => null))?.detail;
  if (!detail && status >= 500) return new ApiError(`The gateway cannot be reached: a proxy answered ${status}.`, 0);
  return new ApiError(`The gateway answered ${status}: ${detail ?? statusText}`, status);
}
