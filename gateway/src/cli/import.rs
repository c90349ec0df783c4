//! `saltline import`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use reqwest::Method;
use saltline_engine::Row;

use super::api::{Api, Connection};
use super::output::{Format, Table, printable};
use crate::import::{self, Destination, RefusedLines, Report};
use crate::ingest::line::{Precision, Request};
use crate::time;

const PREVIEW_ROWS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// CSV, TSV, JSON Lines or line protocol, plain or gzipped; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    options: import::Options,
    /// Show how the first rows are read, count the rest, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// How to print the counts
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let api = Api::new(&args.connection)?;
    let destination = (!args.dry_run).then_some(&api as &dyn Destination);
    let shown_rows = if args.dry_run && args.format == Format::Table { PREVIEW_ROWS } else { 0 };
    let mut first_rows = Vec::new();
    let mut preview = |device: &str, row: Row<'_>| {
        if first_rows.len() < shown_rows {
            first_rows.push([device.to_owned(), time::rfc3339(row.time), spelled(row)]);
        }
    };
    let name =
        if args.file == *"-" { "standard input".into() } else { args.file.to_string_lossy() };
    let report = import::run(&args.file, &args.options, destination, &mut preview)
        .with_context(|| name.into_owned())?;

    if !first_rows.is_empty() {
        let mut table = Table::default();
        table.row(["device", "ts", "metrics"])?;
        first_rows.iter().try_for_each(|row| table.row(row))?;
        table.flush()?;
    }
    report.notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
    for rejected in &report.reasons {
        eprintln!("line {}: {}", rejected.line, printable(&rejected.reason));
    }
    print_counts(&report, args)?;
    ensure!(report.rejected == 0, "rejected lines: {}", rejected_lines(&report));
    Ok(())
}

/// `temp=21.5 mode="eco"`: the quotes show what is text.
fn spelled(row: Row<'_>) -> String {
    let mut text = Vec::new();
    for (name, cell) in row.metrics() {
        let _ = write!(text, "{name}=");
        cell.write_json(&mut text);
        text.push(b' ');
    }
    String::from_utf8_lossy(text.trim_ascii_end()).into_owned()
}

fn print_counts(report: &Report, args: &Args) -> anyhow::Result<()> {
    let Report { stored, overwritten, rejected, empty, .. } = report;
    let text = match args.format {
        Format::Json => serde_json::to_string(report)?,
        Format::Csv => {
            format!("stored,overwritten,rejected,empty\n{stored},{overwritten},{rejected},{empty}")
        }
        Format::Table => {
            let verb = if args.dry_run { "would be stored" } else { "stored" };
            let empty =
                if *empty > 0 { format!(", {empty} without values") } else { String::new() };
            format!(
                "{stored} {verb}, {overwritten} overwritten within the file, {rejected} rejected{empty}"
            )
        }
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn rejected_lines(report: &Report) -> String {
    let run = |&[first, last]: &[u64; 2]| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    let more = (report.unlisted > 0).then(|| format!("and {} more", report.unlisted));
    report.rejected_lines.iter().map(run).chain(more).join(", ")
}

impl Destination for Api {
    fn send_batch(&self, payload: Vec<u8>) -> anyhow::Result<Vec<u8>> {
        let request = self.request(Method::POST, &["batch"], &[]).body(payload);
        Ok(self.send(request)?.bytes()?.into())
    }

    fn send_lines(&self, request: &Request, lines: Vec<u8>) -> anyhow::Result<RefusedLines> {
        let query = [
            ("backfill", Some("true")),
            ("db", request.database.as_deref()),
            ("precision", request.precision.map(Precision::name)),
            ("device", request.device.as_deref()),
        ];
        let response = self.reach(self.request_at(Method::POST, ["write"], &query).body(lines))?;
        let status = response.status();
        if status.is_success() {
            return Ok(RefusedLines::default());
        }
        let answer: serde_json::Value =
            serde_json::from_slice(&response.bytes()?).unwrap_or_default();
        match (
            serde::Deserialize::deserialize(&answer),
            answer["message"].as_str().or(answer["detail"].as_str()),
        ) {
            (Ok(refused), _) => Ok(refused),
            (_, Some(message)) => bail!("{message}"),
            _ => bail!("the gateway answered {status}"),
        }
    }
}
