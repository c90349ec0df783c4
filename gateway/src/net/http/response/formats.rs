//! Points as JSON, JSON columns, CSV or batches of the SDK, written straight from chunks.

use std::sync::Arc;

use jiff::tz::TimeZone;
use saltline_engine::{Cell, Chunk, Column, Error, Order, Values};
use saltline_sdk::Decimal;
use saltline_sdk::wire::StreamWriter;

use crate::base::csv_text;
use crate::base::time::{self, Unit};
use crate::decode::file::names::is_reserved;
use crate::decode::file::twins;

/// CSV and batches have no place for `next`, so it goes here.
pub const NEXT_HEADER: &str = "saltline-next";
const TIME_COLUMN: &str = "ts";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, utoipa::ToSchema)]
#[schema(rename_all = "lowercase")]
pub enum Format {
    Json,
    Columns,
    Csv,
    Batches,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json | Self::Columns => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Batches => "application/octet-stream",
        }
    }

    pub fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Columns)
    }
}

pub struct Encoder {
    format: Format,
    order: Order,
    epoch: Option<Unit>,
    csv_columns: Vec<Arc<str>>,
    /// What comes before the time in each row of CSV.
    csv_device: Vec<u8>,
    has_points: bool,
    batches: Option<Box<StreamWriter>>,
}

impl Encoder {
    pub fn new(
        format: Format,
        order: Order,
        epoch: Option<Unit>,
        csv_columns: Vec<Arc<str>>,
    ) -> Self {
        Self {
            format,
            order,
            epoch,
            csv_columns,
            csv_device: Vec::new(),
            has_points: false,
            batches: None,
        }
    }

    /// Starts CSV with a column for the device, as an export does.
    pub fn name_device(&mut self, device: &str) {
        csv_text::write_field(device, &mut self.csv_device);
        self.csv_device.push(b',');
    }

    pub fn begin(&mut self, device: &str, out: &mut Vec<u8>) {
        if self.format == Format::Batches {
            self.batches = Some(StreamWriter::new(device).into());
            return;
        }
        if self.format == Format::Csv {
            if !self.csv_device.is_empty() {
                out.extend_from_slice(b"device,");
            }
            out.extend_from_slice(TIME_COLUMN.as_bytes());
            for (name, stem) in self.csv_columns.iter().zip(twins::unnumbered(&self.csv_columns)) {
                let is_marked = stem.is_some()
                    || is_reserved(name, &self.csv_columns)
                    || csv_text::needs_apostrophe(name);
                out.push(b',');
                csv_text::write_marked(name, is_marked, out);
            }
            return out.push(b'\n');
        }
        out.extend_from_slice(b"{\"device\":");
        write_json_text(device, out);
        out.extend_from_slice(if self.format == Format::Json {
            b",\"points\":["
        } else {
            b",\"chunks\":["
        });
    }

    pub fn chunk(&mut self, chunk: &Chunk, out: &mut Vec<u8>) -> Result<(), Error> {
        if self.format == Format::Csv {
            return self.csv_rows(chunk, out);
        }
        let rows = self.rows(chunk);
        if let Some(batches) = &mut self.batches {
            write_batches(batches, chunk, rows, out);
            return Ok(());
        }
        out.extend(std::mem::replace(&mut self.has_points, true).then_some(b','));
        if self.format == Format::Json {
            self.json_points(chunk, out)
        } else {
            self.json_columns(chunk, out)
        }
        Ok(())
    }

    /// `members` are more of them for JSON, each after a comma.
    pub fn end(&self, next: Option<&str>, members: &[u8], out: &mut Vec<u8>) {
        if self.format.is_json() {
            out.extend((self.format == Format::Columns).then_some(b'\n'));
            out.extend_from_slice(b"],\"next\":");
            match next {
                Some(next) => write_json_text(next, out),
                None => out.extend_from_slice(b"null"),
            }
            out.extend_from_slice(members);
            out.extend_from_slice(b"}\n");
        }
    }

    fn rows(&self, chunk: &Chunk) -> impl Iterator<Item = usize> + use<> {
        let (count, ascending) = (chunk.len(), self.order == Order::Ascending);
        (0..count).map(move |step| if ascending { step } else { count - 1 - step })
    }

    fn json_points(&self, chunk: &Chunk, out: &mut Vec<u8>) {
        let key = |column: &Column| {
            let mut key = Vec::new();
            write_json_text(&column.name, &mut key);
            key.push(b':');
            key
        };
        let keys: Vec<_> = chunk.columns.iter().map(key).collect();
        out.reserve(chunk.len() * 56 + chunk.value_count() * 16);
        for row in self.rows(chunk) {
            out.extend_from_slice(b"{\"ts\":");
            write_json_time(chunk.times[row], self.epoch, out);
            out.extend_from_slice(b",\"metrics\":{");
            for (column, key) in chunk.columns.iter().zip(&keys) {
                if let Some(cell) = column.at(row) {
                    out.extend_from_slice(key);
                    cell.write_json(out);
                    out.push(b',');
                }
            }
            close(b"}},", out);
        }
        close(b"", out);
    }

