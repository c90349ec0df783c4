import assert from "node:assert/strict";
import { MARKUP, browserTest, eventually, press, texts } from "./browser.js";
import { startGateway } from "./gateway.js";
import { MINUTE, series } from "./plots.js";

const LEGEND = ".compare-legend > *";

async function addDevice(gateway, id, tags, points) {
  await gateway.call("PUT", `devices/${encodeURIComponent(id)}/tags`, tags);
  if (points) await gateway.call("POST", `devices/${encodeURIComponent(id)}/points`, points);
}

/** The colours that a chart has at this share of its width, from the top, by their names in the style sheet. */
function coloursAt(page, share) {
  return page.locator(".compare").evaluate(async (chart, share) => {
    const { colour } = await import("./console/theme.js");
    const names = new Map(["error", "series-0", "series-1", "series-2"].map((name) => [colour(name), name]));
    const [canvas, { offsetLeft, offsetWidth }] = ["canvas", ".u-over"].map((part) => chart.querySelector(part));
    // Wide enough for one dash of the threshold.
    const { data } = canvas.getContext("2d").getImageData(offsetLeft + share * offsetWidth, 0, 12, canvas.height);
    const isNear = (text, at) => text.match(/\d+/g).every((part, index) => Math.abs(part - data[at + index]) < 12);
    const found = new Set();
    for (let at = 0; at < data.length; at += 4) {
      for (const [text, name] of names) if (data[at + 3] > 150 && isNear(text, at)) found.add(name);
    }
    return [...found];
  }, share);
}

browserTest(
  "a tag's devices are compared on one chart, which is saved to a board and changed there",
  async (page, t) => {
    const gateway = await startGateway(t);
    const start = Math.floor(Date.now() / MINUTE - 59) * MINUTE;
    const minutes = series(60, (minute) => minute);
    const point = (minute, metrics) => ({ ts: start + minute * MINUTE, ...metrics });
    const withOutage = minutes.filter((minute) => minute < 20 || minute > 45).map((at) => point(at, { temp: -20 }));
    // It reports on change, and is alive in between.
    const onChange = [
      point(-2, { temp: -9 }),
      ...minutes.map((at) => point(at, { rssi: 1 })),
      point(59, { temp: -9.5 }),
    ];
    await addDevice(gateway, "a", { kind: "freezer" }, withOutage);
    await addDevice(gateway, "b", { kind: "freezer" }, [point(-1, { rssi: 1 }), ...onChange]);
    await addDevice(gateway, "oven", { kind: "oven" }, { temp: 200 });

    await page.goto(`${gateway.url}/#/compare?tag=kind:freezer`);
    await page.getByRole("link", { name: "temp" }).click();
    await eventually(texts(page, LEGEND), ["a-20", "b-9.5"]);
    await page.getByLabel("Threshold").fill("-15");
    await page.keyboard.press("Enter");
    await eventually(() => coloursAt(page, 0.15), ["series-1", "error", "series-0"]);
    assert.deepEqual(await coloursAt(page, 0.6), ["series-1", "error"]);
    await page.locator(".compare .u-over").first().hover();
    await eventually(texts(page, LEGEND), ["a–", "b-9", "threshold-15"]);

    const dialog = page.getByRole("dialog");
    await press(page, "Add to a board");
    await dialog.getByLabel("Board").fill(`cold/${MARKUP}`);
    await dialog.getByLabel("Unit").fill("°C");
    await press(page, "Save");
    await eventually(texts(page, "h1"), [`cold/${MARKUP}`]);
    await press(page, "Add panel");
    await dialog.getByLabel("Show").selectOption("tiles");
    await dialog.getByLabel("Metric").fill("temp");
    await dialog.getByLabel("Tags").fill("freezer");
    await press(page, "Add");
    await dialog.getByText("is not KEY:VALUE").waitFor();
    await dialog.getByLabel("Tags").fill("kind=freezer");
    await press(page, "Add");
    await eventually(texts(page, ".tile strong"), ["-20", "-9.5"]);
    await eventually(texts(page, ".summary"), ["Live"]);

    await addDevice(gateway, MARKUP, { kind: "freezer" });
    await eventually(texts(page, ".tile.silent"), [`${MARKUP}–never connected`]);
    await eventually(texts(page, ".summary"), ["1 device silent"]);

    await page.getByRole("link", { name: "6h" }).click();
    await press(page, "Save this range");
    await page.getByRole("button", { name: "Save this range" }).waitFor({ state: "hidden" });
    await press(page.locator(".tiles-panel"), "Edit");
    await press(page, "Remove");
    const panels = [{ kind: "chart", metric: "temp", tag: ["kind:freezer"], unit: "°C", threshold: -15 }];
    await eventually(() => gateway.call("GET", "boards"), { boards: [{ name: `cold/${MARKUP}`, last: "6h", panels }] });
    await press(page, "Delete");
    await press(dialog, "Delete");
    await page.getByRole("heading", { name: "No boards yet" }).waitFor();
  },
);

browserTest(
  "of too many devices a board shows the one with an alert and the extremes, and says so",
  async (page, t) => {
    const gateway = await startGateway(t);
    await gateway.call("PUT", "alerts/odd", { when: "temp=40" });
    await Promise.all(series(81, (temp) => gateway.call("POST", `devices/d${temp}/points`, { temp })));
    await gateway.call("PUT", "boards/many", { panels: ["tiles", "chart"].map((kind) => ({ kind, metric: "temp" })) });
    await page.goto(`${gateway.url}/#/boards/many`);
    await eventually(texts(page, ".summary"), ["Alert firing"]);
    await eventually(texts(page, ".tile.firing .name, .compare-legend .firing bdi:not(.value)"), ["d40", "d40"]);
    const lines = await texts(page, ".compare-legend a > bdi")();
    assert.deepEqual([lines.length, lines[0], lines.at(-1)], [20, "d0", "d80"]);
    assert.match((await texts(page, ".remark")()).join(), /^48 of 81 devices.* 20 of 81 devices/);
  },
);

browserTest("a panel that names a device which never connected still shows the others", async (page, t) => {
  const gateway = await startGateway(t);
  await addDevice(gateway, "a", { kind: "freezer" }, { temp: -20 });
  await addDevice(gateway, "b", { kind: "freezer" });
  const panels = [["a", "b"], ["b"]].map((device) => ({ kind: "tiles", metric: "temp", device }));
  await gateway.call("PUT", "boards/named", { panels });
  await page.goto(`${gateway.url}/#/boards/named`);
  await eventually(texts(page, ".summary, .tile strong"), ["1 device silent", "-20", "–", "–"]);
});
