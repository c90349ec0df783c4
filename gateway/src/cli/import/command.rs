//! `saltline import`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use itertools::Itertools;
use saltline_engine::Row;

use crate::base::time;
use crate::cli::connection::Connection;
use crate::cli::import::{self, Report};
use crate::cli::output::{Format, Table, printable};

const PREVIEW_ROWS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A table, JSON, line protocol, InfluxDB's CSV or exported Parquet; - is standard input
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
    let client = args.connection.client()?;
    let gateway = (!args.dry_run).then_some(&client);
    let shown_rows = if args.dry_run && args.format == Format::Table { PREVIEW_ROWS } else { 0 };
    let mut first_rows = Vec::new();
    let mut preview = |device: &str, row: Row<'_>| {
        if first_rows.len() < shown_rows {
            first_rows.push([device.to_owned(), time::rfc3339(row.time), spelled(row)]);
        }
    };
    let name =
        if args.file == *"-" { "standard input".into() } else { args.file.to_string_lossy() };
    let report = import::run(&args.file, &args.options, gateway, &mut preview)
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
