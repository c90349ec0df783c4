//! Writing results as InfluxDB does: one JSON document, one for each chunk, or CSV.

use std::sync::Arc;

use jiff::tz::TimeZone;
use saltline_engine::Cell;

use super::error::{Error, Result};
use super::memory::Share;
use super::value::Value;
use crate::base::{csv_text, secret, time};

/// An answer is held back up to this length, so that most errors take the place of their statement's rows.
const HELD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Json,
    /// With the most rows in a chunk.
    Chunked(usize),
    Csv,
}

/// What stands before a series' rows.
#[derive(Default)]
pub struct Head {
    pub name: Option<Arc<str>>,
    /// Sorted.
    pub tags: Vec<(String, Arc<str>)>,
    pub columns: Arc<[String]>,
    pub zone: Option<TimeZone>,
}

pub struct Answer {
    style: Style,
    /// In nanoseconds. Without it, JSON has RFC 3339.
    time_unit: Option<i64>,
    text: Vec<u8>,
    memory: Option<Share>,
    counted_bytes: usize,
    statement: usize,
    /// Where the statement begins in `text`, unless some of it has been sent.
    start: Option<usize>,
    head: Head,
    /// Whether `head` has been written.
    is_begun: bool,
    /// Whether the statement has had a row, so that a series is open.
    has_rows: bool,
    /// In the open chunk.
    rows: usize,
    /// For CSV: the last header's, and what starts each row.
    header: Option<Arc<[String]>>,
    row_start: Vec<u8>,
}

fn json_text(text: &str, out: &mut Vec<u8>) {
    Cell::Text(text).write_json(out);
}

fn json_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend(b"null"),
        Value::Text(text) => json_text(text, out),
        Value::Bool(boolean) => Cell::<&str>::Bool(*boolean).write_json(out),
        _ if let Some(whole) = value.whole() => {
            out.extend(itoa::Buffer::new().format(whole).bytes())
        }
        _ => Cell::<&str>::Float(value.float().unwrap_or_default()).write_json(out),
    }
}

/// Escapes a part of a series key, as line protocol does.
pub fn write_escaped(text: &str, marks: &[u8], out: &mut Vec<u8>) {
    for byte in text.bytes() {
        out.extend(marks.contains(&byte).then_some(b'\\'));
        out.push(byte);
    }
}

/// Only what a spreadsheet would run gets the apostrophe, since InfluxDB's clients do not take it off.
fn csv_field(text: &str, out: &mut Vec<u8>) {
    csv_text::write_marked(text, text.trim_start().starts_with(['=', '+', '-', '@']), out);
}

