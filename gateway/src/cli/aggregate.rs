//! `saltline aggregate`.

use anyhow::Context;

use super::api::{self, Api, Connection};
use super::output::{self, Format};
use super::period::Period;
use super::query::print_table;
use super::selection::Selection;

#[derive(clap::Args)]
pub struct Args {
    /// Devices [default: all that the flags select]
    #[arg(value_name = "DEVICE", value_parser = api::device_id)]
    devices: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// Any of count, sum, min, max, avg, first, last and increase, with commas [default: avg]
    #[arg(long = "fn", value_name = "FUNCTIONS")]
    functions: Vec<String>,
    /// The length of a bucket, such as 1m, 1d or 1mo [default: the whole range]
    #[arg(long, value_name = "DURATION")]
    every: Option<String>,
    #[command(flatten)]
    period: Period,
    /// Align buckets to this zone's clock, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// List empty buckets too
    #[arg(long, value_parser = ["null", "none"], num_args = 0..=1, default_missing_value = "null")]
    fill: Option<String>,
    /// Join the devices that agree in these tags, or with no tag all of them
    #[arg(long, value_name = "KEYS", num_args = 0..=1, default_missing_value = "")]
    group_by: Vec<String>,
    /// Print times as epoch numbers in this unit
    #[arg(long, value_parser = ["s", "ms", "us", "ns"])]
    epoch: Option<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut query = args.selection.query();
    query.extend(args.period.query());
    query.extend([
        ("every", args.every.as_deref()),
        ("timezone", args.timezone.as_deref()),
        ("fill", args.fill.as_deref()),
        ("epoch", args.epoch.as_deref()),
        ("format", (args.format != Format::Json).then_some("csv")),
    ]);
    for (name, values) in [
        ("device", &args.devices),
        ("metric", &args.metrics),
        ("fn", &args.functions),
        ("group_by", &args.group_by),
    ] {
        query.extend(api::repeated(name, values));
    }
    let answer = Api::new(&args.connection)?.get(&["aggregate"], &query)?;
    if args.format != Format::Table {
        return output::pass_through(answer).context("the answer is incomplete");
    }
    if print_table(answer)? == 0 {
        eprintln!("No values in this range. --from 0 covers all time.");
    }
    Ok(())
}
