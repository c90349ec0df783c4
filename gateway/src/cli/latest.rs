//! `saltline devices` and `latest`: lists of devices, without and with their newest values.

use std::cell::RefCell;

use itertools::Itertools;
use serde_json::{Value, json};

use super::connection::Connection;
use super::losses::{Marks, PartialFlag};
use super::output::{Format, pass_through, print_list, print_list_with};
use super::pages::Pages;
use super::selection::{SelectionArgs, device_id};
use super::unknown;

#[derive(clap::Args)]
pub struct DevicesArgs {
    #[command(flatten)]
    selection: SelectionArgs,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    partial: PartialFlag,
    #[command(flatten)]
    connection: Connection,
}

pub fn devices(args: &DevicesArgs) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let params = args.partial.add_to(args.selection.selection(&[])?.params);
    let pages = Pages::open(&client, "devices", params)?;
    print_pages(args.format, &["id", "last_seen", "tags"], pages, |device| vec![device])
}

/// Prints the rows of each device, and the mark of a partial answer.
fn print_pages(
    format: Format,
    columns: &[&str],
    pages: Pages<'_>,
    rows: impl Fn(Value) -> Vec<Value>,
) -> anyhow::Result<()> {
    let pages = RefCell::new(pages);
    let items = std::iter::from_fn(|| pages.borrow_mut().next()).map_ok(rows).flatten_ok();
    let gaps = || Value::from_iter(pages.borrow().current.partial.iter().unique().cloned());
    let member = || match gaps() {
        gaps if gaps[0].is_null() => String::new(),
        gaps => format!(",\"partial\":{gaps}"),
    };
    print_list_with(format, "devices", columns, items, member)?;
    Marks::default().note_gaps(&gaps());
    Ok(())
}

#[derive(clap::Args)]
pub struct Args {
    /// One device [default: all that the flags select]
    #[arg(value_parser = device_id, conflicts_with_all = ["SelectionArgs", "conditions"])]
    device: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// Only devices whose latest value passes, such as 'temp>80'; can be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    partial: PartialFlag,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (client, params) = (args.connection.client()?, args.selection.selection(&[])?.params);
    unknown::warn(
        &client,
        params.clone().with("device", &args.device),
        &args.metrics,
        &args.conditions,
    );
    let params = params.with("metric", &args.metrics).with("where", &args.conditions);
    let (params, mut marks) = (args.partial.add_to(params), Marks::default());
    let columns = ["device", "metric", "value", "ts"];
    let Some(device) = &args.device else {
        let split = |device| if args.format == Format::Json { vec![device] } else { rows(&device) };
        return print_pages(args.format, &columns, Pages::open(&client, "latest", params)?, split);
    };
    let text = client.get(&["devices", device, "latest"], &params).call()?.bytes()?;
    let answer: Value = serde_json::from_slice(&text)?;
    marks.note_gaps(&answer["partial"]);
    if args.format == Format::Json {
        return pass_through(&text[..]);
    }
    print_list(args.format, "metrics", &columns[1..], rows(&answer).into_iter().map(Ok))
}

/// One for each of its metrics.
fn rows(device: &Value) -> Vec<Value> {
    let row = |(metric, latest): (&String, &Value)| {
        let (value, ts) = (&latest["value"], &latest["ts"]);
        json!({ "device": device["id"], "metric": metric, "value": value, "ts": ts })
    };
    device["metrics"].as_object().into_iter().flatten().map(row).collect()
}
