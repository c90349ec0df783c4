//! `saltline query --chart`: a small chart of each metric, in Braille dots.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use saltline_engine::{Cell, Chunk};

use super::output::printable;
use crate::base::time;

/// In characters, each of which is two dots wide and four high.
const WIDTH: usize = 64;
const HEIGHT: usize = 8;
const CHARTS_MAX: usize = 12;
const BUCKETS_MAX: usize = 4096;
/// A pause of more than this many usual steps is drawn as a gap.
const GAP_STEPS: i64 = 5;
/// The bit of each dot in a Braille character, by column and row.
const DOT_BITS: [[u8; 4]; 2] = [[0x01, 0x02, 0x04, 0x40], [0x08, 0x10, 0x20, 0x80]];

/// The lowest and highest value in a stretch of time, so that a spike survives.
#[derive(Clone, Copy)]
struct Span {
    low: f64,
    high: f64,
}

impl Span {
    fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

/// One metric, in buckets that double in length as they grow too many.
#[derive(Default)]
struct Series {
    /// By time, shifted right by `shift` bits.
    buckets: BTreeMap<i64, Span>,
    shift: u32,
    count: usize,
}

impl Series {
    fn add(&mut self, time: i64, value: f64) {
        self.count += 1;
        self.widen(time >> self.shift, Span { low: value, high: value });
        while self.buckets.len() > BUCKETS_MAX {
            self.shift += 1;
            std::mem::take(&mut self.buckets)
                .into_iter()
                .for_each(|(key, span)| self.widen(key >> 1, span));
        }
    }

    fn widen(&mut self, key: i64, span: Span) {
        self.buckets.entry(key).and_modify(|known| *known = known.join(span)).or_insert(span);
    }

    /// The rows of the chart, top first, for `values` from bottom to top and `times` from left to right.
    fn draw(&self, values: Span, times: (i64, i64)) -> Vec<String> {
        // Halved, since the distance between two floats can overflow.
        let part = |at: f64, from: f64, to: f64| {
            if to > from { (at / 2.0 - from / 2.0) / (to / 2.0 - from / 2.0) } else { 0.5 }
        };
        let across = |key: i64| {
            let offset = ((key << self.shift) - times.0).max(0);
            part(offset as f64, 0.0, (times.1 - times.0) as f64) * (2 * WIDTH - 1) as f64
        };
        let down = |value| (1.0 - part(value, values.low, values.high)) * (4 * HEIGHT - 1) as f64;
        let keys: Vec<_> = self.buckets.keys().collect();
        let mut steps: Vec<_> = keys.windows(2).map(|pair| pair[1] - pair[0]).collect();
        steps.sort_unstable();
        let longest_step = steps
            .get(steps.len().saturating_sub(1) / 2)
            .map_or(0, |usual| usual.saturating_mul(GAP_STEPS));

        let mut canvas = Canvas([[0; WIDTH]; HEIGHT]);
        let mut previous: Option<(i64, (f64, f64))> = None;
        for (&key, span) in &self.buckets {
            let (x, top, bottom) = (across(key), down(span.high), down(span.low));
            let middle = (x, top.midpoint(bottom));
            canvas.line((x, top), (x, bottom));
            if let Some((_, start)) = previous.filter(|(earlier, _)| key - earlier <= longest_step)
            {
                canvas.line(start, middle);
            }
            previous = Some((key, middle));
        }
        let character = |&dots: &u8| {
            char::from_u32(0x2800 + u32::from(dots)).filter(|_| dots > 0).unwrap_or(' ')
        };
        canvas.0.iter().map(|row| row.iter().map(character).collect()).collect()
    }
}

struct Canvas([[u8; WIDTH]; HEIGHT]);

impl Canvas {
    fn line(&mut self, from: (f64, f64), to: (f64, f64)) {
        let steps = (to.0 - from.0).abs().max((to.1 - from.1).abs()).ceil().max(1.0);
        for step in 0..=steps as usize {
            let between =
                |from: f64, to: f64| (from + (to - from) * step as f64 / steps).round() as usize;
            let (x, y) = (
                between(from.0, to.0).min(2 * WIDTH - 1),
                between(from.1, to.1).min(4 * HEIGHT - 1),
            );
            self.0[y / 4][x / 2] |= DOT_BITS[x % 2][y % 4];
        }
    }
}

#[derive(Default)]
pub struct Charts {
    series: BTreeMap<Arc<str>, Series>,
    /// The first and last time, which all charts share.
    times: Option<(i64, i64)>,
    texts: usize,
    has_more_metrics: bool,
}

impl Charts {
    pub fn add(&mut self, chunk: &Chunk) {
        for &time in [chunk.times.first(), chunk.times.last()].into_iter().flatten() {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
        for column in &chunk.columns {
            let texts = column.values.iter().filter(|cell| matches!(cell, Cell::Text(_))).count();
            self.texts += texts;
            if texts == column.values.len() {
                continue;
            }
            if self.series.len() >= CHARTS_MAX && !self.series.contains_key(&column.name) {
                self.has_more_metrics = true;
                continue;
            }
            let series = self.series.entry(column.name.clone()).or_default();
            for (row, cell) in column.iter() {
                let number =
                    if let Cell::Bool(on) = cell { Some(f64::from(on)) } else { cell.as_f64() };
                number.into_iter().for_each(|number| series.add(chunk.times[row], number));
            }
        }
    }

    /// Returns whether there were any points.
    pub fn print(&self) -> io::Result<bool> {
        let Some(times) = self.times else { return Ok(false) };
        let whole = |series: &Series| series.buckets.values().copied().reduce(Span::join);
        let charts: Vec<_> = self
            .series
            .iter()
            .filter_map(|(name, series)| Some((name, series, whole(series)?)))
            .collect();
        let labels = charts.iter().flat_map(|(_, _, values)| [values.low, values.high]);
        let margin = labels.map(|value| label(value).len()).max().unwrap_or(0);
        let (first, last) = (time::rfc3339(times.0), time::rfc3339(times.1));

        let mut out = io::stdout().lock();
        for (name, series, values) in charts {
            writeln!(out, "{} ({} values)", printable(name), series.count)?;
            for (row, dots) in series.draw(values, times).iter().enumerate() {
                let value =
                    (row == 0).then_some(values.high).or((row == HEIGHT - 1).then_some(values.low));
                let axis = if value.is_some() { '┤' } else { '│' };
                writeln!(
                    out,
                    "{:>margin$} {axis}{}",
                    value.map(label).unwrap_or_default(),
                    dots.trim_end()
                )?;
            }
            writeln!(out, "{:margin$}  {first}{last:>rest$}\n", "", rest = WIDTH - first.len())?;
        }
        if self.texts > 0 {
            eprintln!("{} text values are not drawn.", self.texts);
        }
        if self.has_more_metrics {
            eprintln!("Only {CHARTS_MAX} metrics are drawn. --metric chooses them.");
        }
        Ok(true)
    }
}

fn label(value: f64) -> String {
    let mut text = Vec::new();
    Cell::<&str>::from_f64(value).inspect(|cell| cell.write_json(&mut text));
    String::from_utf8_lossy(&text).into_owned()
}
