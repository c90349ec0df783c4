//! `saltline import`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use itertools::Itertools;
use saltline_engine::Row;
use saltline_sdk::http::Params;

use super::preview::Preview;
use crate::cli::connection::Connection;
use crate::cli::import::{self, Report};
use crate::cli::output::{Format, printable};
use crate::decode::line::LineSettings;
use crate::server::settings::read_decoder;

#[derive(clap::Args)]
pub struct Args {
    /// A table, JSON, line protocol, InfluxDB's CSV or exported Parquet; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    options: import::Options,
    /// Show how the file is read, count its rows, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run: follow the [line_protocol] section of this file, and not the gateway's
    #[arg(long, value_name = "FILE", requires = "dry_run")]
    config: Option<PathBuf>,
    /// How to print the counts
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let gateway = (!args.dry_run).then_some(&client);
    let own_settings = args.config.as_deref().map(|file| read_decoder(Some(file))).transpose()?;
    let line_settings = |notes: &mut Vec<String>| {
        if let Some((decoder, _)) = &own_settings {
            return decoder.line.clone();
        }
        let settings = client.get(&["line-protocol"], &Params::default()).json::<LineSettings>();
        // The gateway follows its own, whatever is assumed here.
        settings.unwrap_or_else(|error| {
            notes.extend(args.dry_run.then(|| {
                format!("these names follow no [line_protocol] settings, unless --config gives them: {error}")
            }));
            LineSettings::default()
        })
    };
    let (mut preview, is_shown) =
        (Preview::default(), args.dry_run && args.format == Format::Table);
    let mut show = |device: &str, row: Row<'_>| {
        if is_shown {
            preview.add(device, row);
        }
    };
    let name =
        if args.file == *"-" { "standard input".into() } else { args.file.to_string_lossy() };
    let mut report = import::run(&args.file, &args.options, gateway, &line_settings, &mut show)
        .with_context(|| name.into_owned())?;
    if report.is_lines && own_settings.is_none() {
        report.notes.extend(preview.near_misses(&client));
    }

    if report.is_lines { preview.print_series() } else { preview.print_rows() }?;
    report.notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
    for rejected in &report.reasons {
        eprintln!("line {}: {}", rejected.line, printable(&rejected.reason));
    }
    print_counts(&report, args)?;
    ensure!(report.rejected == 0, "rejected lines: {}", rejected_lines(&report));
    Ok(())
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
