//! `saltline export`.

mod destination;
mod parquet_file;
mod parquet_schema;
mod selection;
mod tags;
mod text;

use std::fmt::Arguments;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use saltline_sdk::http::Client;

use self::destination::{Destination, Sink};
use self::selection::Selected;
use self::tags::Tagged;
use super::chunks;
use super::connection::Connection;
use super::losses::Marks;
use super::output::Progress;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: selection::Args,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: by the file's ending, else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Csv,
    #[value(alias = "json", alias = "ndjson")]
    Jsonl,
    Parquet,
}

#[derive(Default)]
struct Totals {
    devices: usize,
    points: usize,
    values: usize,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let path = args.output.as_deref().filter(|path| *path != "-");
    let format = args.format.map_or_else(|| format_of(path), Ok)?;
    ensure!(
        format != Format::Parquet || path.is_some() || !std::io::stdout().is_terminal(),
        "Parquet is not for a terminal; give --output FILE"
    );
    let client = args.connection.client()?;
    let mut marks = Marks::default();
    let selection = Selected::resolve(&client, &args.selection, format == Format::Csv, &mut marks)?;
    let mut destination = Destination::open(path)?;
    let exported = export(&client, &selection, format, &mut destination, marks);
    let Totals { devices, points, values } = exported.inspect_err(|_| destination.mark_failed())?;
    destination.keep()?;
    if points == 0 {
        eprintln!("No points match, so the export is empty.");
    } else if std::io::stderr().is_terminal() {
        eprintln!("Exported {points} points ({values} values) of {devices} devices.");
    }
    Ok(())
}

fn format_of(path: Option<&Path>) -> anyhow::Result<Format> {
    let Some(ending) = path.and_then(Path::extension) else { return Ok(Format::Csv) };
    let advice = "use .csv, .jsonl or .parquet, or give --format";
    let format = Format::from_str(&ending.to_string_lossy(), true).ok();
    format.with_context(|| format!("the ending {ending:?} names no format; {advice}"))
}

fn export(
    client: &Client,
    selection: &Selected,
    format: Format,
    destination: &mut Destination,
    mut marks: Marks,
) -> anyhow::Result<Totals> {
    let is_watched = std::io::stderr().is_terminal() && !destination.is_terminal();
    let mut progress = is_watched.then(Progress::default);
    let mut report =
        |state: Arguments<'_>| progress.iter_mut().for_each(|progress| progress.show(state));
    let mut sink: Box<dyn Sink> = match format {
        Format::Csv => {
            Box::new(text::Csv::begin(selection.metrics.clone(), &selection.tags, destination))
        }
        Format::Jsonl => Box::new(text::JsonLines { tags: selection.tags.clone() }),
        Format::Parquet => {
            Box::new(parquet_file::Parquet::new(selection.tags.clone(), destination)?)
        }
    };
    let mut totals = Totals::default();
    let count = selection.devices().count();
    for (done, device) in selection.devices().enumerate() {
        let failed = || format!("the export failed at the device {device:?}");
        let tagged = Tagged::fetch(client, device, &selection.tags).with_context(failed)?;
        let points_before = totals.points;
        let take = |text: &[u8]| {
            let chunk = chunks::parse(text)?;
            totals.points += chunk.len();
            totals.values += chunk.value_count();
            report(format_args!("device {} of {count}, {} points", done + 1, totals.points));
            sink.add(&tagged, &chunk, text, destination)
        };
        chunks::read(client, device, selection.params.clone(), &mut marks, take)
            .with_context(failed)?;
        totals.devices += usize::from(totals.points > points_before);
    }
    sink.finish(marks.ids(), destination, &mut report)?;
    Ok(totals)
}
