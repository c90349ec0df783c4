import assert from "node:assert/strict";
import { browserTest, devicePage, eventually, texts, shared, write } from "./browser.js";
import { HOUR, MINUTE, SECOND, cutOff, rangeOf, series } from "./plots.js";

browserTest("a device appears with its first point, and follows points, corrections and new metrics", async (page) => {
  await page.goto(devicePage("line/1"));
  await page.getByRole("heading", { name: "This device has no points" }).waitFor();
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

browserTest("the table pages, and follows points, corrections and deletes", async (page) => {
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
  await write("rows", { ts: start + 1000, n: -1 });
  await eventually(texts(page, "tbody td"), ["2", "-1", "0"]);
  await shared.call("DELETE", `devices/rows/points?${rangeOf(start, start + SECOND)}`);
  await eventually(texts(page, "tbody td"), ["2", "-1"]);
  await shared.call("DELETE", `devices/rows/points?${rangeOf(start, start + 100 * SECOND)}`);
  await eventually(texts(page, "tbody td"), ["102", "101", "100"]);

  await page.getByRole("link", { name: "Charts" }).click();
  await eventually(texts(page, ".extremes"), ["min 100 max 102"]);
  await shared.call("DELETE", `devices/rows/points?${rangeOf(start, start + 101 * SECOND)}`);
  await eventually(texts(page, ".extremes"), ["min 101 max 102"]);
  await shared.call("DELETE", "devices/rows/points?from=0");
  await page.getByRole("heading", { name: "This device has no points" }).waitFor();
});

browserTest(
  "the hour that the clocks repeat has its offsets, and the dialog keeps them",
  async (page) => {
    const change = Date.parse("2024-10-27T01:00:00Z");
    await write(
      "autumn",
      series(4, (n) => ({ ts: change + (n - 1.5) * HOUR, n })),
    );
    await page.goto(devicePage("autumn", `view=table&${rangeOf(change - 2 * HOUR, change + 2 * HOUR)}`));
    const times = ["03:30:00", "02:30:00 +01:00", "02:30:00 +02:00", "01:30:00"];
    await eventually(
      texts(page, "tbody th"),
      times.map((time) => `2024-10-27 ${time}`),
    );

    await page.goto(devicePage("autumn", `view=table&${rangeOf(change + 15 * MINUTE, change + 45 * MINUTE)}`));
    const [ask, show] = [page.locator(".custom-range"), page.getByRole("button", { name: "Show" })];
    await page.getByText("2024-10-27 02:15 +01:00 – 02:45 +01:00").click();
    await show.click();
    await page.waitForURL(/from=2024-10-27T01:15:00Z&to=2024-10-27T01:45:00Z/);
    await ask.click();
    await page.getByLabel("From: which of the two").selectOption("The first time, at UTC +02:00");
    await show.click();
    await eventually(texts(page, "tbody td"), ["2", "1"]);
    await ask.click();
    await page.getByLabel("From", { exact: true }).fill("2024-03-31T02:30");
    await show.click();
    await page.getByText("The clocks skip the time of the start.").waitFor();
  },
  { timezoneId: "Europe/Berlin" },
);

browserTest("60 long names can all be found and told apart, and the table's headings stay in sight", async (page) => {
  const names = series(60, (n) => `battery.rack_north.module_controller.cell_voltage_${n}`);
  const metrics = Object.fromEntries(names.map((name, n) => [name, n]));
  await write(
    "wide",
    series(50, (n) => ({ ts: Date.now() - n * SECOND, metrics })),
  );
  await page.goto(devicePage("wide", "last=yesterday"));
  await page.getByText("so the last hour is shown").waitFor();
  await page.getByText("Showing 24 of 60 metrics").waitFor();
  await eventually(texts(page, ".other-metrics a, .chart h2"), [...names.slice(24), ...names.slice(0, 24)]);
  assert.deepEqual(await cutOff(page, ".chart h2"), []);
  await page.getByRole("link", { name: names[59] }).click();
  await eventually(texts(page, ".chart h2"), [names[59]]);
  await page.getByRole("searchbox").fill("_39 ");
  await eventually(texts(page, ".chart h2"), [names[39]]);

  await page.goto(devicePage("wide", "view=table"));
  const row = page.locator("tbody tr").last();
  await row.locator("td").last().scrollIntoViewIfNeeded();
  const isInSight = (cell) => {
    const { x, y, width, height } = cell.getBoundingClientRect();
    return cell.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  };
  for (const heading of [page.locator("thead th").last(), row.locator("th")])
    assert.ok(await heading.evaluate(isInSight));
});
