//! `saltline query`.

use std::io::Read;

use anyhow::Context;

use super::api::{self, Api, Connection, Query};
use super::chart::Charts;
use super::output::{self, Format, Table};
use super::period::Period;
use super::{chunks, follow};
use crate::csv_text;

const NO_POINTS: &str = "No points in this range. --from 0 shows all of the device's points.";

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = api::device_id)]
    device: String,
    #[command(flatten)]
    period: Period,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    #[arg(long, value_parser = ["asc", "desc"])]
    order: Option<String>,
    /// At most this many points
    #[arg(long, value_name = "COUNT")]
    limit: Option<String>,
    /// Print times as epoch numbers in this unit
    #[arg(long, value_parser = ["s", "ms", "us", "ns"])]
    epoch: Option<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    /// Print oldest first, and go on with each point as it is stored
    #[arg(short, long, conflicts_with_all = ["to", "order", "limit"])]
    follow: bool,
    /// Draw a small chart of each metric
    #[arg(long, conflicts_with_all = ["follow", "format", "epoch"])]
    chart: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut query = vec![
        ("order", args.order.as_deref()),
        ("limit", args.limit.as_deref()),
        ("epoch", args.epoch.as_deref()),
    ];
    query.extend(args.period.query());
    query.extend(args.metrics.iter().map(|metric| ("metric", Some(metric.as_str()))));
    let api = Api::new(&args.connection)?;
    if args.follow {
        return follow(&api, args, query);
    }
    if args.chart {
        return chart(&api, args, &query);
    }
    query.push(("format", (args.format != Format::Json).then_some("csv")));
    let answer = api.get(&["devices", &args.device, "points"], &query)?;
    if args.format != Format::Table {
        return output::pass_through(answer).context("the answer is incomplete");
    }
    if print_table(answer)? == 0 {
        eprintln!("{NO_POINTS}");
    }
    Ok(())
}

fn follow(api: &Api, args: &Args, mut query: Vec<(&str, Option<&str>)>) -> anyhow::Result<()> {
    query.extend([("last", (!args.period.has_start()).then_some("1h")), ("wait", Some("true"))]);
    let events = api.get(&["devices", &args.device, "live"], &query)?;
    let known = api.metric_names(&args.device).unwrap_or_else(|error| {
        eprintln!("Waiting for a first point: {}", output::printable(&error.to_string()));
        Vec::new()
    });
    let columns = if args.metrics.is_empty() { known } else { args.metrics.clone() };
    follow::print(events, &args.device, args.format, columns)
}

fn chart(api: &Api, args: &Args, query: &Query<'_>) -> anyhow::Result<()> {
    let mut charts = Charts::default();
    chunks::read(api, &args.device, query, |text| {
        chunks::parse(text).map(|chunk| charts.add(&chunk))
    })?;
    if !charts.print()? {
        eprintln!("{NO_POINTS}");
    }
    Ok(())
}

/// Prints CSV as a table, and returns how many rows follow its header.
pub fn print_table(csv: impl Read) -> anyhow::Result<usize> {
    let (mut table, mut rows) = (Table::default(), 0_usize);
    for record in csv::ReaderBuilder::new().has_headers(false).from_reader(csv).records() {
        let record = record.context("the answer is incomplete")?;
        table.row(record.iter().map(|field| csv_text::unmarked(field).unwrap_or(field)))?;
        rows += 1;
    }
    table.flush()?;
    Ok(rows.saturating_sub(1))
}
