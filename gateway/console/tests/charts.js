import assert from "node:assert/strict";
import { browserTest, devicePage, eventually, hasFocus, texts, write } from "./browser.js";
import {
  DAY,
  HOUR,
  MINUTE,
  NO_READING,
  ONE_HOUR,
  START,
  chart,
  cutOff,
  hasInk,
  pointAt,
  rangeOf,
  reads,
  series,
} from "./plots.js";

browserTest("an outage is a gap, a lone reading shows, and a state holds across it", async (page) => {
  const minutes = Array.from({ length: 60 }, (_, minute) => minute).filter(
    (minute) => minute < 20 || minute === 30 || minute >= 40,
  );
  const point = (minute) => ({ ts: START + minute * 60_000, level: minute, mode: minute % 40 ? null : "eco" });
  await write("outage", minutes.map(point));
  await page.goto(devicePage("outage", ONE_HOUR));
  const parts = [
    [0.155, 0.16],
    [0.35, 0.48],
    [0.49, 0.51],
    [0.52, 0.65],
    [0.805, 0.81],
  ];
  const ink = (name) => () => Promise.all(parts.map((x) => hasInk(page, name, { x })));
  await eventually(ink("level"), [true, false, true, false, true]);
  await eventually(ink("mode"), [true, true, true, true, true]);
  await pointAt(page, "level", 0.25);
  await eventually(texts(page, ".readout strong"), ["15", "eco"]);
  await pointAt(page, "level", 0.4);
  await eventually(texts(page, ".readout strong + span"), ["no reading", "2024-05-01 05:30:00"]);
});

browserTest("one spike among 30 days of points survives, and so does a gap", async (page) => {
  const point = (n) => ({ ts: START + n * 120_000, bar: n === 5407 ? 900 : n % 2, alarm: n === 5407, mode: "eco" });
  const points = Array.from({ length: 21_600 }, (_, n) => point(n));
  await write("spike", points.toSpliced(15_120, 2160));
  await page.goto(devicePage("spike", "from=2024-05-01T00:00:00Z&to=2024-05-31T00:00:00Z"));
  await page.getByText("mean of each 1 h").waitFor();
  await eventually(texts(page, ".extremes"), ["min 0 max 900"]);
  const parts = [
    [0, 0.24],
    [0.24, 0.26],
    [0.26, 1],
  ];
  await eventually(() => Promise.all(parts.map((x) => hasInk(page, "bar", { x, y: [0, 0.2] }))), [false, true, false]);
  await eventually(() => Promise.all(parts.map((x) => hasInk(page, "alarm", { x }))), [false, true, false]);
  for (const name of ["bar", "mode"]) {
    await eventually(() => hasInk(page, name, { x: [0.68, 0.69] }), true);
    await eventually(() => hasInk(page, name, { x: [0.74, 0.79] }), false);
  }
});

browserTest("dragging, keys and the picker choose a range, and the address shares it", async (page) => {
  await write(
    "ramp",
    Array.from({ length: 60 }, (_, n) => ({ ts: START + n * 60_000, n })),
  );
  await page.goto(devicePage("ramp", ONE_HOUR));
  await eventually(texts(page, ".extremes"), ["min 0 max 59"]);
  await pointAt(page, "n", 14.5 / 60);
  await page.mouse.down();
  await pointAt(page, "n", 30.5 / 60);
  await page.mouse.up();
  await page.mouse.move(0, 0);
  await eventually(texts(page, ".extremes"), ["min 15 max 30"]);

  const colleague = await page.context().newPage();
  await colleague.goto(page.url());
  await eventually(texts(colleague, ".extremes"), ["min 15 max 30"]);
  await colleague.close();
  await page.goBack();
  await eventually(texts(page, ".extremes"), ["min 0 max 59"]);

  const charts = page.getByRole("group", { name: /^Charts/ });
  for (let press = 0; press < 5; press++) await charts.press("Shift+ArrowLeft");
  await eventually(texts(page, ".readout > *"), ["30", "2024-05-01 06:00:00"]);
  await charts.press("+");
  await page.waitForURL(/from=2024-05-01T00:15:00Z&to=2024-05-01T00:45:00Z/);

  await page.locator(".custom-range").click();
  await page.getByLabel("From", { exact: true }).fill("2024-05-01T06:20");
  await page.getByRole("button", { name: "Show" }).click();
  await page.getByText("The end must be after the start.").waitFor();
  await page.getByLabel("To", { exact: true }).fill("2024-05-01T06:25");
  await page.getByRole("button", { name: "Show" }).click();
  await eventually(texts(page, ".extremes"), ["min 50 max 54"]);
});

