import assert from "node:assert/strict";
import { browserTest, devicePage, eventually, shared, texts, write } from "./browser.js";
import {
  DAY,
  HOUR,
  MINUTE,
  NO_READING,
  ONE_HOUR,
  SECOND,
  START,
  chart,
  hasInk,
  rangeOf,
  reads,
  series,
} from "./plots.js";

browserTest("a switch holds among sensors that each report on their own, also from before the range", async (page) => {
  const sensors = series(120, (n) =>
    ["temp", "rssi", "uptime"].map((name, at) => ({ ts: START + n * 5000 + at, [name]: n })),
  );
  const states = [
    { ts: START - 20 * HOUR, mode: "eco" },
    { ts: START + 60 * SECOND, relay: "ON" },
    { ts: START + 115 * SECOND, relay: "OFF" },
  ];
  await write("esphome", [...sensors.flat().toSpliced(180, 15), ...states]);
  await page.goto(devicePage("esphome", rangeOf(START, START + 10 * MINUTE)));
  await reads(page, "relay", 0.05, NO_READING);
  await reads(page, "relay", 0.15, ["ON", "2024-05-01 05:31:00"]);
  await reads(page, "relay", 0.52, ["OFF", "2024-05-01 05:31:55"]);
  await reads(page, "temp", 0.52, NO_READING);
  await reads(page, "mode", 0.99, ["eco", "2024-04-30 09:30:00"]);
  await write("esphome", { ts: START - HOUR, mode: "boost" });
  await reads(page, "mode", 0.01, ["boost", "2024-05-01 04:30:00"]);
});

for (const [way, every] of [
  ["points", HOUR],
  ["buckets", 2 * MINUTE],
]) {
  browserTest(`as ${way}, values hold and lapse when the aggregates say so`, async (page) => {
    // The device is silent from day 4 to day 7, and after day 9.
    const pulses = series((14 * DAY) / every + 1, (n) => ({ ts: START - 5 * DAY + n * every, pulse: n }));
    const values = [
      { ts: START - 4 * DAY, "set.mode": "eco", "set.on": true, "set.temp": 21 },
      { ts: START + 8 * DAY, "set.mode": "away", "set.temp": 16 },
    ];
    const isSent = ({ ts }) => ts <= START + 4 * DAY || ts >= START + 7 * DAY;
    const busy = pulses.filter(isSent).map((point) => ({ ...point, "set.load": way === "buckets" ? 1 : null }));
    await write(way, [
      ...busy,
      ...values,
      ...series(way === "buckets" ? 900 : 0, (n) => ({ ts: START + n, "set.load": 1 })),
    ]);
    const range = rangeOf(START, START + 12 * DAY);
    // The filter hides the metric that keeps the values alive.
    await page.goto(devicePage(way, `${range}&filter=set`));
    await page.getByText(way === "points" ? "Every stored point" : "mean of each").waitFor();

    const { series: all } = await shared.call(
      "GET",
      `aggregate?device=${way}&${range}&every=1d&timezone=UTC&fn=covered`,
    );
    for (const name of ["set.mode", "set.on", "set.temp"]) {
      const { buckets } = all.find(({ metric }) => metric === name);
      const days = buckets.filter(({ covered }) => covered).map(({ ts }) => (Date.parse(ts) - START) / DAY);
      assert.deepEqual(days, name === "set.on" ? [0, 1, 2, 3, 4] : [0, 1, 2, 3, 4, 8, 9]);
      const ink = (day) => hasInk(page, name, { x: [(day + 0.1) / 12, (day + 0.9) / 12] });
      await eventually(
        () => Promise.all(series(12, ink)),
        series(12, (day) => days.includes(day)),
      );
    }
  });
}

browserTest("a number that is reported on change is a held line", async (page) => {
  const boils = series(6, (n) =>
    [2000, 1990, 0].map((watts, at) => ({ ts: START + (n * 10 - 5) * MINUTE + at * 20_000, watts })),
  );
  await write("kettle", boils.flat());
  await page.goto(devicePage("kettle", ONE_HOUR));
  await chart(page, "watts").getByText("Held between readings").waitFor();
  for (const x of [
    [0, 0.02],
    [0.2, 0.22],
    [0.98, 1],
  ]) {
    await eventually(
      () =>
        Promise.all(
          [
            [0, 0.8],
            [0.8, 1],
          ].map((y) => hasInk(page, "watts", { x, y })),
        ),
      [false, true],
    );
  }
  await reads(page, "watts", 0.24, ["0", "2024-05-01 05:35:40"]);
});

browserTest("the mean of a held number is weighted by time", async (page) => {
  const boils = series(2880, (n) =>
    [2000, 0].map((watts, at) => ({ ts: START + n * 15 * MINUTE + at * 90_000, watts })),
  );
  await write("kettle-month", boils.flat());
  await page.goto(devicePage("kettle-month", rangeOf(START, START + 30 * DAY)));
  await page.getByRole("group", { name: /^Charts/ }).press("Shift+ArrowLeft");
  await eventually(texts(page, ".readout > *"), ["200", "mean, 2024-05-28 05:30 – 06:30", "min 0 max 2000"]);
});
