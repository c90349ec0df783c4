import assert from "node:assert/strict";
import { browserTest, devicePage, eventually, texts, write } from "./browser.js";

browserTest("a device appears with its first point, and follows points, corrections and new metrics", async (page) => {
  await page.goto(devicePage("line/1"));
  await page.getByRole("heading", { name: "There is no such device" }).waitFor();
  const ts = Date.now() - 60_000;
  await write("line/1", { ts, temp: 20 });
  await eventually(texts(page, ".readout strong"), ["20"]);
  await page.getByText("Live", { exact: true }).waitFor();

  const requests = [];
  page.on("request", (request) => request.url().includes("/points") && requests.push(request.url()));
  await write("line/1", [
    { ts: ts + 1000, temp: 25 },
    { ts, temp: 22 },
    { ts: ts - 1000, temp: 30 },
  ]);
  await eventually(texts(page, ".extremes"), ["min 22 max 30"]);
  await eventually(texts(page, ".readout strong"), ["25"]);
  assert.deepEqual(requests, [], "the stream alone brings points");

  await write("line/1", { door: true, mode: "eco" });
  await eventually(texts(page, ".state-chart strong"), ["true", "eco"]);
});

browserTest("64-bit integers and nanoseconds are shown exactly", async (page) => {
  await write(
    "exact",
    `[{"ts":1700000000000000001,"big":18446744073709551615,"constructor":"0042"},
      {"ts":1700000000000000002,"big":-9007199254740993,"__proto__":0.1}]`,
  );
  await page.goto("/#/?search=exact");
  await eventually(texts(page, ".values .value"), ["0.1", "-9007199254740993", "0042"]);
  await page.getByRole("link", { name: "exact" }).click();
  await page.getByRole("link", { name: "Show its last hour" }).click();
  await eventually(texts(page, ".extremes"), ["min 0.1 max 0.1", "min -9007199254740993 max 18446744073709551615"]);
  await page.getByRole("link", { name: "Table" }).click();
  await eventually(texts(page, "tbody tr > *"), [
    ...["2023-11-15 03:43:20.000000002", "0.1", "-9007199254740993", ""],
    ...["2023-11-15 03:43:20.000000001", "", "18446744073709551615", "0042"],
  ]);
});

browserTest("the table pages, and its first page is live", async (page) => {
  const start = Date.now() - 200_000;
  await write(
    "rows",
    Array.from({ length: 102 }, (_, n) => ({ ts: start + n * 1000, n })),
  );
  await page.goto(devicePage("rows", "view=table"));
  await eventually(texts(page, "tbody tr:first-child td"), ["101"]);
  await write("rows", { n: 102 });
  await eventually(texts(page, "tbody tr:first-child td"), ["102"]);
  await page.getByRole("button", { name: "Older" }).click();
  await eventually(texts(page, "tbody td"), ["2", "1", "0"]);
});

browserTest("a device with many metrics shows some, and a filter finds the others", async (page) => {
  await write("wide", Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`cell.${n}`, n])));
  await page.goto(devicePage("wide", "last=yesterday"));
  await page.getByText("so the last hour is shown").waitFor();
  await page.getByRole("link", { name: "15m" }).click();
  await page.getByText("Showing 24 of 40 metrics").waitFor();
  await page.getByRole("searchbox").fill(".39");
  await eventually(texts(page, ".chart h2"), ["cell.39"]);
});
