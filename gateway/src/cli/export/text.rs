//! CSV and JSON Lines, as `saltline import` reads them back.

use anyhow::{Result, bail};
use foldhash::HashMap;
use saltline_engine::Chunk;

use super::destination::{Destination, Sink};
use crate::base::{csv_text, time};
use crate::decode::file::names::is_reserved;
use crate::net::http::formats::{close, write_csv_cell, write_json_text};

pub struct Csv {
    /// Each metric's place in the header.
    places: HashMap<String, usize>,
}

impl Csv {
    pub fn begin(metrics: Vec<String>, to: &mut Destination) -> Self {
        let text = &mut to.lines;
        text.extend(b"device,ts");
        for name in &metrics {
            let is_taken = is_reserved(name, &metrics);
            text.push(b',');
            csv_text::write_marked(name, is_taken || csv_text::needs_apostrophe(name), text);
        }
        text.push(b'\n');
        Self { places: metrics.into_iter().zip(0..).collect() }
    }
}

impl Sink for Csv {
    fn add(&mut self, device: &str, chunk: &Chunk, _: &[u8], to: &mut Destination) -> Result<()> {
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
            let out = &mut to.lines;
            out.extend_from_slice(&start);
            time::write_rfc3339(time, out);
            for column in &columns {
                out.push(b',');
                if let Some(cell) = column.and_then(|column| column.at(row)) {
                    write_csv_cell(cell, out);
                }
            }
            to.end_line()?;
        }
        Ok(())
    }
}

pub struct JsonLines;

impl Sink for JsonLines {
    fn add(&mut self, device: &str, chunk: &Chunk, _: &[u8], to: &mut Destination) -> Result<()> {
        let quoted = |before: &[u8], text: &str, after: &[u8]| {
            let mut out = before.to_vec();
            write_json_text(text, &mut out);
            [&out, after].concat()
        };
        let start = quoted(b"{\"device\":", device, b",\"ts\":\"");
        let keys: Vec<_> =
            chunk.columns.iter().map(|column| quoted(b"", &column.name, b":")).collect();
        for (row, &time) in chunk.times.iter().enumerate() {
            let out = &mut to.lines;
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
            to.end_line()?;
        }
        Ok(())
    }
}
