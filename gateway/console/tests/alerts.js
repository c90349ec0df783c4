import assert from "node:assert/strict";
import { MARKUP, browserTest, devicePage, eventually, press, signIn, texts } from "./browser.js";
import { startGateway } from "./gateway.js";
import { MINUTE, chart, rangeOf } from "./plots.js";

/** Whether the top edge of a metric's chart, where no line comes, is reddish at these shares of its width. */
function shadedAt(page, metric, shares) {
  return chart(page, metric).evaluate((section, shares) => {
    const [canvas, { offsetLeft, offsetWidth }] = ["canvas", ".u-over"].map((part) => section.querySelector(part));
    return shares.map((share) => {
      const { data } = canvas.getContext("2d").getImageData(offsetLeft + share * offsetWidth, 2, 6, 6);
      return data.some((red, at) => at % 4 === 0 && red - data[at + 2] > 60);
    });
  }, shares);
}

browserTest("an alert is tried on history, saved, acknowledged and muted, and shades its metric", async (page, t) => {
  const gateway = await startGateway(t, ["--auth", "required"]);
  const device = `devices/${encodeURIComponent(MARKUP)}`;
  const start = Math.floor(Date.now() / MINUTE - 60) * MINUTE;
  const points = (temps) =>
    Object.entries(temps).map(([minute, temp]) => ({ ts: start + minute * MINUTE, temp, volts: 12 }));
  await gateway.call("PUT", `${device}/tags`, { kind: "freezer" });
  await gateway.call("POST", `${device}/points`, points({ "-600": -9, "-575": -20, "-300": -8, "-299": -20 }));

  const dialog = page.getByRole("dialog");
  await page.goto(`${gateway.url}/#/alerts`);
  await signIn(page, gateway.adminToken);
  await press(page, "New alert");
  await dialog.getByLabel("Name").fill("warm");
  await dialog.getByLabel("Tags").fill("kind:freezer");
  await dialog.getByLabel("Condition", { exact: true }).fill("temp");
  await press(page, "Try on history");
  await dialog.locator(".trial .problem", { hasText: "when" }).waitFor();
  await dialog.getByLabel("Condition", { exact: true }).fill("temp>-15");
  await dialog.getByLabel("Has held for").fill("5m");
  await press(page, "Try on history");
  await eventually(texts(page, ".trial [role=status], .trial td:not(.since)"), [
    "It would have fired 1 time.",
    ...[MARKUP, "25 min", "-9"],
  ]);
  assert.deepEqual(await gateway.call("GET", "alerts"), { alerts: [] });
  await press(page, "Save");
  await eventually(texts(page, ".alerts td:is(.state, .rule)"), ["not firing", "temp>-15 for 5m"]);

  await gateway.call("POST", `${device}/points`, points({ 0: -20, 10: -7, 20: -20, 40: -6, 55: -6 }));
  await eventually(texts(page, ".incidents td:is(.state, .value)"), ["firing", "-6", "resolved", "-7"]);
  await page.locator('.top a[data-firing="1"]').waitFor();
  await press(page, "Acknowledge");
  await page.getByText("acknowledged").waitFor();
  await press(page, "Mute");
  await press(dialog, "Mute");
  await page.getByText("muted until").waitFor();
  await press(page, "Unmute");
  await eventually(texts(page, ".alerts td.state"), ["1 firing"]);
  await page.getByRole("link", { name: "Resolved" }).click();
  await eventually(texts(page, ".incidents td.length"), ["10 min"]);

  await page.goto(gateway.url + devicePage(MARKUP, rangeOf(start, start + 60 * MINUTE)));
  await eventually(() => shadedAt(page, "temp", [0.1, 0.25, 0.5, 0.8]), [false, true, false, true]);
  assert.deepEqual(await shadedAt(page, "volts", [0.25, 0.8]), [false, false]);
  await page.getByRole("link", { name: "Show all" }).click();

  await press(page, "Edit");
  await dialog.getByLabel("Fires when").selectOption("silent");
  await dialog.getByLabel("Silent for").fill("2h");
  await dialog.getByLabel("Webhook", { exact: true }).fill(`${gateway.url}/api/v2/alerts`);
  await press(page, "Save");
  await page.locator(".alerts td.rule", { hasText: "silent for 2h" }).waitFor();
  assert.equal((await gateway.call("GET", "alerts/warm")).format, undefined, "its URL tells the format");
  await eventually(texts(page, ".incidents td.state"), ["removed", "resolved"]);

  await press(page, "Sign out");
  await signIn(page, (await gateway.call("POST", "tokens", { kind: "read" })).token);
  await eventually(() => page.locator(".incidents tbody tr").count(), 2);
  assert.deepEqual(await page.locator("main").getByRole("button").allTextContents(), []);
});
