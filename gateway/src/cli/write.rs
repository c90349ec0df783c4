//! `saltline write`.

use saltline_sdk::http::{Method, Params};
use serde_json::value::RawValue;

use super::connection::Connection;
use super::selection::device_id;
use crate::decode::json::is_no_reading;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = device_id)]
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
    let (ts, metrics) = (serde_json::to_string(&args.ts)?, args.metrics.join(","));
    let params = Params::default().with("backfill", args.backfill.then_some(true));
    let client = args.connection.client()?;
    let request = client.request(Method::POST, &["devices", &args.device, "points"], &params);
    Ok(request.body(format!(r#"{{"ts":{ts},"metrics":{{{metrics}}}}}"#)).call().map(drop)?)
}

/// A number goes with the digits that were typed, so that they stay exact. What is not JSON is text.
pub fn json_member(argument: &str) -> Result<String, &'static str> {
    let (name, value) =
        argument.split_once('=').ok_or("expected METRIC=VALUE, such as temp=21.5")?;
    let text = |text: &str| serde_json::Value::from(text).to_string();
    let value = match value {
        _ if serde_json::from_str::<&RawValue>(value).is_ok() => value.into(),
        _ if is_no_reading(value.as_bytes()) => "null".into(),
        _ => json_fraction(value).unwrap_or_else(|| text(value)),
    };
    Ok(format!("{}:{value}", text(name)))
}

/// `.5` as bc prints it, or `+21.5` as lm-sensors does. Without a point, `+4930123` may be a phone number.
fn json_fraction(word: &str) -> Option<String> {
    let (whole, fraction) = word.trim().split_once('.')?;
    let sign = if whole.starts_with('-') { "-" } else { "" };
    let whole = Some(whole.strip_prefix(['+', '-']).unwrap_or(whole))
        .filter(|rest| !rest.starts_with('-'))?;
    let number = format!("{sign}{whole:0>1}.{fraction}");
    serde_json::from_str::<serde_json::Number>(&number).is_ok().then_some(number)
}
