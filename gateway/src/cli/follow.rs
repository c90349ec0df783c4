//! `saltline query --follow`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Read};

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::output::{self, Format, Table, plain, printable};
use crate::base::csv_text;
use crate::decode::file::names::is_reserved;

#[derive(Deserialize)]
struct Point<'a> {
    #[serde(borrow)]
    ts: &'a RawValue,
    metrics: BTreeMap<String, &'a RawValue>,
}

#[derive(Deserialize)]
struct Gap<'a> {
    missed: u64,
    #[serde(borrow)]
    from: &'a RawValue,
    to: &'a RawValue,
}

/// Prints a live stream until it ends, which is a failure. `columns` are the metrics known so far.
pub fn print(
    events: impl Read,
    device: &str,
    format: Format,
    columns: Vec<String>,
) -> anyhow::Result<()> {
    let mut printer = Printer { format, device, columns, ..Printer::default() };
    let (mut events, mut line, mut event) = (BufReader::new(events), String::new(), String::new());
    let (mut is_live, mut last_time) = (false, None);
    let end = loop {
        match events.read_line(&mut line) {
            Ok(_) if line.ends_with('\n') => {}
            Err(error) if error.kind() == ErrorKind::TimedOut => break error.to_string(),
            _ => break "the gateway ended the stream".into(),
        }
        match (line.trim_end_matches('\n').split_once(": "), event.as_str()) {
            (Some(("event", name)), _) => event = name.into(),
            (Some(("data", data)), "") => {
                let point: Point = parse(data)?;
                printer.point(&point)?;
                last_time = Some(unquoted(point.ts));
            }
            (Some(("data", _)), "ready") => is_live = true,
            (Some(("data", data)), "gap") => {
                let Gap { missed, from, to } = parse(data)?;
                printer.table.flush()?;
                let (from, to) = (unquoted(from), unquoted(to));
                eprintln!(
                    "Gap: {missed} points came too fast to show. They are stored: --from {from} --to {to}"
                );
            }
            (Some(("data", data)), "failure") => {
                bail!("{}", plain(&parse::<Value>(data)?["detail"]))
            }
            (None, _) => event.clear(),
            _ => {}
        }
        if is_live && events.buffer().is_empty() {
            printer.table.flush()?;
        }
        line.clear();
    };
    printer.table.flush()?;
    let hint = last_time.map(|time| format!("; --from {time} goes on from the last point shown"));
    bail!("{end}{}", hint.unwrap_or_default())
}

fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> anyhow::Result<T> {
    serde_json::from_str(data).context("the gateway's answer is not what was expected")
}

/// Text without its quotes, and anything else with the gateway's own digits.
fn unquoted(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into())
}

#[derive(Default)]
struct Printer<'a> {
    format: Format,
    device: &'a str,
    columns: Vec<String>,
    /// Metrics that came after the header of CSV.
    left_out: Vec<String>,
    has_header: bool,
    table: Table,
}

impl Printer<'_> {
    fn point(&mut self, point: &Point<'_>) -> anyhow::Result<()> {
        if self.format == Format::Json {
            let (device, metrics) =
                (Value::from(self.device), serde_json::to_string(&point.metrics)?);
            let line =
                format!("{{\"device\":{device},\"ts\":{},\"metrics\":{metrics}}}\n", point.ts);
            return output::pass_through(line.as_bytes());
        }
        for name in point.metrics.keys() {
            self.note_metric(name);
        }
        if !std::mem::replace(&mut self.has_header, true) {
            let names = self.columns.iter().map(|name| {
                (name.clone(), is_reserved(name, &self.columns) || csv_text::needs_apostrophe(name))
            });
            self.row([("ts".into(), false)].into_iter().chain(names).collect())?;
        }
        let cell = |value: Option<&&RawValue>| {
            let text = value.map(|value| unquoted(value)).unwrap_or_default();
            let is_text = value.is_some_and(|value| value.get().starts_with('"'));
            let marked = is_text && csv_text::value_needs_apostrophe(&text);
            (text, marked)
        };
        let values = self.columns.iter().map(|name| cell(point.metrics.get(name)));
        self.row([(unquoted(point.ts), false)].into_iter().chain(values).collect())
    }

    /// A table gets a new header for a new metric. CSV can have only one.
    fn note_metric(&mut self, name: &String) {
        if self.columns.contains(name) || self.left_out.contains(name) {
            return;
        }
        if self.format == Format::Csv && self.has_header {
            eprintln!(
                "The new metric {} is not in the header; --format json shows all.",
                printable(name)
            );
            return self.left_out.push(name.clone());
        }
        self.columns.push(name.clone());
        self.has_header = false;
    }

    /// Each cell comes with whether CSV gives it the apostrophe.
    fn row(&mut self, cells: Vec<(String, bool)>) -> anyhow::Result<()> {
        if self.format == Format::Table {
            return Ok(self.table.row(cells.iter().map(|(text, _)| text))?);
        }
        let mut line = Vec::new();
        for (text, marked) in cells {
            csv_text::write_marked(&text, marked, &mut line);
            line.push(b',');
        }
        crate::net::http::formats::close(b"\n", &mut line);
        output::pass_through(&line[..])
    }
}
