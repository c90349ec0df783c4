//! `saltline delete`.

use anyhow::ensure;
use saltline_sdk::http::{Method, Params};
use serde::Deserialize;
use serde_json::json;

use super::output::{self, printable};
use super::repair::{self, Confirmation, TimeArgs};
use super::selection::{SelectionArgs, device_id};

#[derive(clap::Args)]
pub struct Args {
    /// Or select devices with --prefix, --tag and their like
    #[arg(value_parser = device_id)]
    device: Option<String>,
    /// Delete only this metric
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    range: TimeArgs,
    #[command(flatten)]
    confirmation: Confirmation,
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
    match (&args.device, &args.metric) {
        (Some(device), None) if args.selection.is_empty() => one_device(device, args),
        (device, metric) => {
            ensure!(
                device.is_some() || !args.selection.is_empty(),
                "name a device, or select some with --prefix or --tag"
            );
            let title = metric
                .as_ref()
                .map_or("Deleting".into(), |name| format!("Deleting the metric {name:?}"));
            let params = args.range.add_to(args.selection.params(device.as_ref())?);
            repair::run(
                &title,
                &json!({ "action": "delete", "metric": metric }),
                &params,
                &args.confirmation,
            )
        }
    }
}

fn one_device(device: &str, Args { range, confirmation, .. }: &Args) -> anyhow::Result<()> {
    let (client, range) = (confirmation.connection.client()?, range.add_to(Params::default()));
    // A device with no points may still have rejects, and one with a loss can be deleted too.
    let counted = range.clone().with("unknown", [true]).with("partial", [true]);
    let count = || client.get(&["devices", device, "count"], &counted).json::<Count>();
    let mut found = count()?;
    if confirmation.dry_run {
        let text = format!(
            "Deleting {} takes {}.\nNothing was changed.\n",
            found.range(device),
            found.points()
        );
        return output::pass_through(text.as_bytes());
    } else if !confirmation.asks() {
        eprintln!("Deleting {}.", found.range(device));
    } else {
        let question = format!("Delete {}?\nThat is {}.", found.range(device), found.points());
        ensure!(confirmation.agrees(&question)?, "nothing was deleted");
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
