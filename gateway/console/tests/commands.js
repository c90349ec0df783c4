import assert from "node:assert/strict";
import { MARKUP, browserTest, deviceApi, devicePage, eventually, texts } from "./browser.js";

async function send(id, body, query = "") {
  const response = await fetch(deviceApi(id, "commands") + query, { method: "POST", body });
  assert.equal(response.status, 202, await response.text());
}

browserTest("a device's commands show with their states, even before its first point", async (page) => {
  await page.goto(devicePage("valve/1"));
  await page.getByRole("heading", { name: "There is no such device" }).waitFor();
  await eventually(texts(page, ".commands .state"), ["delivered"]);

  await send("valve/1", JSON.stringify(MARKUP), "?expires=1s");
  await send("valve/1", '{"count":18446744073709551615}');
  await eventually(texts(page, ".commands .state"), ["pending", "expired", "delivered"]);
  await eventually(texts(page, ".commands code"), ['{"count":18446744073709551615}', `"${MARKUP}"`, '{"open":true}']);
});
