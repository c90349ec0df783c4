//! `saltline latest`.

use serde_json::{Value, json};

use super::api::{self, Api, Connection};
use super::output::{self, Format, List};
use super::selection::Selection;

#[derive(clap::Args)]
pub struct Args {
    /// One device [default: all that the flags select]
    #[arg(value_parser = api::device_id, conflicts_with_all = ["Selection", "conditions"])]
    device: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// Only devices whose latest value passes, such as 'temp>80'; can be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let api = Api::new(&args.connection)?;
    let query: Vec<_> = api::repeated("metric", &args.metrics)
        .chain(api::repeated("where", &args.conditions))
        .collect();
    let Some(device) = &args.device else {
        let devices = args.selection.devices(&api, "latest", &query)?;
        let mut list = List::begin(args.format, "devices", &["device", "metric", "value", "ts"])?;
        for device in devices {
            if args.format == Format::Json {
                list.push(&device?)
            } else {
                push_rows(&device?, &mut list)
            }?;
        }
        return list.end().map(drop);
    };
    let path = ["devices", device, "latest"];
    if args.format == Format::Json {
        return output::pass_through(api.get(&path, &query)?);
    }
    let answer: Value = api.get_json(&path, &query)?;
    let mut list = List::begin(args.format, "metrics", &["metric", "value", "ts"])?;
    push_rows(&answer, &mut list)?;
    list.end().map(drop)
}

fn push_rows(device: &Value, list: &mut List) -> anyhow::Result<()> {
    for (metric, latest) in device["metrics"].as_object().into_iter().flatten() {
        let (value, ts) = (&latest["value"], &latest["ts"]);
        list.push(&json!({ "device": device["id"], "metric": metric, "value": value, "ts": ts }))?;
    }
    Ok(())
}
