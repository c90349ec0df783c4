//! `saltline aggregate`.

use super::connection::Connection;
use super::losses::{Marks, PartialFlag};
use super::output::{Format, print_answer};
use super::selection::{Period, SelectionArgs, device_id};

#[derive(clap::Args)]
pub struct Args {
    /// Devices [default: all that the flags select]
    #[arg(value_name = "DEVICE", value_parser = device_id)]
    devices: Vec<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// Any of count, sum, min, max, avg, first, last, increase and resets, with commas [default: avg]
    #[arg(long = "fn", value_name = "FUNCTIONS")]
    functions: Vec<String>,
    /// The length of a bucket, such as 1m, 1d or 1mo [default: the whole range]
    #[arg(long, value_name = "DURATION")]
    every: Option<String>,
    #[command(flatten)]
    period: Period,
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
    partial: PartialFlag,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let params = (args.period.add_to(args.selection.selection(&args.devices)?.params))
        .with("metric", &args.metrics)
        .with("fn", &args.functions)
        .with("every", &args.every)
        .with("fill", &args.fill)
        .with("group_by", &args.group_by)
        .with("epoch", &args.epoch)
        .with("format", (args.format != Format::Json).then_some("csv"));
    let answer =
        args.connection.client()?.get(&["aggregate"], &args.partial.add_to(params)).call()?;
    let mut marks = Marks::default();
    marks.note(&answer);
    print_answer(answer, args.format, "No values in this range. --from 0 covers all time.")
}
