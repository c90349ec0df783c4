// Looking and pointing at a device's charts.

import { eventually } from "./browser.js";

export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
export const START = Date.parse("2024-05-01T00:00:00Z");
export const ONE_HOUR = "from=2024-05-01T00:00:00Z&to=2024-05-01T01:00:00Z";

export const chart = (page, name) => page.getByRole("region", { name, exact: true });

/** Whether a chart has coloured pixels within a part of its plot, given in shares from the top left. Its grid is grey. */
export function hasInk(page, name, { x: [left, right], y: [top, bottom] = [0, 1] }) {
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

export async function pointAt(page, name, share) {
  await chart(page, name).scrollIntoViewIfNeeded();
  const { x, y, width, height } = await chart(page, name).locator(".u-over").boundingBox();
  await page.mouse.move(x + share * width, y + height / 2, { steps: 3 });
}

/** Waits until pointing at a chart gives this value and time. */
export function reads(page, name, share, expected) {
  return eventually(async () => {
    await pointAt(page, name, share);
    return chart(page, name).locator(".readout > :nth-child(-n + 2)").allTextContents();
  }, expected);
}

export const NO_READING = ["–", "no reading"];
export const series = (length, point) => Array.from({ length }, (_, n) => point(n));
export const rangeOf = (from, to) => `from=${new Date(from).toISOString()}&to=${new Date(to).toISOString()}`;

/** The texts of those elements that do not fit in their own box, their parent's, or the window's width. */
export function cutOff(page, selector) {
  return page.locator(selector).evaluateAll((all) => {
    const isCut = (element) => {
      const box = element.getBoundingClientRect();
      const frame = element.closest("header, dialog, nav")?.getBoundingClientRect() ?? box;
      const sticksOut =
        box.left < 0 || box.right > Math.min(innerWidth, frame.right + 1) || box.bottom > frame.bottom + 1;
      return sticksOut || element.scrollWidth > element.clientWidth + 1;
    };
    return all.filter((element) => element.checkVisibility() && isCut(element)).map((element) => element.textContent);
  });
}
