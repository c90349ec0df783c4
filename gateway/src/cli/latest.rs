//! `saltline latest`.

use serde_json::{Value, json};

use super::api::{self, Api, Connection};
use super::output::{self, Format, List};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = api::device_id)]
    device: String,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (api, path) = (Api::new(&args.connection)?, ["devices", &args.device, "latest"]);
    if args.format == Format::Json {
        return output::pass_through(api.get(&path, &[])?);
    }
    let answer: Value = api.get_json(&path, &[])?;
    let mut list = List::begin(args.format, "metrics", &["metric", "value", "ts"])?;
    for (metric, latest) in answer["metrics"].as_object().into_iter().flatten() {
        list.push(&json!({ "metric": metric, "value": latest["value"], "ts": latest["ts"] }))?;
    }
    list.end().map(drop)
}
