//! `saltline delete`.

use std::io::{IsTerminal, stdin};

use anyhow::ensure;
use saltline_sdk::http::{Method, Params};
use serde::Deserialize;

use super::connection::Connection;
use super::output::{self, printable};
use super::selection::device_id;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = device_id)]
    device: String,
    /// The earliest time to delete, as RFC 3339 or an epoch number [default: the beginning]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The time to stop before [default: no end]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone of a time without an offset, such as Europe/Berlin [default: the gateway's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Do not ask first, on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

/// The range as the gateway reads it, and what it holds.
#[derive(Deserialize)]
struct Count {
    from: Option<String>,
    to: Option<String>,
    points: u64,
    first: Option<String>,
    last: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (client, device) = (args.connection.client()?, &args.device);
    let from = args.from.as_deref().unwrap_or("0");
    let range = Params::default()
        .with("from", [from])
        .with("to", &args.to)
        .with("timezone", &args.timezone);
    // A device with no points may still have rejects, and one with a loss can be deleted too.
    let counted = range.clone().with("unknown", [true]).with("partial", [true]);
    let count = || client.get(&["devices", device, "count"], &counted).json::<Count>();
    let mut found = count()?;
    if args.yes || !stdin().is_terminal() {
        eprintln!("Deleting {}.", found.range(device));
    } else {
        eprint!("Delete {}?\nThat is {}. [y/N] ", found.range(device), found.points());
        let answer = stdin().lines().next().transpose()?.unwrap_or_default();
        let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        ensure!(agrees, "nothing was deleted");
        // More may have arrived while the question was open.
        found = count()?;
    }
    let answer = client.request(Method::DELETE, &["devices", device, "points"], &range).call()?;
    let mut report = format!("Deleted {}.\n", found.points());
    let rejects = |header| answer.header(header).filter(|count| *count != "0").map(printable);
    if let Some(count) = rejects("saltline-rejects-purged") {
        report += &format!("Removed its readings from {count} of the reject log's messages.\n");
    }
    if let Some(count) = rejects("saltline-rejects-emptied") {
        report += &format!(
            "{count} of those lost other readings too; `saltline rejects` lists them as emptied.\n"
        );
    }
    output::pass_through(report.as_bytes())
}

impl Count {
    fn range(&self, device: &str) -> String {
        let range = match (&self.from, &self.to) {
            (None, None) => return format!("all points and tags of {device:?}"),
            (Some(from), None) => format!("from {from} on"),
            (None, Some(to)) => format!("before {to}"),
            (Some(from), Some(to)) => format!("from {from} up to {to}"),
        };
        format!("the points of {device:?} {}", printable(&range))
    }

    fn points(&self) -> String {
        let text = match (self.points, &self.first, &self.last) {
            (1, Some(time), _) => format!("1 point, at {time}"),
            (points, Some(first), Some(last)) => format!("{points} points, from {first} to {last}"),
            _ => "no points".into(),
        };
        printable(&text).into()
    }
}
