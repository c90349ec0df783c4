//! Which devices, times and metrics to export.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::anyhow;
use serde::Deserialize;

use crate::cli::api::{self, Api};
use crate::limits::PAGE_MAX;
use crate::time;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The devices to export [default: all that match --prefix and --tag]
    #[arg(value_name = "DEVICE", value_parser = api::device_id, conflicts_with_all = ["prefix", "tags"])]
    devices: Vec<String>,
    /// Only ids that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// Only devices with this tag; can be repeated
    #[arg(long = "tag", value_name = "KEY:VALUE")]
    tags: Vec<String>,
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
    /// `from` or `last`, and its value.
    start: (&'static str, String),
}

impl<'a> Selection<'a> {
    pub fn resolve(api: &Api, args: &'a Args) -> anyhow::Result<Self> {
        let mut seen = BTreeSet::new();
        let mut ids = String::new();
        for id in args.devices.iter().filter(|id| seen.insert(*id)) {
            // A mistyped id is refused before the others have taken their time.
            api.metric_names(id)?;
            ids.extend([id, "\n"]);
        }
        if args.devices.is_empty() {
            ids = matching_ids(api, args)?;
        }
        let start = match (args.last, &args.to) {
            (None, _) => ("from", args.from.clone().unwrap_or_else(|| "0".into())),
            (Some(last), Some(_)) => ("last", format!("{}ns", time::nanos(last))),
            // Or the range would slide from one device to the next.
            (Some(last), None) => {
                ("from", time::rfc3339((gateway_time(api)? - time::nanos(last)).max(0)))
            }
        };
        Ok(Self { args, ids, start })
    }

    pub fn devices(&self) -> impl Iterator<Item = &str> {
        self.ids.split_terminator('\n')
    }

    /// What to ask of each device.
    pub fn query(&self) -> Vec<(&str, Option<&str>)> {
        let range = [(self.start.0, Some(&*self.start.1)), ("to", self.args.to.as_deref())];
        let metrics = self.args.metrics.iter().map(|metric| ("metric", Some(metric.as_str())));
        range.into_iter().chain(metrics).chain([("order", Some("asc"))]).collect()
    }

    /// The metrics asked for, or else all that the devices have ever had.
    pub fn metrics(&self, api: &Api) -> anyhow::Result<Vec<String>> {
        let mut names = BTreeSet::new();
        if !self.args.metrics.is_empty() {
            return Ok(self
                .args
                .metrics
                .iter()
                .filter(|&name| names.insert(name.clone()))
                .cloned()
                .collect());
        }
        for device in self.devices() {
            names.extend(api.metric_names(device)?);
        }
        Ok(names.into_iter().collect())
    }
}

fn matching_ids(api: &Api, args: &Args) -> anyhow::Result<String> {
    #[derive(Deserialize)]
    struct Page {
        devices: Vec<Device>,
        next: Option<String>,
    }
    #[derive(Deserialize)]
    struct Device {
        id: String,
    }

    let (mut ids, mut cursor, limit) = (String::new(), None, PAGE_MAX.to_string());
    loop {
        let mut query = vec![
            ("prefix", args.prefix.as_deref()),
            ("cursor", cursor.as_deref()),
            ("limit", Some(&limit)),
        ];
        query.extend(args.tags.iter().map(|tag| ("tag", Some(tag.as_str()))));
        let page: Page = api.get_json(&["devices"], &query)?;
        ids.extend(page.devices.iter().flat_map(|device| [&device.id, "\n"]));
        let Some(next) = page.next else { return Ok(ids) };
        cursor = Some(next);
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
