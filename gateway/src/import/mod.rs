//! Bulk import, on the client's side.
//!
//! A file is read twice. The first pass stores nothing: it learns how the file spells numbers and
//! dates, and stops at what only the user can decide. The second sends the rows, in order.

mod clashes;
mod dates;
mod distinct;
mod evidence;
mod folds;
mod json;
mod lines;
mod names;
mod point;
mod report;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod times;
mod upload;

use std::path::Path;

use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use saltline_engine::Row;
use serde::Deserialize;

use self::clashes::Clashes;
use self::point::{Entry, Sink};
pub use self::report::Report;
use self::report::{Reason, Tally, row_key};
use self::source::{Source, Text};
use self::table::DecimalMark;
use self::times::{TimeFormat, Times};
use self::upload::Upload;
use crate::ingest::line::Request;
use crate::time;

/// How to read the file.
#[derive(Default, clap::Args)]
pub struct Options {
    /// The device of every row
    #[arg(long, value_name = "ID", value_parser = device_id, conflicts_with = "device_column")]
    device: Option<String>,
    /// The column or key that names each row's device [default: device or device_id]
    #[arg(long, value_name = "NAME")]
    device_column: Option<String>,
    /// The column or key that holds the time; several are joined with a space
    #[arg(long = "time-column", value_name = "NAME")]
    time_columns: Vec<String>,
    /// A pattern such as '%d/%m/%Y %H:%M', an epoch unit (s, ms, us, ns), excel or interval
    #[arg(long, value_name = "FMT")]
    time_format: Option<TimeFormat>,
    /// The zone of times that have no offset, such as UTC, Europe/Berlin or +08:00
    #[arg(long, value_name = "ZONE", value_parser = time::parse_zone, allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    /// The decimal mark, where the file leaves it open
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// A column or key whose digits are numbers, although they look like ids (090) or are in quotes
    #[arg(long, value_name = "NAME")]
    numbers: Vec<String>,
    /// The encoding of a file that is not UTF-8 and has no byte-order mark, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// The kind of file, where its first lines leave it open
    #[arg(long, value_name = "KIND")]
    input: Option<Input>,
    /// The database or bucket that line protocol came from, which may give it a device prefix
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Go on although many rows overwrite each other
    #[arg(long)]
    keep_last: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Input {
    /// With commas, semicolons, tabs or bars
    #[value(alias = "tsv")]
    Csv,
    /// JSON Lines, or an array of objects
    #[value(alias = "jsonl")]
    Json,
    /// InfluxDB line protocol
    Line,
}

/// A gateway. Each call returns once what it was given is stored.
pub trait Destination: Sync {
    /// Returns the batch's receipt.
    fn send_batch(&self, payload: Vec<u8>) -> anyhow::Result<Vec<u8>>;
    fn send_lines(&self, request: &Request, lines: Vec<u8>) -> anyhow::Result<RefusedLines>;
}

#[derive(Default, Deserialize)]
pub struct RefusedLines {
    rejected: u64,
    /// Of the first few.
    causes: Vec<Reason>,
}

/// A format whose rows are turned into points here.
trait Rows {
    /// One pass over the file.
    fn read(&mut self, text: Text<'_>, sink: &mut Sink<'_>) -> anyhow::Result<()>;
    /// Ends the first pass, and fails if it has left a question open.
    fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()>;
}

/// Stores the file's rows, or only counts them if there is no destination. `preview` sees each point.
pub fn run(
    path: &Path,
    options: &Options,
    destination: Option<&dyn Destination>,
    preview: &mut dyn FnMut(&str, Row<'_>),
) -> anyhow::Result<Report> {
    let source = Source::open(path, options.encoding)?;
    let mut tally = Tally::default();
    let mut rows: Box<dyn Rows> = match options.input.unwrap_or_else(|| Input::of(path, &source)) {
        Input::Csv => Box::new(table::Table::new(&source, options, &mut tally.report.notes)?),
        Input::Json => Box::new(json::Json::new(&source, options)),
        Input::Line => {
            anyhow::ensure!(options.numbers.is_empty(), "--numbers is for tables and JSON only");
            lines::import(&source, options, destination, &mut tally, preview)?;
            return tally.finish();
        }
    };
    anyhow::ensure!(options.database.is_none(), "--database is for line protocol only");
    check(&mut *rows, &source, options, &mut tally.report.notes)?;
    std::thread::scope(|scope| {
        let mut upload = destination.map(|destination| Upload::start(scope, destination));
        rows.read(source.text(Some("Reading"))?, &mut |line, entry| {
            match entry {
                Entry::Point { device, row } => {
                    preview(device, row);
                    match &mut upload {
                        Some(upload) => upload.add(line, device, row, &mut tally)?,
                        None => tally.accept(row_key(device, row.time))?,
                    }
                }
                Entry::NoReadings => tally.report.empty += 1,
                Entry::Rejected(reason) => tally.reject(line, &reason),
            }
            Ok(())
        })?;
        upload.map_or(Ok(()), |upload| upload.finish(&mut tally))
    })?;
    tally.finish()
}

/// The first pass.
fn check(
    rows: &mut dyn Rows,
    source: &Source,
    options: &Options,
    notes: &mut Vec<String>,
) -> anyhow::Result<()> {
    let mut clashes = Clashes::default();
    rows.read(source.text(Some("Checking"))?, &mut |line, entry| {
        if let (Entry::Point { device, row }, false) = (entry, options.keep_last) {
            clashes.add(line, device, row);
        }
        Ok(())
    })?;
    rows.settle(notes)?;
    clashes.check()
}

impl Input {
    fn of(path: &Path, source: &Source) -> Self {
        let name = path.to_string_lossy().to_lowercase();
        let has_extension = |extension| name.trim_end_matches(".gz").ends_with(extension);
        if json::is_json(&source.head) {
            Self::Json
        } else if has_extension(".lp")
            || (!has_extension(".csv") && lines::is_line_protocol(&source.head))
        {
            Self::Line
        } else {
            Self::Csv
        }
    }
}

impl Options {
    fn times(&self) -> Times {
        Times::new(self.time_format.clone(), self.timezone.clone())
    }
}

fn device_id(text: &str) -> Result<String, saltline_sdk::InvalidName> {
    saltline_sdk::check_device_id(text).map(|()| text.into())
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected an encoding such as windows-1252, shift_jis, gbk or utf-16le")
}