browserTest("on a year, an outage of 41 hours is a gap, and a bucket tells its span", async (page) => {
  const isOut = ({ ts }) => ts > START + 100 * DAY + 3 * HOUR && ts < START + 100 * DAY + 44 * HOUR;
  const points = series(8760, (n) => ({ ts: START + n * HOUR, temp: n % 2, rare: n === 4807 ? 7 : null }));
  await write(
    "year",
    points.filter((point) => !isOut(point)),
  );
  await page.setViewportSize({ width: 1400, height: 800 });
  await page.goto(devicePage("year", rangeOf(START, START + 365 * DAY)));
  await page.getByText("mean of each 12 h").waitFor();
  const ink = (day) => hasInk(page, "temp", { x: [day / 365, (day + 0.4) / 365] });
  await eventually(() => Promise.all([99, 101.1, 103].map(ink)), [true, false, true]);
  await reads(page, "rare", 200.6 / 365, ["7", "2024-11-17 05:30 – 17:30"]);
  await reads(page, "rare", 190 / 365, NO_READING);
});

browserTest("All spans a device's points, and a link takes the gateway's durations", async (page) => {
  const now = Date.now();
  await write(
    "ages",
    [900, 300, 20].map((days) => ({ ts: now - days * DAY, days })),
  );
  for (const [last, oldest] of [
    ["3w2d", 20],
    ["11mo", 300],
    ["1y", 300],
  ]) {
    await page.goto(devicePage("ages", `last=${last}`));
    await eventually(texts(page, ".extremes"), [`min 20 max ${oldest}`]);
  }
  await eventually(texts(page, ".range-picker [aria-current]"), ["1y"]);
  await page.getByRole("link", { name: "All", exact: true }).click();
  await eventually(texts(page, ".extremes"), ["min 20 max 900"]);
  await eventually(
    () =>
      Promise.all(
        [
          [0, 0.02],
          [0.98, 1],
        ].map((x) => hasInk(page, "days", { x })),
      ),
    [true, true],
  );
  await write("ages", { ts: now - 2000 * DAY, days: 2000 });
  await eventually(texts(page, ".extremes"), ["min 20 max 2000"]);
});

browserTest("the keyboard keeps its place in an empty range", async (page) => {
  await write(
    "keys",
    series(30, (n) => ({ ts: START + n * MINUTE, n })),
  );
  await page.goto(devicePage("keys", rangeOf(START, START + 2 * HOUR)));
  await page.getByRole("group", { name: /^Charts/ }).press("+");
  await page.getByText("No points in this range").waitFor();
  await page.keyboard.press("-");
  await chart(page, "n").waitFor();

  await page.goto(devicePage("keys", "last=15m"));
  await page.getByRole("link", { name: "Show its last hour" }).press("Enter");
  await chart(page, "n").waitFor();
  await eventually(hasFocus(page, ".charts"), true);
});

browserTest("every state has a colour of its own in the legend, and its time does not crowd it out", async (page) => {
  const states = ["fault", ...series(13, (n) => `step ${n}`)];
  const minutes = (n) => Math.min(5 * n, 44 + n);
  await write(
    "states",
    states.map((mode, n) => ({ ts: `2024-05-01T00:${String(minutes(n)).padStart(2, 0)}:00.123456789Z`, mode })),
  );
  await page.goto(devicePage("states", ONE_HOUR));
  await eventually(texts(page, ".legend li:last-child"), ["2 others"]);
  const colours = await page
    .locator(".legend i")
    .evaluateAll((all) => all.map((one) => getComputedStyle(one).backgroundColor));
  assert.equal(new Set(colours).size, 13);
  await reads(page, "mode", 0.05, ["fault", "2024-05-01 05:30:00.123456789"]);
  assert.deepEqual(await cutOff(page, ".readout > *"), []);
});
