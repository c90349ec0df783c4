//! CSV and JSON Lines, as `saltline import` reads them back.

use anyhow::{Result, bail};
use foldhash::HashMap;
use saltline_engine::Chunk;

use super::destination::{Destination, Sink};
use super::tags::{self, Tagged};
use crate::base::{csv_text, time};
use crate::decode::file::names::is_reserved;
use crate::decode::file::twins;
use crate::net::http::formats::{close, write_csv_cell, write_json_text};

pub struct Csv {
    /// Each metric's place in the header.
    places: HashMap<String, usize>,
}

impl Csv {
    pub fn begin(metrics: Vec<String>, tags: &[String], to: &mut Destination) -> Self {
        let text = &mut to.lines;
        text.extend(b"device,ts");
        let titles = twins::numbered(&metrics);
        let others = metrics.iter().chain(&titles).map(String::as_str);
        for name in tags::column_names(tags, others) {
            text.push(b',');
            csv_text::write_field(&name, text);
        }
        for ((name, title), stem) in metrics.iter().zip(&titles).zip(twins::unnumbered(&titles)) {
            // An import reads what is marked as it stands, so such a title can have no number.
            let is_marked = csv_text::needs_apostrophe(name)
                || name == title && (stem.is_some() || is_reserved(name, &metrics));
            text.push(b',');
            csv_text::write_marked(if is_marked { name } else { title }, is_marked, text);
        }
        text.push(b'\n');
        Self { places: metrics.into_iter().zip(0..).collect() }
    }
}

impl Sink for Csv {
    fn add(
        &mut self,
        device: &Tagged,
        chunk: &Chunk,
        _: &[u8],
        to: &mut Destination,
    ) -> Result<()> {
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
        let (mut start, mut tags) = (Vec::new(), Vec::new());
        csv_text::write_field(&device.id, &mut start);
        start.push(b',');
        for value in &device.values {
            tags.push(b',');
            value.iter().for_each(|value| csv_text::write_tag(value, &mut tags));
        }
        for (row, &time) in chunk.times.iter().enumerate() {
            let out = &mut to.lines;
            out.extend_from_slice(&start);
            time::write_rfc3339(time, out);
            out.extend_from_slice(&tags);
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

pub struct JsonLines {
    /// The keys of those that are exported.
    pub tags: Vec<String>,
}

impl Sink for JsonLines {
    fn add(
        &mut self,
        device: &Tagged,
        chunk: &Chunk,
        _: &[u8],
        to: &mut Destination,
    ) -> Result<()> {
        let quoted = |before: &[u8], text: &str, after: &[u8]| {
            let mut out = before.to_vec();
            write_json_text(text, &mut out);
            [&out, after].concat()
        };
        let start = quoted(b"{\"device\":", &device.id, b",\"ts\":\"");
        let mut middle = b"\",".to_vec();
        if !self.tags.is_empty() {
            let tags: serde_json::Value = self.tags.iter().zip(device.values.clone()).collect();
            middle.extend(format!("\"tags\":{tags},").bytes());
        }
        middle.extend(b"\"metrics\":{");
        let keys: Vec<_> =
            chunk.columns.iter().map(|column| quoted(b"", &column.name, b":")).collect();
        for (row, &time) in chunk.times.iter().enumerate() {
            let out = &mut to.lines;
            out.extend_from_slice(&start);
            time::write_rfc3339(time, out);
            out.extend_from_slice(&middle);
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
