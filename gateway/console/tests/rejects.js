import assert from "node:assert/strict";
import { MARKUP, browserTest, eventually, hasFocus, texts } from "./browser.js";
import { startGateway } from "./gateway.js";

browserTest("rejects are grouped by cause, and a replay stores what now can be", async (page, t) => {
  const gateway = await startGateway(t);
  await gateway.publish(MARKUP, MARKUP);
  await gateway.publish("probes/3", Buffer.of(0xff, 0, 0x10));
  await gateway.publish("devices/kiln/telemetry", '{"ts":"2024-05-01T12:00:00","temp":980}');
  await gateway.stop();
  await gateway.start(["--timezone", "America/St_Johns"]);
  await gateway.publish("well/status", "online");

  await page.goto(`${gateway.url}/#/rejects`);
  await eventually(texts(page, ".causes a"), ["All causes 3", "No rule for the topic 2", "Invalid time 1"]);
  await eventually(texts(page, ".ignored li"), ["ESPHome: presence 1"]);
  await page.getByRole("link", { name: "No rule for the topic" }).click();
  await eventually(texts(page, ".topic"), ["probes/3", MARKUP]);
  await eventually(texts(page, "summary code"), ["ff 00 10", MARKUP]);

  await page.getByRole("button", { name: "Replay all" }).click();
  await page.getByText("Replayed 3 messages: 1 resolved, 2 still rejected. Stored 1 value.").waitFor();
  await eventually(texts(page, ".causes a"), ["All causes 2", "No rule for the topic 2"]);
  await page.goto(`${gateway.url}/#/?search=kiln`);
  await eventually(texts(page, ".values"), ["temp 980"]);
});

browserTest("the advice for a time in the future works, and a replay gives today's reasons", async (page, t) => {
  const gateway = await startGateway(t);
  for (const hours of [1, 5]) {
    await gateway.request("POST", "devices/early/points", { ts: Date.now() + hours * 3_600_000, n: hours });
  }
  await page.goto(`${gateway.url}/#/rejects?code=time_in_future`);
  await page.locator(".advice", { hasText: "raise max_future and replay" }).waitFor();
  await page.locator(".reason", { hasText: "more than 600 s ahead" }).first().waitFor();

  await gateway.stop();
  await gateway.start(["--max-future", "2h"]);
  await page.reload();
  await page.getByRole("button", { name: "Replay all" }).click();
  await page.getByText("1 resolved, 1 still rejected. Stored 1 value.").waitFor();
  assert.match(await page.locator(".reason").textContent(), /more than 7200 s ahead/);
});

browserTest("counts match the list while more arrive, and only what was counted is dismissed", async (page, t) => {
  const gateway = await startGateway(t);
  const reject = (body) => gateway.request("POST", "devices/d/points", body);
  const [causes, payloads] = [texts(page, ".causes a"), texts(page, ".reject summary code")];
  for (const body of ["{}", "a"]) await reject(body);
  await page.goto(`${gateway.url}/#/rejects`);
  await eventually(payloads, ["a", "{}"]);

  for (const body of ["b", "c"]) await reject(body);
  await page.route("**/rejects?code=*", async (route) => reject("d").then(() => route.continue()), { times: 1 });
  await page.getByRole("link", { name: "Invalid JSON" }).click();
  await eventually(payloads, ["c", "b", "a"]);
  await eventually(causes, ["All causes 4", "Invalid JSON 3", "No metrics 1"]);

  await page.getByRole("button", { name: "Dismiss all 3" }).click();
  await page.getByRole("button", { name: "Cancel" }).click();
  await page.getByRole("button", { name: "Dismiss all 3" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Dismiss" }).click();
  await page.getByText("Dismissed 3 rejects.").waitFor();
  await eventually(payloads, ["d"]);

  await page.locator(".reject summary").click();
  await page.locator(".reject").getByRole("button", { name: "Dismiss" }).click();
  await eventually(causes, ["All causes 1", "No metrics 1"]);
  await eventually(hasFocus(page, "h1"), true);
});
