//! Which devices, times and metrics to export.

use std::collections::BTreeSet;

use anyhow::{anyhow, ensure};
use itertools::Itertools;
use saltline_sdk::http::{Client, Params};
use serde::Deserialize;

use crate::base::time::{self, Lookback};
use crate::cli::losses::{Marks, PartialFlag};
use crate::cli::pages::Pages;
use crate::cli::selection::{SelectionArgs, device_id};
use crate::cli::unknown;

/// So many of the longest ids fit in a URL.
const IDS_PER_REQUEST: usize = 64;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The devices to export [default: all that match the flags]
    #[arg(value_name = "DEVICE", value_parser = device_id, conflicts_with = "ids")]
    devices: Vec<String>,
    #[command(flatten)]
    filters: SelectionArgs,
    /// How far back to go, such as 15m, 7d, 6mo or 1y [default: to the beginning]
    #[arg(long, value_name = "DURATION", conflicts_with = "from")]
    last: Option<String>,
    /// The earliest time, as RFC 3339 or an epoch number
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The time to stop before
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone of a time without an offset, such as Europe/Berlin [default: the gateway's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Only this metric; can be repeated
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// Add a column with each device's value of this tag; can be repeated
    #[arg(long = "tag-column", value_name = "KEY")]
    tag_columns: Vec<String>,
    /// Add a column for every tag of the devices
    #[arg(long, conflicts_with = "tag_columns")]
    with_tags: bool,
    #[command(flatten)]
    partial: PartialFlag,
}

/// What was selected when the export began.
pub struct Selected {
    /// A line each, which holds a million in a few megabytes. No id has a line break.
    ids: String,
    /// The metrics asked for, or else, if they were looked up, all that the devices have ever had.
    pub metrics: Vec<String>,
    /// The keys of the tags that get a column.
    pub tags: Vec<String>,
    /// What to ask of each device.
    pub params: Params,
}

impl Selected {
    pub fn resolve(
        client: &Client,
        args: &Args,
        needs_metrics: bool,
        marks: &mut Marks,
    ) -> anyhow::Result<Self> {
        // The gateway sees the range only if a device matches.
        for bound in args.from.iter().chain(&args.to) {
            time::check_digits(bound, time::now()).map_err(|error| anyhow!("{bound:?} {error}"))?;
        }
        let last = args.last.as_deref().map(str::parse::<Lookback>).transpose();
        let last = last.map_err(|error| anyhow!("--last: {error}"))?;
        let list = if needs_metrics && args.metrics.is_empty() { "latest" } else { "devices" };
        let named = Vec::from_iter(args.devices.iter().cloned().collect::<BTreeSet<_>>());
        let (mut ids, mut metrics, mut keys) = (String::new(), BTreeSet::new(), BTreeSet::new());
        for named in named.chunks(IDS_PER_REQUEST).chain(named.is_empty().then_some(&[][..])) {
            // Only names are taken, so a loss counts only if it lies in the range.
            let params = args.filters.selection(named)?.params;
            let mut pages = Pages::open(client, list, params.clone().with("partial", [true]))?;
            for device in pages.by_ref() {
                let device = device?;
                ids.extend([device["id"].as_str().unwrap_or_default(), "\n"]);
                let tags = device["tags"].as_object().into_iter().flatten().map(|(key, _)| key);
                keys.extend(
                    tags.filter(|key| args.with_tags || args.tag_columns.contains(key)).cloned(),
                );
                let latest = device["metrics"].as_object().into_iter().flatten();
                metrics.extend(latest.map(|(name, _)| name.clone()));
            }
            // Reading a device tells that. So one that a loss has taken whole is read too.
            let lost = pages.current.partial.iter().filter_map(|gap| gap["device"].as_str());
            let mut lost = BTreeSet::from_iter(lost);
            if !lost.is_empty() {
                ids.split_terminator('\n').for_each(|listed| _ = lost.remove(listed));
                ids.extend(lost.into_iter().flat_map(|id| [id, "\n"]));
            }
            // With none to read, the list has to fail, or to mark the export.
            if ids.is_empty() && !pages.current.partial.is_empty() {
                let page = Pages::open(client, "devices", args.partial.add_to(params))?.current;
                marks.note_gaps(&page.partial.into());
            }
        }
        for key in args.tag_columns.iter().filter(|_| !ids.is_empty()) {
            ensure!(keys.contains(key), "none of the devices has the tag {key:?}");
        }
        let tags = if args.with_tags {
            keys.into_iter().collect()
        } else {
            args.tag_columns.iter().unique().cloned().collect()
        };
        if named.len() <= IDS_PER_REQUEST {
            unknown::warn(client, args.filters.selection(&named)?.params, &args.metrics, &[]);
        }
        let mut seen = BTreeSet::new();
        let asked_for = args.metrics.iter().filter(|name| seen.insert(*name)).cloned();
        let metrics = asked_for.chain(metrics).collect();
        let (key, start) = match (last, &args.to) {
            (None, _) => ("from", args.from.clone().unwrap_or_else(|| "0".into())),
            (Some(_), Some(_)) => ("last", args.last.clone().unwrap_or_default()),
            // Or the range would slide from one device to the next.
            (Some(last), None) => ("from", time::rfc3339(last.before(gateway_time(client)?))),
        };
        let params = (Params::default().with(key, [start]).with("to", &args.to))
            .with("timezone", &args.timezone)
            .with("metric", &args.metrics)
            .with("order", ["asc"]);
        Ok(Self { ids, metrics, tags, params: args.partial.add_to(params) })
    }

    pub fn devices(&self) -> impl Iterator<Item = &str> {
        self.ids.split_terminator('\n')
    }
}

fn gateway_time(client: &Client) -> anyhow::Result<i64> {
    #[derive(Deserialize)]
    struct Status {
        now: String,
    }

    let Status { now } = client.get(&["status"], &Params::default()).json()?;
    time::parse_time(&now, None).map_err(|error| anyhow!("the gateway's time {now:?} {error}"))
}
