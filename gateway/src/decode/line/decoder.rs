//! Reads lines one by one, allocating nothing for a good one.

use saltline_engine::{Cell, Cells};
use saltline_sdk::limits::{POINT_METRICS_MAX, TEXT_BYTES_MAX};

use super::series::Series;
use super::syntax::{self, Cursor, KEY_ENDS, invalid};
use super::{LineSettings, Options};
use crate::base::time::TimeError;
use crate::decode::fields::{long_text, too_many_metrics};
use crate::decode::time::PointTime;
use crate::decode::value::without_terminator;
use crate::decode::{Cause, Code, Duplicates, Point, PointSink, quoted};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line that cannot be stored.
pub struct BadLine<'a> {
    /// From 1.
    pub number: usize,
    /// Where `text` starts among the lines.
    pub start: usize,
    /// Without its last line break.
    pub text: &'a [u8],
    pub device: Option<&'a str>,
    pub cause: Cause,
}

/// Admits the good lines, and leaves each bad one to `on_bad`.
pub fn decode_each(
    text: &[u8],
    settings: &LineSettings,
    options: Options<'_>,
    sink: &mut dyn PointSink,
    mut on_bad: impl FnMut(&mut dyn PointSink, BadLine<'_>),
) {
    let text = without_terminator(text);
    let mut decoder = Decoder {
        options,
        settings,
        series: Series::default(),
        cells: Cells::default(),
        text: Vec::new(),
        inner_breaks: 0,
    };
    let mut rest = Cursor(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text));
    let mut number = 1;
    // How much was left where reading last failed. Text is read past a line break only once, which keeps the time linear.
    let mut left_at_fault = usize::MAX;
    while !rest.0.is_empty() {
        rest.skip_blanks();
        let start = rest;
        if matches!(rest.0.first(), None | Some(b'#' | b'\n')) {
            rest.rest_of_line();
        } else {
            let mut line = start;
            if start.0.len() > left_at_fault {
                line = Cursor(line.rest_of_line());
            }
            let length = line.0.len();
            let read = decoder.read(&mut line);
            let end = Cursor(&start.0[length - line.0.len()..]);
            if read.is_ok() {
                rest = end;
            } else {
                // A quote that is never closed must cost one line, not those that follow.
                rest.rest_of_line();
                decoder.inner_breaks = 0;
                left_at_fault = left_at_fault.min(end.0.len());
            }
            if let Err(cause) = read.and_then(|point| decoder.admit(point, sink)) {
                let (start, text) =
                    (text.len() - start.0.len(), &start.0[..start.0.len() - rest.0.len()]);
                let device = str::from_utf8(&decoder.series.device).ok();
                // Any text with a word in it would seem to name a device.
                let device = device.filter(|_| cause.code != Code::InvalidLine);
                on_bad(sink, BadLine { number, start, text, device, cause });
            }
        }
        rest.eat(b'\n');
        number += 1 + std::mem::take(&mut decoder.inner_breaks);
    }
}

struct Decoder<'a> {
    options: Options<'a>,
    settings: &'a LineSettings,
    series: Series<'a>,
    cells: Cells,
    text: Vec<u8>,
    /// Line breaks inside the line's strings.
    inner_breaks: usize,
}

/// A line that has been read to its end. Its names and values are in the decoder.
struct Line {
    readings: usize,
    time: Option<i64>,
    /// What is wrong with a value or the time.
    fault: Option<Cause>,
}

impl<'a> Decoder<'a> {
    /// Fails if the end of the line cannot be found.
    #[inline]
    fn read(&mut self, cursor: &mut Cursor<'a>) -> Result<Line, Cause> {
        self.series.read(cursor, &self.options, self.settings)?;
        cursor.skip_blanks();
        self.cells.clear();
        let mut point = Line { readings: 0, time: None, fault: None };
        while !self.series.shapes.read_usual_fields(cursor, &mut point.readings, &mut self.cells) {
            self.read_field(cursor, &mut point)?;
            if !cursor.eat(b',') {
                break;
            }
        }
        cursor.skip_blanks();
        if cursor.at_line_end() {
            return Ok(point);
        }
        let word = cursor.word();
        match syntax::time(word, self.options.precision) {
            Ok(time) => point.time = Some(time),
            Err(TimeError::Syntax) => {
                let reason = format!("expected a whole number as the time, not {}", quoted(word));
                return Err(Cause::new(Code::InvalidTime, reason));
            }
            Err(error) => point.fault = point.fault.or(Some(Cause::bad_time(word, error))),
        }
        cursor.skip_blanks();
        if !cursor.at_line_end() {
            return Err(invalid(format!("{} follows the time", quoted(cursor.rest_of_line()))));
        }
        Ok(point)
    }

