//! `saltline messages`.

use anyhow::ensure;
use saltline_sdk::http::Params;
use serde::Deserialize;
use serde_json::Value;

use super::connection::Connection;
use super::output::{Format, print_list};
use super::selection::device_id;
use crate::base::limits::PAGE_MAX;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = device_id)]
    device: String,
    /// How many to print
    #[arg(long, value_name = "COUNT", default_value = "20")]
    limit: usize,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Deserialize)]
struct Page {
    messages: Vec<Value>,
    next: Option<String>,
    keep: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let read = |cursor: Option<String>| {
        let params =
            Params::default().with("limit", [args.limit.clamp(1, PAGE_MAX)]).with("cursor", cursor);
        client.get(&["devices", &args.device, "messages"], &params).json::<Page>()
    };
    let first = read(None)?;
    ensure!(first.keep.is_some(), "no message has been kept; that takes the setting keep_raw");
    let (mut messages, mut next) = (first.messages.into_iter(), first.next);
    let all = std::iter::from_fn(|| {
        while messages.len() == 0 {
            match read(Some(next.take()?)) {
                Ok(page) => (messages, next) = (page.messages.into_iter(), page.next),
                Err(error) => return Some(Err(error)),
            }
        }
        messages.next().map(Ok)
    });
    print_list(args.format, "messages", &["at", "topic", "values", "payload"], all.take(args.limit))
}
