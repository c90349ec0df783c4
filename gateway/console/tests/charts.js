import { browserTest, devicePage, eventually, texts, write } from "./browser.js";

const START = Date.parse("2024-05-01T00:00:00Z");
const ONE_HOUR = "from=2024-05-01T00:00:00Z&to=2024-05-01T01:00:00Z";

const chart = (page, name) => page.getByRole("region", { name, exact: true });

/** Whether a chart has coloured pixels within a part of its plot, given in shares from the top left. Its grid is grey. */
function hasInk(page, name, { x: [left, right], y: [top, bottom] = [0, 1] }) {
  return chart(page, name).evaluate(
    (section, part) => {
      const canvas = section.querySelector("canvas");
      const { offsetLeft, offsetWidth: width, offsetHeight: height } = section.querySelector(".u-over");
      const box = [
        offsetLeft + part.left * width,
        part.top * height,
        (part.right - part.left) * width,
        (part.bottom - part.top) * height,
      ];
      const { data } = canvas.getContext("2d").getImageData(...box);
      return data.some((red, at) => at % 4 === 0 && data[at + 3] > 200 && Math.abs(data[at + 2] - red) > 30);
    },
    { left, right, top, bottom },
  );
}

async function pointAt(page, name, share) {
  const { x, y, width, height } = await chart(page, name).locator(".u-over").boundingBox();
  await page.mouse.move(x + share * width, y + height / 2, { steps: 3 });
}

browserTest("an outage is a gap, a lone reading shows, and a state holds while its device reports", async (page) => {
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
  await eventually(ink("mode"), [true, false, false, false, true]);
  await pointAt(page, "level", 0.25);
  await eventually(texts(page, ".readout strong"), ["15", "eco"]);
  await pointAt(page, "level", 0.4);
  await eventually(texts(page, ".readout strong + span"), ["no reading", "no reading"]);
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
    await eventually(() => hasInk(page, name, { x: [0.71, 0.79] }), false);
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
