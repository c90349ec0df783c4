//! `saltline delete`.

use std::io::{IsTerminal, stdin};

use anyhow::ensure;
use reqwest::Method;

use super::api::{self, Api, Connection};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = api::device_id)]
    device: String,
    /// The earliest time to delete, as RFC 3339 or an epoch number [default: the beginning]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The time to stop before [default: no end]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Do not ask first, on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let Args { device, from, to, .. } = args;
    if !args.yes && stdin().is_terminal() {
        let bound = |word: &str, time: &Option<String>| {
            time.as_ref().map(|time| format!(" {word} {time}")).unwrap_or_default()
        };
        eprint!(
            "Delete all points of {device:?}{}{}? [y/N] ",
            bound("from", from),
            bound("before", to)
        );
        let answer = stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(
            matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
            "nothing was deleted"
        );
    }
    let api = Api::new(&args.connection)?;
    let query = [("from", from.as_deref().or(Some("0"))), ("to", to.as_deref())];
    api.send(api.request(Method::DELETE, &["devices", device, "points"], &query)).map(drop)
}
