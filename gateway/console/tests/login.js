import assert from "node:assert/strict";
import { browserTest, eventually, texts } from "./browser.js";

const { SALTLINE_TEST_GUARDED_URL: baseURL, SALTLINE_TEST_ADMIN_TOKEN: ADMIN } = process.env;

function asAdmin(method, path, body) {
  const headers = { authorization: `Bearer ${ADMIN}` };
  return fetch(`${baseURL}/api/v1/${path}`, { method, headers, body: JSON.stringify(body) });
}

const create = async (kind, scope) => (await asAdmin("POST", "tokens", { kind, scope })).json();

async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
}

browserTest(
  "a token opens the console as far as its rights go, until it is revoked",
  async (page) => {
    await asAdmin("POST", "devices/north-1/points", { temp: 1 });
    await asAdmin("POST", "devices/south-1/points", { temp: 2 });
    const [writer, reader] = [await create("device", "north-1"), await create("read", "north-")];
    const addresses = [];
    page.on("request", (request) => addresses.push(request.url()));

    await page.goto("/");
    await signIn(page, "wrong");
    await page.getByText("This token is unknown").waitFor();
    await signIn(page, writer.token);
    await page.getByText("This token only writes").waitFor();
    await signIn(page, ` ${reader.token} `);
    await eventually(texts(page, ".values"), ["temp 1"]);
    await eventually(texts(page, ".top nav a"), ["Fleet"]);

    await asAdmin("DELETE", `tokens/${reader.id}`);
    await signIn(page, ADMIN);
    await eventually(texts(page, ".values"), ["temp 1", "temp 2"]);
    await eventually(texts(page, ".top nav a"), ["Fleet", "Rejects"]);
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
    assert.equal(await page.evaluate("sessionStorage.length"), 0);
    assert.ok(!addresses.join().includes("slt_"));
  },
  { baseURL },
);
