// Painting a trace on a chart's canvas.

import { colour } from "../theme.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { Palette, stateLabel } from "./states.js";

/** @typedef {import("./traces.js").NumberTrace} NumberTrace */
/** @typedef {import("./traces.js").StateTrace} StateTrace */
/** @typedef {{ spans?: import("./range.js").Span[], threshold?: number | null }} Marks */

/** Readings further apart than this many pixels each get a dot. */
const DOT_SPACE = 12;

/** @param {uPlot} plot @param {import("./traces.js").Trace[]} traces @param {Marks} marks */
export function paint(plot, traces, { spans = [], threshold }) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width, ctx.canvas.height);
  ctx.clip();
  paintSpans(plot, spans);
  for (const trace of traces) {
    if (trace.kind === "number") paintNumbers(plot, trace, traces.length === 1);
    else paintStates(plot, trace);
  }
  if (typeof threshold === "number") paintThreshold(plot, threshold);
  ctx.restore();
}

/**
 * At least two pixels, so that a moment stays in sight.
 * @param {uPlot} plot @param {import("./range.js").Span} span @returns {[left: number, length: number]}
 */
function extent(plot, { from, to }) {
  const { min = 0, max = 0 } = plot.scales.x;
  const [left, right] = [Math.max(from, min), Math.min(to, max)].map((time) =>
    Math.round(plot.valToPos(time, "x", true)),
  );
  return [left, to < min ? 0 : Math.max(right - left, 2 * uPlot.pxRatio)];
}

/** @param {uPlot} plot @param {import("./range.js").Span[]} spans */
function paintSpans(plot, spans) {
  const { ctx } = plot;
  const shade = new Path2D();
  for (const [left, length] of spans.map((span) => extent(plot, span))) shade.rect(left, 0, length, ctx.canvas.height);
  ctx.fillStyle = colour("error");
  ctx.globalAlpha = 0.14;
  ctx.fill(shade);
  ctx.globalAlpha = 1;
}

/** @param {uPlot} plot @param {number} threshold */
function paintThreshold(plot, threshold) {
  const { ctx, bbox } = plot;
  const [pixel, down] = [uPlot.pxRatio, Math.round(plot.valToPos(threshold, "y", true))];
  ctx.fillStyle = colour("error");
  for (let left = bbox.left; left < bbox.left + bbox.width; left += 10 * pixel) {
    ctx.fillRect(left, down - pixel / 2, 6 * pixel, 1.5 * pixel);
  }
}

/** @param {uPlot} plot @param {NumberTrace} trace @param {boolean} isAlone */
function paintNumbers(plot, { readings, gaps, steps, width, colour: own = "line" }, isAlone) {
  const { ctx } = plot;
  const pixel = uPlot.pxRatio;
  /** @param {number} time @returns {number} */
  const x = (time) => plot.valToPos(time, "x", true);
  /** @param {unknown} value @returns {number} */
  const y = (value) => plot.valToPos(Number(value), "y", true);
  const [band, line, dots] = [new Path2D(), new Path2D(), new Path2D()];
  const length = steps ? plot.bbox.width : x(readings.at(-1)?.time ?? 0) - x(readings[0]?.time ?? 0);
  const isSparse = !width && readings.length * DOT_SPACE * pixel < length;

  readings.forEach(({ time, value, min, max }, index) => {
    // A bar for each bucket, at least two pixels wide, so that a single spike stays in sight.
    if (width) {
      const left = Math.floor(x(time));
      band.rect(left, y(max), Math.max(Math.ceil(x(time + width)) - left, 2 * pixel), y(min) - y(max));
    }
    const [across, down] = [x(time + width / 2), y(value)];
    const starts = index === 0 || gaps[index - 1];
    if (!steps) line[starts ? "moveTo" : "lineTo"](across, down);
    if (isSparse || (!steps && starts && (gaps[index] || index === readings.length - 1))) {
      dots.moveTo(across, down);
      dots.arc(across, down, 2.25 * pixel, 0, 2 * Math.PI);
    }
  });
  steps?.forEach(({ from, to, reading }, index) => {
    const [left, right] = [from, to].map((time) => Math.max(0, Math.min(ctx.canvas.width, x(time))));
    line[steps[index - 1]?.to === from ? "lineTo" : "moveTo"](left, y(reading.value));
    line.lineTo(Math.max(right, left + 0.1), y(reading.value));
  });

  ctx.fillStyle = colour(isAlone && own === "line" ? "band" : own);
  ctx.globalAlpha = isAlone && own === "line" ? 1 : 0.18;
  ctx.fill(band);
  ctx.globalAlpha = 1;
  ctx.strokeStyle = ctx.fillStyle = colour(own);
  ctx.lineWidth = 1.5 * pixel;
  ctx.lineJoin = ctx.lineCap = "round";
  ctx.stroke(line);
  ctx.fill(dots);
}

/** @param {uPlot} plot @param {StateTrace} trace */
function paintStates(plot, trace) {
  const { ctx, bbox } = plot;
  const pixel = uPlot.pxRatio;
  const height = 22 * pixel;
  const top = Math.round(bbox.top + (bbox.height - height) / 2);
  const palette = new Palette(trace);
  ctx.font = `${11 * pixel}px system-ui, sans-serif`;
  ctx.textAlign = "left";
  ctx.textBaseline = "middle";

  // The shortest last, so that a blip is never painted over.
  const runs = runsOf(trace.steps).sort((left, right) => right.to - right.from - (left.to - left.from));
  for (const { from, to, reading } of runs) {
    const [left, length] = extent(plot, { from, to });
    const shade = palette.of(reading);
    ctx.fillStyle = colour(shade);
    ctx.fillRect(left, top, length, height);
    const label = reading.isMixed || length < 24 * pixel ? "" : stateLabel(reading.value);
    if (label && ctx.measureText(label).width + 12 * pixel < length) {
      ctx.fillStyle = colour(shade === "on" ? "surface" : "text");
      ctx.fillText(label, left + 6 * pixel, top + height / 2 + pixel / 2);
    }
  }
}

/** Joins steps that repeat a state. @param {StateTrace["steps"]} steps @returns {StateTrace["steps"]} */
function runsOf(steps) {
  /** @type {StateTrace["steps"]} */
  const runs = [];
  for (const step of steps) {
    const run = runs.at(-1);
    const [before, state] = [run?.reading, step.reading].map((reading) => (reading?.isMixed ? null : reading?.value));
    if (run?.to === step.from && before === state) run.to = step.to;
    else runs.push({ ...step });
  }
  return runs;
}