    fn read_field(&mut self, cursor: &mut Cursor<'a>, point: &mut Line) -> Result<(), Cause> {
        let Some(key) = self.series.shapes.read_key(cursor, point.readings) else {
            return Err(match cursor.rest_of_line().trim_ascii_end() {
                [] => invalid("the line ends where field=value is expected"),
                found => invalid(format!("expected field=value, not {}", quoted(found))),
            });
        };
        let value = if cursor.eat(b'"') {
            self.read_text(cursor, key)?;
            text_value(key, &self.text).map(Some)
        } else {
            let word = cursor.word();
            syntax::value(word).map_err(|error| Cause::bad_value(key, word, error))
        };
        match value {
            Ok(Some(_)) if point.readings == POINT_METRICS_MAX => return Err(too_many_metrics()),
            Ok(Some(cell)) => {
                self.cells.push(cell);
                point.readings += 1;
            }
            Ok(None) => {}
            Err(cause) => drop(point.fault.get_or_insert(cause)),
        }
        Ok(())
    }

    fn read_text(&mut self, cursor: &mut Cursor<'a>, key: &[u8]) -> Result<(), Cause> {
        let is_closed = cursor.quoted(&mut self.text);
        if !is_closed || cursor.0.first().is_some_and(|&next| next > b' ' && next != b',') {
            return Err(invalid(format!("the text of {} does not end with a quote", quoted(key))));
        }
        self.inner_breaks += memchr::memchr_iter(b'\n', &self.text).count();
        Ok(())
    }

    #[inline]
    fn admit(&mut self, point: Line, sink: &mut dyn PointSink) -> Result<(), Cause> {
        if let Some(cause) = self.options.refusal.clone().or(point.fault) {
            return Err(cause);
        }
        if self.options.needs_time && point.time.is_none() {
            return Err(Cause::new(Code::InvalidTime, "the line has no time"));
        }
        if point.readings == 0 {
            return Ok(());
        }
        // Checked before the point and set after it, so that a line is stored whole or not at all.
        self.each_description(|_, key, value| Cause::check_tag(key, value))?;
        let (long_id, key_claim) = (self.series.long_id.take(), self.series.key_claim());
        let names = self.series.shapes.finish(point.readings, &mut self.cells)?;
        let device = str::from_utf8(&self.series.device)
            .map_err(|_| Cause::new(Code::InvalidDevice, "the device id is not UTF-8"))?;
        let lost = names.claims.as_ref().map(|claims| sink.lost_claims(device, claims));
        let renamed =
            lost.filter(|lost| !lost.is_empty()).map(|lost| names.without(&lost)).transpose()?;
        // No other has this id, so these claims only record what it stands for.
        long_id.iter().chain(&key_claim).for_each(|claims| drop(sink.lost_claims(device, claims)));
        sink.point(Point {
            device,
            time: point.time.map_or(PointTime::Arrival, PointTime::At),
            shape: renamed.as_ref().unwrap_or(&names.shape),
            cells: &self.cells,
            duplicates: Duplicates::default(),
        })?;
        for (key, value) in long_id.iter().flat_map(|claims| &claims.labels) {
            if Cause::check_tag(key, value).is_ok() {
                sink.tag(device, key, value)?;
            }
        }
        self.each_description(|device, key, value| sink.tag(device, key, value))
    }

    /// Visits the device, key and value of each tag that describes the device.
    #[inline]
    fn each_description(
        &mut self,
        mut visit: impl FnMut(&str, &str, &str) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        for (key, value) in &self.series.descriptions {
            self.text.clear();
            syntax::unescape(value, KEY_ENDS, &mut self.text);
            let [Ok(device), Ok(value)] =
                [&self.series.device, &self.text].map(|text| str::from_utf8(text))
            else {
                return Err(Cause::new(Code::InvalidTag, "a tag is not UTF-8"));
            };
            visit(device, key, value)?;
        }
        Ok(())
    }
}

fn text_value<'a>(key: &[u8], text: &'a [u8]) -> Result<Cell<&'a str>, Cause> {
    if text.len() > TEXT_BYTES_MAX {
        return Err(long_text(key));
    }
    str::from_utf8(text).map(Cell::Text).map_err(|_| {
        Cause::new(Code::InvalidValue, format!("the text of {} is not UTF-8", quoted(key)))
    })
}

/// Admits the good lines. A failure's index is its line number, from 0.
pub fn decode(
    text: &[u8],
    settings: &LineSettings,
    options: Options<'_>,
    sink: &mut dyn PointSink,
) {
    decode_each(text, settings, options, sink, |sink, line| {
        sink.fail_point(line.number - 1, line.device, line.cause);
    });
}
