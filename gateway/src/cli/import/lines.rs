//! Sends line protocol as text, since the gateway's configuration has a say in the names.

use std::ops::Range;
use std::time::Duration;

use anyhow::bail;
use saltline_engine::Batch;
use saltline_sdk::http::{Client, Method, Params};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::report::{Counter, Reason};
use crate::base::time::{self, Unit};
use crate::decode::file::Options;
use crate::decode::line::{self, LineSettings, Precision, Request};
use crate::decode::{Cause, Code};
use crate::ingest::{Databases, DeviceMemory, DryRun, MessageContext};

const CHUNK_BYTES: usize = 512 << 10;

/// Whether most of the first lines are line protocol.
pub fn is_line_protocol(head: &[u8]) -> bool {
    let lines = head.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && line[0] != b'#').take(20).collect();
    let (points, bad) =
        decode(&lines.join(&b'\n'), &LineSettings::default(), &line::Options::default());
    let others = bad.iter().filter(|(.., cause)| cause.code == Code::InvalidLine).count();
    points.len() + bad.len() - others >= others.max(1)
}

/// The lines of one request.
#[derive(Default)]
pub struct Chunk<'a> {
    pub request: Request,
    gateway: Option<&'a Client>,
    settings: LineSettings,
    text: Vec<u8>,
    /// The line of the file that each comes from.
    numbers: Vec<u64>,
}

#[derive(Default, Deserialize)]
struct RefusedLines {
    rejected: u64,
    /// Of the first few.
    causes: Vec<Reason>,
}

impl<'a> Chunk<'a> {
    pub fn new(options: &Options, gateway: Option<&'a Client>, settings: LineSettings) -> Self {
        let (database, device) = (options.database.clone(), options.device.clone());
        let request = Request { database, precision: None, device };
        Self { request, gateway, settings, ..Self::default() }
    }

    pub fn add(
        &mut self,
        number: u64,
        line: &[u8],
        unit: Option<Unit>,
        counter: &mut Counter<'_>,
    ) -> anyhow::Result<()> {
        self.request.precision = unit.map(Into::into);
        self.text.extend_from_slice(line);
        self.numbers.extend((number..).take(memchr::memchr_iter(b'\n', line).count()));
        if self.text.len() >= CHUNK_BYTES { self.send(counter) } else { Ok(()) }
    }

    /// Stores the lines, or only counts them if there is no gateway.
    pub fn send(&mut self, counter: &mut Counter<'_>) -> anyhow::Result<()> {
        let (mut text, numbers) =
            (std::mem::take(&mut self.text), std::mem::take(&mut self.numbers));
        let in_file =
            |number: u64| numbers.get(number.saturating_sub(1) as usize).map_or(0, |&it| it);
        let database = self.request.database.as_deref().filter(|_| !text.is_empty());
        let database = database.map(|name| name.trim_end_matches("/autogen"));
        let prefix = database.map(|name| Databases::foresee(&mut self.settings.databases, name));
        let (prefix, refusal) = match &prefix {
            Some(Ok(prefix)) => (prefix.as_str(), None),
            // A gateway refuses them itself, and keeps them for a replay.
            Some(Err(cause)) if self.gateway.is_none() => ("", Some(cause.clone())),
            _ => ("", None),
        };
        let options = line::Options { needs_time: true, prefix, refusal, ..self.request.options() };
        let (points, bad) = decode(&text, &self.settings, &options);
        for (number, range, cause) in bad {
            counter.reject(in_file(number as u64), &cause.reason);
            // Blanked, so that the other lines keep their numbers.
            text[range].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        let database = xxh3_64(self.request.database.as_deref().unwrap_or_default().as_bytes());
        for (device, row) in points.iter() {
            let mark = counter.mark(database, device, row);
            counter.accept(mark)?;
        }
        if let Some(gateway) = self.gateway.filter(|_| !points.is_empty()) {
            let RefusedLines { rejected, causes } = write(gateway, &self.request, text)?;
            causes.iter().for_each(|cause| counter.reject(in_file(cause.line), &cause.reason));
            counter.take_back(rejected, causes.len() as u64);
        }
        Ok(())
    }
}

fn write(gateway: &Client, request: &Request, lines: Vec<u8>) -> anyhow::Result<RefusedLines> {
    let params = (Params::default().with("backfill", [true]).with("history", [true]))
        .with("db", &request.database)
        .with("precision", request.precision.map(Precision::name))
        .with("device", &request.device);
    let response =
        gateway.request_at(Method::POST, &["write"], &params).body(lines).call_unchecked()?;
    let status = response.head.status();
    if status.is_success() {
        return Ok(RefusedLines::default());
    }
    let answer: serde_json::Value = serde_json::from_slice(&response.bytes()?).unwrap_or_default();
    let message = answer["message"].as_str().or(answer["detail"].as_str());
    match (RefusedLines::deserialize(&answer), message) {
        (Ok(refused), _) => Ok(refused),
        (_, Some(message)) => bail!("{message}"),
        _ => bail!("the gateway answered {status}"),
    }
}

/// The points, and the number, place and cause of each bad line.
fn decode(
    text: &[u8],
    settings: &LineSettings,
    options: &line::Options<'_>,
) -> (Batch, Vec<(usize, Range<usize>, Cause)>) {
    // The gateway's clock decides what is too far ahead.
    let context =
        MessageContext { backfill: true, ..MessageContext::new(time::now(), Duration::MAX) };
    let mut bad = Vec::new();
    let dry_run = DryRun::run(&DeviceMemory::new(false), &context, |sink| {
        bad.clear();
        line::decode_each(text, settings, options.clone(), sink, |_, line| {
            bad.push((line.number, line.start..line.start + line.text.len(), line.cause));
        });
    });
    (dry_run.points, bad)
}
