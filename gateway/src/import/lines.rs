//! Line protocol. It goes to the gateway as text, since the gateway's configuration has a say in the names.

use std::time::Duration;

use anyhow::{bail, ensure};
use saltline_engine::{Batch, Row};

use super::report::{Tally, row_key};
use super::source::{Source, Text, utf8};
use super::times::TimeFormat;
use super::{Destination, Options};
use crate::ingest::line::{self, BadLine, Request};
use crate::ingest::{Admission, Code};
use crate::limits::IMPORT_ROW_BYTES_MAX;
use crate::settings::Settings;
use crate::time;

const CHUNK_BYTES: usize = 512 << 10;

/// Whether most of the first lines are line protocol.
pub fn is_line_protocol(head: &[u8]) -> bool {
    let lines = head.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && line[0] != b'#').take(20).collect();
    let (mut with_fields, mut others) = (0, 0);
    let points =
        decode(&lines.join(&b'\n'), line::Options::default(), |bad| match bad.cause.code {
            Code::InvalidLine => others += 1,
            _ => with_fields += 1,
        });
    points.len() + with_fields >= others.max(1)
}

/// Stores the lines, or hands their points to `preview` if there is no destination.
pub fn import(
    source: &Source,
    options: &Options,
    destination: Option<&dyn Destination>,
    tally: &mut Tally,
    preview: &mut dyn FnMut(&str, Row<'_>),
) -> anyhow::Result<()> {
    ensure!(
        options.device_column.is_none() && options.time_columns.is_empty(),
        "line protocol has no columns; its tags name the device, or --device does"
    );
    let precision = match options.time_format {
        None => None,
        Some(TimeFormat::Epoch(unit)) => Some(unit.into()),
        Some(_) => bail!("line protocol has epoch times, so --time-format must be s, ms, us or ns"),
    };
    let request =
        Request { database: options.database.clone(), precision, device: options.device.clone() };
    let reading = line::Options {
        precision,
        device: options.device.as_deref(),
        needs_time: true,
        ..line::Options::default()
    };
    chunks(source.text(Some("Checking"))?, |_, _| Ok(()))?;
    chunks(source.text(Some("Reading"))?, |first_line, chunk| {
        let mut bad_ranges = Vec::new();
        let points = decode(chunk, reading.clone(), |bad| {
            tally.reject(first_line + bad.number as u64 - 1, &bad.cause.reason);
            bad_ranges.push(bad.start..bad.start + bad.text.len());
        });
        for (device, row) in points.iter() {
            preview(device, row);
            // Measurements share times without overwriting each other.
            tally.accept(row_key(device, (row.time, row.shape)))?;
        }
        let Some(destination) = destination.filter(|_| !points.is_empty()) else { return Ok(()) };
        // Blanked, so that the other lines keep their numbers.
        for range in bad_ranges {
            chunk[range].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        let refused = destination.send_lines(&request, chunk.to_vec())?;
        for cause in &refused.causes {
            tally.reject(first_line + cause.line.saturating_sub(1), &cause.reason);
        }
        tally.take_back(refused.rejected, refused.causes.len() as u64);
        Ok(())
    })
}

fn decode(text: &[u8], options: line::Options<'_>, mut on_bad: impl FnMut(BadLine<'_>)) -> Batch {
    // The gateway's clock decides what is too far ahead.
    let settings = Settings { max_future: Duration::MAX, ..Settings::default() };
    let mut points = Batch::default();
    let mut admission = Admission::new(&settings, &mut points, time::now());
    admission.backfill = true;
    line::decode_each(text, options, &mut admission, |_, line| on_bad(line));
    admission.finish();
    points
}

/// Hands on whole lines with the number of the first, and does not cut a string that spans lines.
fn chunks(
    mut text: Text<'_>,
    mut on_chunk: impl FnMut(u64, &mut [u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mut chunk, mut first_line, mut in_string) = (Vec::new(), 1, false);
    loop {
        let start = chunk.len();
        let Some(line) = text.read_line(&mut chunk)? else {
            return on_chunk(first_line, &mut chunk);
        };
        in_string = ends_in_string(utf8(&chunk[start..], line)?.as_bytes(), in_string);
        if chunk.len() >= if in_string { IMPORT_ROW_BYTES_MAX } else { CHUNK_BYTES } {
            on_chunk(first_line, &mut chunk)?;
            chunk.clear();
            (first_line, in_string) = (line + 1, false);
        }
    }
}

fn ends_in_string(line: &[u8], mut in_string: bool) -> bool {
    for quote in memchr::memchr_iter(b'"', line) {
        let backslashes = line[..quote].iter().rev().take_while(|&&byte| byte == b'\\').count();
        in_string = if in_string { backslashes % 2 == 1 } else { line[..quote].ends_with(b"=") };
    }
    in_string
}
