import { MARKUP, browserTest, eventually, press, texts } from "./browser.js";
import { startGateway } from "./gateway.js";

browserTest("a device's original messages show as text, a page at a time", async (page, t) => {
  const gateway = await startGateway(t, ["--keep-raw", "7d"]);
  await gateway.call("POST", "devices/pump/points", { note: MARKUP });
  for (let n = 0; n < 10; n++) await gateway.call("POST", "devices/pump/points", { n });
  await page.goto(`${gateway.url}/#/devices/pump`);
  await eventually(texts(page, ".messages caption"), ["Original messages of the last 7d"]);
  await eventually(texts(page, ".messages tr:first-child code"), ['{"n":9}']);
  await press(page, "Older messages");
  await eventually(texts(page, ".messages code"), [JSON.stringify({ note: MARKUP })]);
});