impl Answer {
    pub fn new(style: Style, time_unit: Option<i64>) -> Self {
        Self {
            style,
            time_unit,
            text: if style == Style::Json { br#"{"results":["#.into() } else { Vec::new() },
            memory: None,
            counted_bytes: 0,
            statement: 0,
            start: None,
            head: Head::default(),
            is_begun: false,
            has_rows: false,
            rows: 0,
            header: None,
            row_start: Vec::new(),
        }
    }

    pub(super) fn count_in(&mut self, memory: Share) {
        self.memory = Some(memory);
    }

    pub(super) fn is_due(&self) -> bool {
        self.text.len() >= HELD_BYTES
    }

    pub(super) fn take_if_due(&mut self) -> Option<Vec<u8>> {
        self.is_due().then(|| {
            self.start = None;
            std::mem::take(&mut self.text)
        })
    }

    pub(super) fn begin_statement(&mut self) {
        self.start = Some(self.text.len());
    }

    /// A series that gets no row is not written.
    pub(super) fn begin_series(&mut self, head: Head) {
        (self.head, self.is_begun) = (head, false);
    }

    fn open_result(&mut self) {
        let before = match self.style {
            Style::Json if self.statement > 0 => ",",
            Style::Json => "",
            _ => r#"{"results":["#,
        };
        self.text.extend(format!(r#"{before}{{"statement_id":{}"#, self.statement).bytes());
    }

    fn close_result(&mut self) {
        self.text.extend(if self.style == Style::Json { "}" } else { "}]}\n" }.bytes());
    }

    pub(super) fn row(&mut self, time: Option<i64>, values: &[Value]) -> Result<()> {
        let length = self.text.len() + values.iter().map(Value::bytes).sum::<usize>();
        if length.abs_diff(self.counted_bytes) >= HELD_BYTES {
            self.memory.iter_mut().try_for_each(|memory| memory.resize(length))?;
            self.counted_bytes = length;
        }
        if self.style == Style::Csv {
            self.csv_row(time, values)
        } else {
            self.json_row(time, values)
        }
        (self.is_begun, self.has_rows) = (true, true);
        Ok(())
    }

    fn json_row(&mut self, time: Option<i64>, values: &[Value]) {
        let is_chunk_full = self.style == Style::Chunked(self.rows);
        if self.is_begun && !is_chunk_full {
            self.text.push(b',');
        } else {
            if self.has_rows && self.style == Style::Json {
                self.text.extend(b"]},");
            } else {
                if self.has_rows {
                    let more = if self.is_begun { r#","partial":true"# } else { "" };
                    self.text.extend(format!(r#"]{more}}}],"partial":true"#).bytes());
                    self.close_result();
                }
                self.open_result();
                self.text.extend(br#","series":["#);
            }
            self.json_head();
            self.rows = 0;
        }
        self.rows += 1;
        let out = &mut self.text;
        out.push(b'[');
        if let Some(time) = time {
            if let Some(unit) = self.time_unit {
                out.extend_from_slice(itoa::Buffer::new().format(time / unit).as_bytes());
            } else {
                out.push(b'"');
                time::write_local(time, self.head.zone.as_ref().unwrap_or(&TimeZone::UTC), out);
                out.push(b'"');
            }
        }
        for (at, value) in values.iter().enumerate() {
            out.extend((at > 0 || time.is_some()).then_some(b','));
            json_value(value, out);
        }
        out.push(b']');
    }

    fn json_head(&mut self) {
        let (Head { name, tags, columns, .. }, out) = (&self.head, &mut self.text);
        out.push(b'{');
        if let Some(name) = name {
            out.extend(br#""name":"#);
            json_text(name, out);
            out.push(b',');
        }
        for (at, (key, value)) in tags.iter().enumerate() {
            out.extend(if at == 0 { r#""tags":{"# } else { "," }.bytes());
            json_text(key, out);
            out.push(b':');
            json_text(value, out);
        }
        out.extend(if tags.is_empty() { r#""columns":["# } else { r#"},"columns":["# }.bytes());
        for (at, column) in columns.iter().enumerate() {
            out.extend((at > 0).then_some(b','));
            json_text(column, out);
        }
        out.extend(br#"],"values":["#);
    }

    fn csv_row(&mut self, time: Option<i64>, values: &[Value]) {
        let (Head { name, tags, columns, .. }, out) = (&self.head, &mut self.text);
        if !self.is_begun {
            if !self.has_rows || self.header.as_ref() != Some(columns) {
                out.extend(self.header.replace(columns.clone()).map(|_| b'\n'));
                out.extend(b"name,tags");
                for column in &**columns {
                    out.push(b',');
                    csv_field(column, out);
                }
                out.push(b'\n');
            }
            let mut key = Vec::new();
            for (name, value) in tags.iter().filter(|(_, value)| !value.is_empty()) {
                key.extend((!key.is_empty()).then_some(b','));
                write_escaped(name, b", =", &mut key);
                key.push(b'=');
                write_escaped(value, b", =", &mut key);
            }
            self.row_start.clear();
            csv_field(name.as_deref().unwrap_or_default(), &mut self.row_start);
            self.row_start.push(b',');
            csv_field(&String::from_utf8_lossy(&key), &mut self.row_start);
        }
        out.extend_from_slice(&self.row_start);
        if let Some(time) = time {
            out.push(b',');
            out.extend(itoa::Buffer::new().format(time / self.time_unit.unwrap_or(1)).bytes());
        }
        for value in values {
            out.push(b',');
            match value {
                Value::Null => {}
                Value::Text(text) => csv_field(text, out),
                other => json_value(other, out),
            }
        }
        out.push(b'\n');
    }

    /// CSV has no place for an error, so there it comes back.
    pub(super) fn end_statement(&mut self, outcome: Result<()>) -> Result<()> {
        let mut has_rows = std::mem::take(&mut self.has_rows);
        if self.style == Style::Csv || matches!(outcome, Err(Error::Abandoned)) {
            return outcome;
        }
        if let Some(start) = self.start.filter(|_| outcome.is_err()) {
            self.text.truncate(start);
            has_rows = false;
        }
        if has_rows {
            self.text.extend(b"]}]")
        } else {
            self.open_result()
        }
        if let Err(error) = outcome {
            self.text.extend(br#","error":"#);
            json_text(&secret::mask(&error.to_string()), &mut self.text);
        }
        self.close_result();
        self.statement += 1;
        Ok(())
    }

    /// All that has not been taken.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        if self.style == Style::Json {
            self.text.extend(b"]}\n");
        }
        std::mem::take(&mut self.text)
    }
}
