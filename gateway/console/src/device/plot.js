// The uPlot beneath each chart, and the time ruler above them all.

import { colour } from "../theme.js";
import { DAY, HOUR, MINUTE, SECOND, localTime, offsetIfRepeated } from "../time.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";

/** @typedef {import("./range.js").Span} Span */

const FONT = "11px system-ui, sans-serif";
const GUTTER = 52;
const MONTH = new Intl.DateTimeFormat("en", { month: "short" });

/**
 * Options that put every chart's times at the same places.
 * @param {() => Span} span @param {Partial<uPlot.Axis>} timeAxis @param {Partial<uPlot.Axis>} valueAxis
 * @returns {uPlot.Options}
 */
export function frame(span, timeAxis, valueAxis) {
  const axis = {
    font: FONT,
    stroke: () => colour("muted"),
    grid: { stroke: () => colour("grid"), width: 1 },
    ticks: { show: false },
  };
  return {
    width: 300,
    height: 40,
    ms: 1,
    padding: [0, 0, 0, 0],
    legend: { show: false },
    // Its own cursor knows only a mouse.
    cursor: { show: false },
    // The canvas is painted by hooks, so the scales come from the range and not from data.
    scales: { x: { range: () => [span().from, span().to] }, y: { range: () => [0, 1] } },
    series: [{}, {}],
    axes: [
      { ...axis, space: tickSpace, size: 0, values: () => [], ...timeAxis },
      { ...axis, space: 26, size: GUTTER, gap: 8, ...valueAxis },
    ],
  };
}

/** Closer on a phone, unless a time may need its offset. @type {uPlot.Axis.Space} */
const tickSpace = (_plot, _axis, from, to, width) => {
  const [before, after] = [from - HOUR, to + HOUR].map((time) => new Date(time).getTimezoneOffset());
  return width < 400 && before === after ? 56 : 76;
};

/** For a chart without a scale of values. @type {Partial<uPlot.Axis>} */
export const BLANK_AXIS = { splits: () => [] };

/** Fits a plot to its box, and paints it again. @param {uPlot} plot @param {HTMLElement} box */
export function repaint(plot, box) {
  const [width, height] = [box.clientWidth, box.clientHeight];
  if (!width) return;
  plot.batch(() => {
    if (width !== plot.width || height !== plot.height) plot.setSize({ width, height });
    plot.setData([
      [0, 1],
      [null, null],
    ]);
    plot.redraw(false, true);
  });
}

/** @param {HTMLElement} box @param {() => Span} span @returns {uPlot} */
export function ruler(box, span) {
  /** @type {uPlot.Axis.Values} */
  const values = (plot, splits, _axis, _space, step) =>
    splits.map((time) =>
      plot.valToPos(time, "x", true) > plot.width * uPlot.pxRatio - 24 * uPlot.pxRatio ? null : tickText(time, step),
    );
  const options = frame(span, { size: 22, gap: 0, values, grid: { show: false } }, BLANK_AXIS);
  return new uPlot(options, [[], []], box);
}

/** @param {number} time @param {number} step @returns {string} */
function tickText(time, step) {
  const date = new Date(time);
  const clock = localTime(time).slice(11);
  if (step >= 28 * DAY) return `${MONTH.format(date)} ${date.getFullYear()}`;
  if (step >= DAY || (step >= MINUTE && clock === "00:00:00")) return `${date.getDate()} ${MONTH.format(date)}`;
  if (step >= SECOND) return step >= MINUTE ? clock.slice(0, 5) + offsetIfRepeated(time) : clock;
  return `${clock.slice(3)}.${String(date.getMilliseconds()).padStart(3, "0")}`;
}

/** For a chart of numbers. @type {Partial<uPlot.Axis>} */
export const VALUE_AXIS = {
  values: (plot, ticks) =>
    valueLabels(ticks).map((label, index) => {
      const down = plot.valToPos(ticks[index], "y");
      // A label at an edge would be cut in half.
      return down > 7 && down < plot.height - 7 ? label : null;
    }),
};

/** Short enough for the gutter. @param {number[]} ticks @returns {string[]} */
function valueLabels(ticks) {
  const plain = ticks.map((tick) => String(Number(tick.toPrecision(14))));
  if (plain.every((label) => label.length <= 6)) return plain;
  const largest = Math.max(...ticks.map(Math.abs));
  const isExtreme = largest >= 1e14 || largest < 1e-3;
  const { format } = new Intl.NumberFormat("en", {
    notation: isExtreme ? "scientific" : "compact",
    maximumSignificantDigits: isExtreme ? 2 : 5,
  });
  const labels = ticks.map(format);
  if (isExtreme) return labels.map((label, index) => (label === labels[index - 1] ? "" : label));
  if (ticks.every((tick) => format(tick) !== format(tick + ticks[1] - ticks[0]))) return labels;
  // A large counter moves only in its last digits.
  const decimals = Math.max(...plain.map((label) => label.split(".")[1]?.length ?? 0));
  return ticks.map((tick) => `…${tick.toFixed(decimals).slice(-5)}`);
}
