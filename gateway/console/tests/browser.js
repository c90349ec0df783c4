// What the tests share: one browser, and one gateway for those that need none of their own.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, firefox } from "playwright-core";
import { TIMEOUT, startGateway } from "./gateway.js";

export const MARKUP = "<img src=x onerror=alert(1)>";
const IS_FIREFOX = process.env.SALTLINE_TEST_BROWSER === "firefox";
/** Tests spend much of their time waiting for the console to ask again. Firefox's windows take the focus from each other. */
const FILES_AT_ONCE = IS_FIREFOX ? 1 : 3;

const endings = [];
// The charts must not mind which zone the gateway has.
export const shared = await startGateway({ after: (end) => endings.push(end) }, ["--timezone", "America/St_Johns"]);
export const GATEWAY = (process.env.SALTLINE_URL = shared.url);

function find(...names) {
  const places = process.env.PATH.split(path.delimiter).flatMap((folder) =>
    names.map((name) => path.join(folder, name)),
  );
  return places.find(existsSync) ?? assert.fail(`there is no ${names[0]} on PATH`);
}

function launch() {
  if (IS_FIREFOX) {
    // Playwright's profile turns telemetry and updates off. This channel drives a stock Firefox, over WebDriver BiDi.
    // Playwright 1.65 and 1.66 send it `emulation.setMediaFeaturesOverride`, which Firefox ESR 153 does not know.
    return firefox.launch({ channel: "moz-firefox", executablePath: find("firefox-esr", "firefox") });
  }
  const [args, ignoreDefaultArgs] = [["--disable-gpu", "--disable-quic"], ["--disable-back-forward-cache"]];
  return chromium.launch({ executablePath: find("chromium", "chromium-browser"), args, ignoreDefaultArgs });
}

let browser;
const declared = [];

/** Files run side by side, and the tests of one file in order. */
export async function runFiles(names) {
  try {
    const files = [];
    for (const name of names) {
      await import(`./${path.basename(name)}`);
      files.push([name, declared.splice(0)]);
    }
    browser = await launch();
    endings.push(() => browser.close());
    await test("the console", { concurrency: FILES_AT_ONCE }, async (suite) => {
      const runFile = (tests) => async (file) => {
        for (const one of tests) await file.test(...one);
      };
      await Promise.all(files.map(([name, tests]) => suite.test(name, runFile(tests))));
    });
  } finally {
    for (const end of endings.reverse()) await end();
  }
}

/**
 * A test with a page of its own. It also fails on a script error, a dialog, a breach of the policy or an outside request.
 * `chromiumFor` names what it needs that cannot be had in Firefox.
 */
export function browserTest(name, run, { chromiumFor, ...options } = {}) {
  if (!new RegExp(process.env.SALTLINE_TEST_ONLY ?? "").test(name)) return;
  const skip = IS_FIREFOX && chromiumFor && `it needs Chromium for ${chromiumFor}`;
  declared.push([name, { skip }, (t) => withPage(options, (page) => run(page, t))]);
}

async function withPage(options, run) {
  const context = await browser.newContext({ baseURL: GATEWAY, timezoneId: "Asia/Kolkata", ...options });
  context.setDefaultTimeout(TIMEOUT);
  const faults = [];
  // Firefox logs it when an answer is given up halfway, also if the script catches that.
  const isNoise = ({ stack }) => stack.startsWith("Failed to read data from the ReadableStream");
  context.on("weberror", (event) => isNoise(event.error()) || faults.push(event.error().stack));
  context.on("dialog", (dialog) => faults.push("a dialog") && dialog.dismiss());
  context.on("console", (line) => /Content.Security.Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  context.on("request", (request) => request.url().includes("//127.0.0.1:") || faults.push(request.url()));
  if (process.env.SALTLINE_TEST_SOURCES) await serveFrom(process.env.SALTLINE_TEST_SOURCES, context);
  try {
    await run(await context.newPage());
  } finally {
    await context.close();
    assert.deepEqual(faults, []);
  }
}

/** In place of the embedded files, so that a change to them needs no build. */
function serveFrom(folder, context) {
  return context.route(/\/console\/|^[^?#]*\/(#|$)/, (route) => {
    const [, name = "index.html"] = new URL(route.request().url()).pathname.split("/console/");
    return route.fulfill({ path: path.join(folder, name) });
  });
}

export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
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
/** Not by `:focus`, which Firefox matches only in the window that is in front. */
export const hasFocus = (page, selector) => () =>
  page.evaluate((selector) => document.activeElement.matches(selector), selector);
export const devicePage = (id, query = "") => `/#/devices/${encodeURIComponent(id)}${query && "?"}${query}`;
export const deviceApi = (id, part) => `${GATEWAY}/api/v1/devices/${encodeURIComponent(id)}/${part}`;

async function send(method, url, body) {
  const response = await fetch(url, { method, body: typeof body === "string" ? body : JSON.stringify(body) });
  assert.equal(response.status, 204, await response.text());
}

export const write = (id, points) => send("POST", deviceApi(id, "points"), points);
export const tag = (id, tags) => send("PUT", deviceApi(id, "tags"), tags);
