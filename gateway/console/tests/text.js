import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { MARKUP, browserTest, devicePage, eventually, shared, tag, texts, write } from "./browser.js";
import { run, startGateway } from "./gateway.js";

browserTest("markup in a device, metric, tag, value, sender, topic or payload stays text", async (page) => {
  async function staysText(...selectors) {
    for (const selector of selectors) await page.locator(selector).getByText(MARKUP, { exact: true }).first().waitFor();
    assert.equal(await page.locator("main img").count(), 0);
  }
  await write(MARKUP, { [MARKUP]: MARKUP });
  await tag(MARKUP, { [MARKUP]: MARKUP });
  await shared.publish(MARKUP, MARKUP, MARKUP);

  await page.goto(`/#/?search=${encodeURIComponent(MARKUP)}`);
  await staysText("tbody th", ".tag > :first-child", ".tag > :last-child", ".values .muted", ".values .value");
  await page.locator(".tag").click();
  await eventually(texts(page, ".chosen-tags a"), [`${MARKUP}:${MARKUP}`]);
  await page.locator("tbody th a").click();
  await staysText("h1", ".tag", ".chart h2", ".readout");
  assert.equal(await page.title(), `${MARKUP} · Saltline`);
  await page.getByRole("link", { name: "Table" }).click();
  await staysText("thead", "tbody");

  await page.getByRole("link", { name: "Rejects" }).click();
  await staysText(".topic", "summary code");
  await page.locator("summary", { hasText: MARKUP }).click();
  await staysText("dd", "pre");
});

browserTest(
  "a CSV download holds no formula, and imports back as the same device",
  async (page, t) => {
    const formulas = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", '=HYPERLINK("x","y")'];
    const start = Date.now() - 60_000;
    await write(
      "hall/formulas",
      formulas.map((text, n) => ({
        ts: start + n * 1001,
        metrics: { "=name": text, device: `d${n}`, number: -1 - n },
      })),
    );
    await page.goto(devicePage("hall/formulas"));
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.getByRole("button", { name: "CSV" }).click(),
    ]);
    const other = await startGateway(t);
    const file = path.join(other.folder, download.suggestedFilename());
    await download.saveAs(file);
    const lines = readFileSync(file, "utf8").trim().split("\n");
    assert.deepEqual(
      lines.map((line) => line.split(",").slice(2).join()),
      [
        "'=name,'device,number",
        "'=1+1,d0,-1",
        "'+SUM(A1),d1,-2",
        "'-2+3,d2,-3",
        "'@cmd,d3,-4",
        `"'=HYPERLINK(""x"",""y"")",d4,-5`,
      ],
    );
    await run("saltline", ["import", file], { env: { SALTLINE_URL: other.url } });
    const [sent, imported] = [shared, other].map((gateway) => gateway.call("GET", "devices/hall%2Fformulas/points"));
    assert.deepEqual(await imported, await sent);
    assert.equal((await other.call("GET", "devices")).devices.length, 1);
  },
  { chromiumFor: "word of a download" },
);
