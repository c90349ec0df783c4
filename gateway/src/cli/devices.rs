//! `saltline devices`.

use serde::Deserialize;

use super::api::{Api, Connection};
use super::output::{Format, List};

#[derive(clap::Args)]
pub struct Args {
    /// Only ids that start with this
    #[arg(long)]
    prefix: Option<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Deserialize)]
struct Page {
    devices: Vec<serde_json::Value>,
    next: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let api = Api::new(&args.connection)?;
    let fetch = |cursor: Option<&str>| {
        api.get_json::<Page>(
            &["devices"],
            &[("prefix", args.prefix.as_deref()), ("cursor", cursor)],
        )
    };
    let mut page = fetch(None)?;
    let mut list = List::begin(args.format, "devices", &["id", "last_seen", "tags"])?;
    loop {
        page.devices.iter().try_for_each(|device| list.push(device))?;
        let Some(cursor) = page.next else { return list.end().map(drop) };
        page = fetch(Some(&cursor))?;
    }
}
