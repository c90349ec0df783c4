import assert from "node:assert/strict";
import { MARKUP, browserTest, deviceApi, devicePage, eventually, shared, texts } from "./browser.js";
import { run } from "./gateway.js";

async function send(id, body, query = "") {
  const response = await fetch(deviceApi(id, "commands") + query, { method: "POST", body });
  assert.equal(response.status, 202, await response.text());
}

browserTest("a device's commands show with their states, even before its first point", async (page) => {
  await send("valve/1", '{"open":true}');
  await run("mosquitto_sub", `-h 127.0.0.1 -p ${shared.ports.mqtt} -q 1 -C 1 -t devices/valve/1/commands`.split(" "));
  await page.goto(devicePage("valve/1"));
  await page.getByRole("heading", { name: "This device has no points" }).waitFor();
  await eventually(texts(page, ".commands .state"), ["delivered"]);

  await send("valve/1", JSON.stringify(MARKUP), "?expires=1s");
  await send("valve/1", '{"count":18446744073709551615}');
  await eventually(texts(page, ".commands .state"), ["pending", "expired", "delivered"]);
  await eventually(texts(page, ".commands code"), ['{"count":18446744073709551615}', `"${MARKUP}"`, '{"open":true}']);
});
