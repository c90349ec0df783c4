//! Which devices, times and metrics to export.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::anyhow;
use serde::Deserialize;

use crate::cli::api::{self, Api};
use crate::time;

/// So many of the longest ids fit in a URL.
const IDS_PER_REQUEST: usize = 64;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The devices to export [default: all that match the flags]
    #[arg(value_name = "DEVICE", value_parser = api::device_id, conflicts_with = "ids")]
    devices: Vec<String>,
    #[command(flatten)]
    filters: crate::cli::selection::Selection,
    /// How far back to go, such as 15m or 7d [default: to the beginning]
    #[arg(long, value_name = "DURATION", conflicts_with = "from", value_parser = time::parse_duration)]
    last: Option<Duration>,
    /// The earliest time, as RFC 3339 or an epoch number
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The time to stop before
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
}

/// What was selected when the export began.
pub struct Selection<'a> {
    args: &'a Args,
    /// A line each, which holds a million in a few megabytes. No id has a line break.
    ids: String,
    /// The metrics asked for, or else, if they were looked up, all that the devices have ever had.
    pub metrics: Vec<String>,
    /// `from` or `last`, and its value.
    start: (&'static str, String),
}

impl<'a> Selection<'a> {
    pub fn resolve(api: &Api, args: &'a Args, needs_metrics: bool) -> anyhow::Result<Self> {
        let list = if needs_metrics && args.metrics.is_empty() { "latest" } else { "devices" };
        let named = Vec::from_iter(args.devices.iter().cloned().collect::<BTreeSet<_>>());
        let (mut ids, mut metrics) = (String::new(), BTreeSet::new());
        for named in named.chunks(IDS_PER_REQUEST).chain(named.is_empty().then_some(&[][..])) {
            let named: Vec<_> = api::repeated("device", named).collect();
            for device in args.filters.devices(api, list, &named)? {
                let device = device?;
                ids.extend([device["id"].as_str().unwrap_or_default(), "\n"]);
                metrics.extend(
                    device["metrics"]
                        .as_object()
                        .into_iter()
                        .flat_map(|metrics| metrics.keys().cloned()),
                );
            }
        }
        let mut seen = BTreeSet::new();
        let asked_for = args.metrics.iter().filter(|name| seen.insert(*name)).cloned();
        let metrics = asked_for.chain(metrics).collect();
        let start = match (args.last, &args.to) {
            (None, _) => ("from", args.from.clone().unwrap_or_else(|| "0".into())),
            (Some(last), Some(_)) => ("last", format!("{}ns", time::nanos(last))),
            // Or the range would slide from one device to the next.
            (Some(last), None) => {
                ("from", time::rfc3339((gateway_time(api)? - time::nanos(last)).max(0)))
            }
        };
        Ok(Self { args, ids, metrics, start })
    }

    pub fn devices(&self) -> impl Iterator<Item = &str> {
        self.ids.split_terminator('\n')
    }

    /// What to ask of each device.
    pub fn query(&self) -> Vec<(&str, Option<&str>)> {
        let range = [(self.start.0, Some(&*self.start.1)), ("to", self.args.to.as_deref())];
        let metrics = api::repeated("metric", &self.args.metrics);
        range.into_iter().chain(metrics).chain([("order", Some("asc"))]).collect()
    }
}

fn gateway_time(api: &Api) -> anyhow::Result<i64> {
    #[derive(Deserialize)]
    struct Status {
        now: String,
    }

    let Status { now } = api.get_json(&["status"], &[])?;
    time::parse_time(&now, None).map_err(|error| anyhow!("the gateway's time {now:?} {error}"))
}
