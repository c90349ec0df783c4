//! `saltline write`.

use reqwest::Method;
use serde_json::value::RawValue;

use super::api::{self, Api, Connection};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = api::device_id)]
    device: String,
    /// Such as temp=21.5 on=true mode=eco. Quote a number to keep it text: 'serial="1234"'
    #[arg(required = true, value_name = "METRIC=VALUE", value_parser = json_member)]
    metrics: Vec<String>,
    /// The point's time, as RFC 3339 or an epoch number [default: when it arrives]
    #[arg(long, alias = "time", value_name = "TIME")]
    ts: Option<String>,
    /// Allow a time before 2000
    #[arg(long)]
    backfill: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let api = Api::new(&args.connection)?;
    let body = format!(
        r#"{{"ts":{},"metrics":{{{}}}}}"#,
        serde_json::to_string(&args.ts)?,
        args.metrics.join(",")
    );
    let query = [("backfill", args.backfill.then_some("true"))];
    api.send(api.request(Method::POST, &["devices", &args.device, "points"], &query).body(body))
        .map(drop)
}

/// A value that is JSON goes as it was typed, so that its digits stay exact. Anything else is text.
fn json_member(argument: &str) -> Result<String, String> {
    let (name, value) =
        argument.split_once('=').ok_or("expected METRIC=VALUE, such as temp=21.5")?;
    let text = |text: &str| serde_json::Value::from(text).to_string();
    let is_json = serde_json::from_str::<&RawValue>(value).is_ok();
    Ok(format!("{}:{}", text(name), if is_json { value.into() } else { text(value) }))
}
