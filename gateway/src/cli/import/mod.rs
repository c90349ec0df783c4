//! Bulk import, on the client's side. The first pass over a file stores nothing, and the second
//! sends its rows, in order.

pub mod command;
mod lines;
mod overwrites;
mod preview;
mod report;
mod sorted_runs;
pub(super) mod source;
#[cfg(test)]
mod tests;
mod upload;

use std::path::Path;

use saltline_engine::Row;
use saltline_sdk::http::Client;

use self::lines::Chunk;
use self::overwrites::Conflicts;
use self::report::Counter;
pub use self::report::Report;
use self::source::Source;
use self::upload::Upload;
pub use crate::decode::file::Options;
use crate::decode::file::influx::{self, FluxCsv, LineFile};
use crate::decode::file::parquet::Parquet;
use crate::decode::file::{Entry, Input, Rows, Sink, json, table};
use crate::decode::line::LineSettings;

/// Stores the file's rows, or only counts them if there is no gateway. `preview` sees each point.
///
/// `line_settings` is asked only for InfluxDB's files, and may add a note.
pub fn run(
    path: &Path,
    options: &Options,
    gateway: Option<&Client>,
    line_settings: &dyn Fn(&mut Vec<String>) -> LineSettings,
    preview: &mut dyn FnMut(&str, Row<'_>),
) -> anyhow::Result<Report> {
    let source = Source::open(path, options.encoding)?;
    let input = options.input.unwrap_or_else(|| input_of(path, &source));
    options.check_for(input)?;
    anyhow::ensure!(
        (input == Input::Parquet) == source.is_parquet,
        "the file is not what --input says; leave that out"
    );
    let mut counter = Counter::new(preview);
    counter.report.is_lines = matches!(input, Input::Line | Input::Flux);
    let (start, notes) = (&source.sample, &mut counter.report.notes);
    let settings =
        if counter.report.is_lines { line_settings(notes) } else { LineSettings::default() };
    let known = settings.databases.keys().cloned().collect();
    let chunk = Chunk::new(options, gateway, settings);
    let mut rows: Box<dyn Rows> = match input {
        Input::Csv => Box::new(table::Table::new(start, options, notes)?),
        Input::Json => Box::new(json::Json::new(start, options, notes)?),
        Input::Line => Box::new(LineFile::new(options)?.with_known_databases(known)),
        Input::Flux => {
            Box::new(FluxCsv::new(start, source.text(Some("Checking"))?, options, notes)?)
        }
        Input::Parquet => {
            let mut file = Parquet::new(source.file.try_clone()?, options)?;
            let rows = file.rows();
            let mut read = |activity, sink: &mut Sink<'_>| {
                let bar = source::progress(Some(activity), rows, "{human_pos}/{human_len} rows")?;
                file.read(&mut |number, entry| {
                    bar.inc(u64::from(number % 1024 == 0) * 1024);
                    sink(number, entry)
                })
            };
            read("Checking", &mut |_, _| Ok(()))?;
            return store(|sink| read("Reading", sink), chunk, gateway, counter);
        }
    };
    let mut conflicts = Conflicts::default();
    rows.read(source.text(Some("Checking"))?, &mut |line, entry| {
        if let (Entry::Point { device, row }, false) = (entry, options.keep_last) {
            conflicts.add(line, device, row);
        }
        Ok(())
    })?;
    rows.settle(notes)?;
    conflicts.check()?;
    store(|sink| rows.read(source.text(Some("Reading"))?, sink), chunk, gateway, counter)
}

/// The second pass.
fn store(
    read: impl FnOnce(&mut Sink<'_>) -> anyhow::Result<()>,
    mut chunk: Chunk<'_>,
    gateway: Option<&Client>,
    mut counter: Counter<'_>,
) -> anyhow::Result<Report> {
    std::thread::scope(|scope| {
        let mut upload = gateway.map(|gateway| Upload::new(scope, gateway));
        read(&mut |line, entry| {
            match entry {
                Entry::Point { device, row } => {
                    let mark = counter.mark(0, device, row);
                    match &mut upload {
                        Some(upload) => upload.add(line, mark, device, row, &mut counter)?,
                        None => counter.accept(mark)?,
                    }
                }
                Entry::Line(text, unit) => chunk.add(line, text, unit, &mut counter)?,
                Entry::Database(name) => {
                    chunk.send(&mut counter)?;
                    chunk.request.database = Some(name.into());
                }
                Entry::NoReadings => counter.report.empty += 1,
                Entry::Rejected(reason) => counter.reject(line, &reason),
            }
            Ok(())
        })?;
        chunk.send(&mut counter)?;
        upload.map_or(Ok(()), |upload| upload.finish(&mut counter))?;
        counter.finish()
    })
}

fn input_of(path: &Path, source: &Source) -> Input {
    let name = path.to_string_lossy().to_lowercase();
    let has_extension = |extension| name.trim_end_matches(".gz").ends_with(extension);
    if source.is_parquet {
        Input::Parquet
    } else if json::is_json(&source.sample.bytes) {
        Input::Json
    } else if has_extension(".lp")
        || (!has_extension(".csv")
            && (influx::is_export(&source.sample.bytes)
                || lines::is_line_protocol(&source.sample.bytes)))
    {
        Input::Line
    } else if influx::flux_separator(&source.sample).is_some() {
        Input::Flux
    } else {
        Input::Csv
    }
}
