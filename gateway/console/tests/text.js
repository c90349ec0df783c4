import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { MARKUP, browserTest, deviceApi, devicePage, eventually, shared, tag, texts, write } from "./browser.js";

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

browserTest("a CSV download holds no formula, and imports back unchanged", async (page) => {
  const formulas = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", '=HYPERLINK("x","y")'];
  const start = Date.now() - 60_000;
  await write(
    "formulas",
    formulas.map((text, n) => ({ ts: start + n * 1001, "=name": text, number: -1 - n })),
  );
  await page.goto(devicePage("formulas"));
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "CSV" }).click(),
  ]);
  const folder = mkdtempSync(path.join(tmpdir(), "saltline-"));
  try {
    const file = path.join(folder, download.suggestedFilename());
    await download.saveAs(file);
    const afterTime = readFileSync(file, "utf8")
      .trim()
      .split("\n")
      .map((line) => line.slice(line.indexOf(",") + 1));
    assert.deepEqual(afterTime, [
      "'=name,number",
      "'=1+1,-1",
      "'+SUM(A1),-2",
      "'-2+3,-3",
      "'@cmd,-4",
      `"'=HYPERLINK(""x"",""y"")",-5`,
    ]);
    execFileSync(process.env.SALTLINE_TEST_PROGRAM, ["import", file, "--device", "imported"], { stdio: "pipe" });
  } finally {
    rmSync(folder, { recursive: true });
  }
  const stored = async (id) => (await (await fetch(deviceApi(id, "points"))).json()).points;
  assert.equal((await stored("imported")).length, formulas.length);
  assert.deepEqual(await stored("imported"), await stored("formulas"));
});
