import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const GATEWAY = process.env.SALTLINE_URL;
export const MARKUP = "<img src=x onerror=alert(1)>";
const TIMEOUT = 90_000;

const executablePath = process.env.PATH.split(path.delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => path.join(folder, name)))
  .find(existsSync);
assert.ok(executablePath, "there is no chromium on PATH");
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/** A test with a page of its own. It also fails on a script error, a dialog, a breach of the policy or an outside request. */
export function browserTest(name, run, options = {}) {
  test(name, async () => {
    const context = await browser.newContext({ baseURL: GATEWAY, timezoneId: "Asia/Kolkata", ...options });
    context.setDefaultTimeout(TIMEOUT);
    const faults = [];
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("dialog", (dialog) => faults.push("a dialog") && dialog.dismiss());
    context.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
    context.on("request", (request) => request.url().includes("//127.0.0.1:") || faults.push(request.url()));
    try {
      await run(await context.newPage());
    } finally {
      await context.close();
      assert.deepEqual(faults, []);
    }
  });
}

/** Waits until `read` gives `expected`. */
export async function eventually(read, expected) {
  for (const end = Date.now() + TIMEOUT; ; await sleep(50)) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

export const texts = (page, selector) => () => page.locator(selector).allTextContents();
export const devicePage = (id, query = "") => `/#/devices/${encodeURIComponent(id)}${query && "?"}${query}`;
export const deviceApi = (id, part) => `${GATEWAY}/api/v1/devices/${encodeURIComponent(id)}/${part}`;

async function send(method, url, body) {
  const response = await fetch(url, { method, body: typeof body === "string" ? body : JSON.stringify(body) });
  assert.equal(response.status, 204, await response.text());
}

export const write = (id, points) => send("POST", deviceApi(id, "points"), points);
export const tag = (id, tags) => send("PUT", deviceApi(id, "tags"), tags);
