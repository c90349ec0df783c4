//! The flags that select devices and times.

use anyhow::anyhow;
use saltline_sdk::http::Params;
use saltline_sdk::{InvalidPoint, Selection, check_device_id};

use crate::base::time;

#[derive(clap::Args)]
pub struct SelectionArgs {
    /// This device; can be repeated
    #[arg(long = "device", value_name = "ID", value_parser = device_id)]
    ids: Vec<String>,
    /// Only ids that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// Only devices with this tag; can be repeated
    #[arg(long = "tag", value_name = "KEY:VALUE", value_parser = tag)]
    tags: Vec<(String, String)>,
    /// Only ids that contain this, in any letter case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only devices that have sent nothing for longer than this, such as 15m
    #[arg(long, value_name = "DURATION")]
    silent: Option<String>,
}

impl SelectionArgs {
    pub fn is_empty(&self) -> bool {
        let Self { ids, prefix, tags, search, silent } = self;
        ids.is_empty()
            && tags.is_empty()
            && [prefix, search, silent].iter().all(|flag| flag.is_none())
    }

    pub fn params(&self, named: Option<&String>) -> anyhow::Result<Params> {
        Ok(self.selection(named.map(std::slice::from_ref).unwrap_or_default())?.params)
    }

    /// With the devices that are `named` as arguments.
    pub fn selection(&self, named: &[String]) -> anyhow::Result<Selection> {
        let parse =
            |text| time::parse_long_duration(text).map_err(|error| anyhow!("--silent: {error}"));
        let silent = self.silent.as_deref().map(parse).transpose()?;
        let selection = self.ids.iter().chain(named).fold(Selection::all(), Selection::device);
        let selection = self.prefix.iter().fold(selection, Selection::prefix);
        let selection = self.search.iter().fold(selection, Selection::search);
        let selection = silent.into_iter().fold(selection, Selection::silent_for);
        Ok(self.tags.iter().fold(selection, |selection, (key, value)| selection.tag(key, value)))
    }
}

#[derive(clap::Args)]
pub struct Period {
    /// How far back to look, such as 15m, 7d, 6mo or 1y [default: 1h]
    #[arg(long, value_name = "DURATION", conflicts_with = "from")]
    last: Option<String>,
    /// The earliest time, as RFC 3339 or an epoch number; 0 is the beginning
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The time to stop before
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone of buckets and of a time without an offset, such as Europe/Berlin [default: the gateway's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
}

impl Period {
    pub fn has_start(&self) -> bool {
        self.last.is_some() || self.from.is_some()
    }

    pub fn add_to(&self, params: Params) -> Params {
        let Self { last, from, to, timezone } = self;
        params.with("last", last).with("from", from).with("to", to).with("timezone", timezone)
    }
}

/// A URL would quietly drop the dots and line breaks of an invalid one.
pub fn device_id(text: &str) -> Result<String, InvalidPoint> {
    check_device_id(text).map(|()| text.into()).map_err(InvalidPoint::DeviceId)
}

/// `saltline tag` sets and prints `site=north`, so that spelling selects too.
pub fn tag(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.contains(':')).or(text.split_once(':'));
    pair.map(|(key, value)| (key.into(), value.into()))
        .ok_or("expected KEY:VALUE, such as site:north")
}
