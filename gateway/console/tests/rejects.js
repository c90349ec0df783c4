import { MARKUP, browserTest, eventually, texts } from "./browser.js";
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
