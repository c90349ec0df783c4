import assert from "node:assert/strict";
import { browserTest, devicePage, eventually, texts, write } from "./browser.js";
import { MINUTE, ONE_HOUR, START, chart, cutOff, series } from "./plots.js";

const PHONE = {
  viewport: { width: 320, height: 640 },
  chromiumFor: "touches",
  hasTouch: true,
  isMobile: true,
  timezoneId: "America/Argentina/Buenos_Aires",
};

browserTest(
  "on a phone, a tap reads and a drag zooms, and every label and button fits",
  async (page) => {
    await write(
      "windy",
      series(60, (n) => ({ ts: START + n * MINUTE, n, wind_speed: 10.357019999999999 + n / 7 })),
    );
    await page.goto(devicePage("windy", ONE_HOUR));
    await chart(page, "n").scrollIntoViewIfNeeded();
    const { x, y, width } = await chart(page, "n").locator(".u-over").boundingBox();
    const at = (minute) => ({ x: x + (minute / 60) * width, y: y + 40 });
    await page.touchscreen.tap(at(20).x, at(20).y);
    await eventually(texts(page, ".readout strong"), ["20", String(10.357019999999999 + 20 / 7)]);
    assert.deepEqual(await cutOff(page, ".chart h2, .readout > *"), []);

    const browser = await page.context().newCDPSession(page);
    const touch = (type, ...touchPoints) => browser.send("Input.dispatchTouchEvent", { type, touchPoints });
    await touch("touchStart", at(14.5));
    for (const minute of [20, 25, 30.5]) await touch("touchMove", at(minute));
    await touch("touchEnd");
    await eventually(texts(chart(page, "n"), ".extremes"), ["min 15 max 30"]);

    assert.deepEqual(await cutOff(page, ".toolbar :is(a, button)"), []);
    // A tap so soon after a drag may only stop its fling.
    await page.locator(".custom-range").click();
    await page.getByRole("button", { name: "Show" }).waitFor();
    assert.deepEqual(await cutOff(page, "dialog, dialog :is(input, button, span)"), []);
  },
  PHONE,
);