    fn json_columns(&self, chunk: &Chunk, out: &mut Vec<u8>) {
        out.reserve(chunk.len() * 24 + chunk.value_count() * 7);
        // A line of its own, so that a client can parse a long answer a chunk at a time.
        out.extend_from_slice(b"\n{\"ts\":[");
        for row in self.rows(chunk) {
            write_json_time(chunk.times[row], self.epoch, out);
            out.push(b',');
        }
        close(b"],\"metrics\":{", out);
        for column in &chunk.columns {
            write_json_text(&column.name, out);
            out.extend_from_slice(b":[");
            match &column.values {
                Values::Decimals { scale, mantissas } if mantissas.len() == chunk.len() => {
                    let decimal = |row: usize| Decimal::new(mantissas[row], *scale);
                    write_json_cells(
                        self.rows(chunk).map(|row| decimal(row).map(Cell::Decimal)),
                        out,
                    );
                }
                _ => write_json_cells(self.rows(chunk).map(|row| column.at(row)), out),
            }
            close(b"],", out);
        }
        close(b"}}", out);
    }

    fn csv_rows(&self, chunk: &Chunk, out: &mut Vec<u8>) -> Result<(), Error> {
        let columns: Vec<_> = self.csv_columns.iter().map(|name| chunk.column(name)).collect();
        if columns.iter().flatten().count() < chunk.columns.len() {
            return Err(Error::Unavailable(
                "the device has a metric that the CSV header lacks; ask again".into(),
            ));
        }
        for row in self.rows(chunk) {
            out.extend_from_slice(&self.csv_device);
            write_csv_time(chunk.times[row], self.epoch, out);
            for column in &columns {
                out.push(b',');
                if let Some(cell) = column.and_then(|column| column.at(row)) {
                    write_csv_cell(cell, out);
                }
            }
            out.push(b'\n');
        }
        Ok(())
    }
}

#[inline]
fn write_json_cells<'a>(cells: impl Iterator<Item = Option<Cell<&'a str>>>, out: &mut Vec<u8>) {
    for cell in cells {
        match cell {
            Some(cell) => cell.write_json(out),
            None => out.extend_from_slice(b"null"),
        }
        out.push(b',');
    }
}

fn write_batches(
    batches: &mut StreamWriter,
    chunk: &Chunk,
    rows: impl Iterator<Item = usize>,
    out: &mut Vec<u8>,
) {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for row in rows {
        names.clear();
        values.clear();
        for column in &chunk.columns {
            if let Some(cell) = column.at(row) {
                names.push(&*column.name);
                values.push(cell);
            }
        }
        batches.push(chunk.times[row], &names, &values, out);
    }
    batches.flush(out);
}

/// Ends a list whose items were each written with a comma after them.
#[inline]
pub fn close(closing: &[u8], out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(closing);
}

pub fn write_json_text(text: &str, out: &mut Vec<u8>) {
    Cell::Text(text).write_json(out);
}

#[inline]
pub fn write_json_time(time: i64, epoch: Option<Unit>, out: &mut Vec<u8>) {
    out.extend(epoch.is_none().then_some(b'"'));
    write_csv_time(time, epoch, out);
    out.extend(epoch.is_none().then_some(b'"'));
}

#[inline]
pub fn write_csv_time(time: i64, epoch: Option<Unit>, out: &mut Vec<u8>) {
    match epoch {
        Some(unit) => time::write_epoch(time, unit, out),
        None => time::write_rfc3339(time, out),
    }
}

/// How to write the times of buckets and counts. Lists of points are always in UTC.
pub struct Labels {
    pub epoch: Option<Unit>,
    pub zone: Option<TimeZone>,
}

impl Labels {
    pub fn write_json(&self, time: i64, out: &mut Vec<u8>) {
        out.extend(self.epoch.is_none().then_some(b'"'));
        self.write_csv(time, out);
        out.extend(self.epoch.is_none().then_some(b'"'));
    }

    pub fn write_csv(&self, time: i64, out: &mut Vec<u8>) {
        match (self.epoch, &self.zone) {
            (None, Some(zone)) => time::write_local(time, zone, out),
            (epoch, _) => write_csv_time(time, epoch, out),
        }
    }
}

#[inline]
pub fn write_csv_cell(cell: Cell<&str>, out: &mut Vec<u8>) {
    match cell {
        Cell::Text(text) => {
            csv_text::write_marked(text, csv_text::value_needs_apostrophe(text), out)
        }
        other => other.write_json(out),
    }
}
