//! CSV and JSON Lines, as `saltline import` reads them back.

use anyhow::bail;
use foldhash::HashMap;
use saltline_engine::Chunk;

use super::destination::Destination;
use super::{Report, Sink};
use crate::http::formats::{close, write_csv_cell, write_json_text};
use crate::{csv_text, time};

const BUFFER_BYTES: usize = 256 << 10;

/// Lines on their way out.
struct Lines<'a> {
    text: Vec<u8>,
    destination: &'a mut Destination,
}

impl Lines<'_> {
    #[inline]
    fn end_line(&mut self) -> anyhow::Result<()> {
        self.text.push(b'\n');
        if self.text.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        self.destination.write_lines(&self.text)?;
        self.text.clear();
        Ok(())
    }
}

pub struct Csv<'a> {
    lines: Lines<'a>,
    /// Each metric's place in the header.
    places: HashMap<String, usize>,
}

impl<'a> Csv<'a> {
    pub fn begin(metrics: Vec<String>, destination: &'a mut Destination) -> Self {
        let mut text = b"device,ts".to_vec();
        for name in &metrics {
            let is_taken = ["device", "ts"].iter().any(|own| name.eq_ignore_ascii_case(own));
            text.push(b',');
            csv_text::write_marked(name, is_taken || csv_text::needs_apostrophe(name), &mut text);
        }
        text.push(b'\n');
        Self { lines: Lines { text, destination }, places: metrics.into_iter().zip(0..).collect() }
    }
}

impl Sink for Csv<'_> {
    fn add(&mut self, device: &str, chunk: &Chunk, _: &[u8]) -> anyhow::Result<()> {
        let mut columns = vec![None; self.places.len()];
        for column in &chunk.columns {
            let Some(&place) = self.places.get(&*column.name) else {
                bail!(
                    "its metric {:?} is newer than the CSV header; export again, or choose with --metric",
                    column.name
                );
            };
            columns[place] = Some(column);
        }
        let mut start = Vec::new();
        csv_text::write_field(device, &mut start);
        start.push(b',');
        for (row, &time) in chunk.times.iter().enumerate() {
            let out = &mut self.lines.text;
            out.extend_from_slice(&start);
            time::write_rfc3339(time, out);
            for column in &columns {
                out.push(b',');
                if let Some(cell) = column.and_then(|column| column.at(row)) {
                    write_csv_cell(cell, out);
                }
            }
            self.lines.end_line()?;
        }
        Ok(())
    }

    fn finish(&mut self, _: Report<'_>) -> anyhow::Result<()> {
        self.lines.flush()
    }
}

pub struct JsonLines<'a>(Lines<'a>);

impl<'a> JsonLines<'a> {
    pub fn new(destination: &'a mut Destination) -> Self {
        Self(Lines { text: Vec::new(), destination })
    }
}

impl Sink for JsonLines<'_> {
    fn add(&mut self, device: &str, chunk: &Chunk, _: &[u8]) -> anyhow::Result<()> {
        let quoted = |before: &[u8], text: &str, after: &[u8]| {
            let mut out = before.to_vec();
            write_json_text(text, &mut out);
            [&out, after].concat()
        };
        let start = quoted(b"{\"device\":", device, b",\"ts\":\"");
        let keys: Vec<_> =
            chunk.columns.iter().map(|column| quoted(b"", &column.name, b":")).collect();
        for (row, &time) in chunk.times.iter().enumerate() {
            let out = &mut self.0.text;
            out.extend_from_slice(&start);
            time::write_rfc3339(time, out);
            out.extend_from_slice(b"\",\"metrics\":{");
            for (column, key) in chunk.columns.iter().zip(&keys) {
                if let Some(cell) = column.at(row) {
                    out.extend_from_slice(key);
                    cell.write_json(out);
                    out.push(b',');
                }
            }
            close(b"}}", out);
            self.0.end_line()?;
        }
        Ok(())
    }

    fn finish(&mut self, _: Report<'_>) -> anyhow::Result<()> {
        self.0.flush()
    }
}
