import assert from "node:assert/strict";
import { browserTest, eventually, signIn, texts } from "./browser.js";
import { startGateway } from "./gateway.js";

const rejectsLinks = (page) => () => page.locator(".top nav a", { hasText: "Rejects" }).count();

browserTest("a token opens the console as far as its rights go, until it is revoked", async (page, t) => {
  const gateway = await startGateway(t, ["--auth", "required"]);
  const create = (kind, scope) => gateway.call("POST", "tokens", { kind, scope });
  await gateway.call("POST", "devices/north-1/points", { temp: 1 });
  await gateway.call("POST", "devices/south-1/points", { temp: 2 });
  const [writer, reader] = [await create("device", "north-1"), await create("read", "north-")];
  const addresses = [];
  page.on("request", (request) => addresses.push(request.url()));

  await page.goto(gateway.url);
  await signIn(page, "wrong");
  await page.getByText("This token is unknown").waitFor();
  await signIn(page, writer.token);
  await page.getByText("This token only writes").waitFor();
  await signIn(page, ` ${reader.token} `);
  await eventually(texts(page, ".values"), ["temp 1"]);
  await eventually(rejectsLinks(page), 0);
  await page.goto(`${gateway.url}/#/rejects`);
  await eventually(texts(page, "main h2"), ["This page needs an admin token"]);
  await page.getByRole("link", { name: "Show the fleet" }).click();

  await gateway.call("DELETE", `tokens/${reader.id}`);
  await signIn(page, gateway.adminToken);
  await eventually(texts(page, ".values"), ["temp 1", "temp 2"]);
  await eventually(rejectsLinks(page), 1);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
  assert.equal(await page.evaluate("sessionStorage.length"), 0);
  assert.ok(!addresses.join().includes("slt_"));
});
