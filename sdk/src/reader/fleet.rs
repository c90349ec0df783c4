//! Tags, and lists of the devices that a selection holds.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;

use super::answers::LatestValues;
use super::http::{fetch, send};
use super::{Latest, ReadError, Reader};
use crate::Timestamp;

/// Which devices a query covers. A device must pass every part.
///
/// ```
/// use saltline_sdk::Selection;
/// use std::time::Duration;
///
/// let quiet = Selection::all().tag("site", "north").silent_for(Duration::from_secs(900));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Selection {
    pub(super) query: Vec<(&'static str, String)>,
}

impl Selection {
    /// Every device.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only this device, and others named so. An unknown one is an error with status 404.
    pub fn device(self, id: impl Into<String>) -> Self {
        self.with("device", id.into())
    }

    /// Only ids that start with `prefix`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        self.with("prefix", prefix.into())
    }

    /// Only devices with this tag.
    pub fn tag(self, key: &str, value: &str) -> Self {
        self.with("tag", format!("{}:{value}", key.replace(':', "\\:")))
    }

    /// Only ids that contain `text`, in any letter case.
    pub fn search(self, text: impl Into<String>) -> Self {
        self.with("search", text.into())
    }

    /// Only devices from which no point has arrived for longer than `silence`.
    pub fn silent_for(self, silence: Duration) -> Self {
        self.with("silent", spelled(silence))
    }

    pub(super) fn with(mut self, name: &'static str, value: String) -> Self {
        self.query.push((name, value));
        self
    }
}

pub(super) fn spelled(duration: Duration) -> String {
    format!("{}s{}ns", duration.as_secs(), duration.subsec_nanos())
}

/// A device of a [`Selection`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Device {
    /// Its id.
    pub id: String,
    /// When its last point arrived.
    pub last_seen: Timestamp,
    /// Its tags, by key.
    pub tags: BTreeMap<String, String>,
    /// Each metric's newest value. Only [`Reader::fleet_latest`] fills it.
    pub latest: BTreeMap<String, Latest>,
}

#[derive(Deserialize)]
struct Page {
    devices: Vec<JsonDevice>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct JsonDevice {
    id: String,
    last_seen: i64,
    tags: BTreeMap<String, String>,
    #[serde(flatten)]
    latest: Option<LatestValues>,
}

impl Reader {
    /// The selected devices, in the order of their ids.
    pub async fn devices(&self, selection: &Selection) -> Result<Vec<Device>, ReadError> {
        self.http.run(self.clone().list("devices", selection.clone())).await
    }

    /// The selected devices with their newest values, if those pass all `conditions`, such as `"temp>80"`.
    pub async fn fleet_latest(
        &self,
        selection: &Selection,
        conditions: &[&str],
    ) -> Result<Vec<Device>, ReadError> {
        self.http.run(self.clone().list("latest", passing(selection, conditions))).await
    }

    /// Replaces all of a device's tags.
    pub async fn set_tags(&self, device_id: &str, tags: &[(&str, &str)]) -> Result<(), ReadError> {
        self.http.run(self.put_tags(device_id, tags)?).await
    }

    /// [`devices`](Self::devices), for programs that are not async.
    pub fn devices_blocking(&self, selection: &Selection) -> Result<Vec<Device>, ReadError> {
        self.http.run_blocking(self.clone().list("devices", selection.clone()))
    }

    /// [`fleet_latest`](Self::fleet_latest), for programs that are not async.
    pub fn fleet_latest_blocking(
        &self,
        selection: &Selection,
        conditions: &[&str],
    ) -> Result<Vec<Device>, ReadError> {
        self.http.run_blocking(self.clone().list("latest", passing(selection, conditions)))
    }

    /// [`set_tags`](Self::set_tags), for programs that are not async.
    pub fn set_tags_blocking(
        &self,
        device_id: &str,
        tags: &[(&str, &str)],
    ) -> Result<(), ReadError> {
        self.http.run_blocking(self.put_tags(device_id, tags)?)
    }

    fn put_tags(
        &self,
        device_id: &str,
        tags: &[(&str, &str)],
    ) -> Result<impl Future<Output = Result<(), ReadError>> + use<>, ReadError> {
        let body = serde_json::Value::from_iter(tags.iter().copied()).to_string();
        let request = self.call(Method::PUT, &super::device_path(device_id, "tags")?)?.body(body);
        Ok(async { send(request).await.map(drop) })
    }

    async fn list(self, path: &str, selection: Selection) -> Result<Vec<Device>, ReadError> {
        let (mut devices, mut query) = (Vec::new(), selection.clone());
        loop {
            let page: Page = fetch(self.select(path, &query)?).await?;
            devices.extend(page.devices.into_iter().map(|device| Device {
                id: device.id,
                last_seen: Timestamp::from_nanos(device.last_seen),
                tags: device.tags,
                latest: device.latest.map(Into::into).unwrap_or_default(),
            }));
            let Some(cursor) = page.next else { return Ok(devices) };
            query = selection.clone().with("cursor", cursor);
        }
    }
}

fn passing(selection: &Selection, conditions: &[&str]) -> Selection {
    conditions.iter().fold(selection.clone(), |query, &text| query.with("where", text.into()))
}
