//! The flags that select devices, and paging through what they select.

use serde::Deserialize;
use serde_json::Value;

use super::api::{self, Api, Query};

#[derive(clap::Args)]
pub struct Selection {
    /// This device; can be repeated
    #[arg(long = "device", value_name = "ID", value_parser = api::device_id)]
    pub ids: Vec<String>,
    /// Only ids that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// Only devices with this tag; can be repeated
    #[arg(long = "tag", value_name = "KEY:VALUE", value_parser = tag)]
    tags: Vec<String>,
    /// Only ids that contain this, in any letter case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only devices that have sent nothing for longer than this, such as 15m
    #[arg(long, value_name = "DURATION")]
    silent: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    devices: Vec<Value>,
    next: Option<String>,
}

impl Selection {
    /// The flags as query parameters.
    pub fn query(&self) -> Vec<(&str, Option<&str>)> {
        let mut query = vec![
            ("prefix", self.prefix.as_deref()),
            ("search", self.search.as_deref()),
            ("silent", self.silent.as_deref()),
        ];
        query.extend(api::repeated("device", &self.ids).chain(api::repeated("tag", &self.tags)));
        query
    }

    /// Each device of the list at `path`. The first page is fetched at once, so that its error comes before any output.
    pub fn devices<'a>(
        &'a self,
        api: &'a Api,
        path: &'a str,
        more: &'a Query<'a>,
    ) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Value>> + 'a> {
        let mut pages = self.pages(api, path, more);
        let first = pages.next().transpose()?;
        Ok(first.map(Ok).into_iter().chain(pages).flat_map(|page| match page {
            Ok(devices) => devices.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    /// Each page of `devices` from the list at `path`, which is `devices` or `latest`.
    pub fn pages<'a>(
        &'a self,
        api: &'a Api,
        path: &'a str,
        more: &'a Query<'a>,
    ) -> impl Iterator<Item = anyhow::Result<Vec<Value>>> + 'a {
        let mut upcoming = Some(None::<String>);
        std::iter::from_fn(move || {
            let cursor = upcoming.take()?;
            let query = [&self.query(), more, &[("cursor", cursor.as_deref())]].concat();
            Some(api.get_json(&[path], &query).map(|page: Page| {
                upcoming = page.next.map(Some);
                page.devices
            }))
        })
    }
}

/// `saltline tag` sets and prints `site=north`, so that spelling selects too.
fn tag(text: &str) -> Result<String, String> {
    match text.split_once('=') {
        Some((key, value)) if !key.contains(':') => Ok(format!("{key}:{value}")),
        _ if text.contains(':') => Ok(text.into()),
        _ => Err("expected KEY:VALUE, such as site:north".into()),
    }
}
