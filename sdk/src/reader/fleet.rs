//! Tags, and lists of the devices that a selection holds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::handle::{Query, ReadError, Reader, device_path};
use super::points::{Latest, LatestValues};
use super::values::spelled;
use crate::Timestamp;
use crate::http::{Method, Params};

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
    #[doc(hidden)]
    pub params: Params,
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

    fn with(self, name: &'static str, value: String) -> Self {
        Self { params: self.params.with(name, [value]) }
    }
}

/// A device of a [`Selection`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Device {
    /// Its id.
    pub id: String,
    /// When its last point arrived, or 1970 for a silent one that has only tags or a token.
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
    last_seen: Option<i64>,
    tags: BTreeMap<String, String>,
    #[serde(flatten)]
    latest: Option<LatestValues>,
}

impl Reader {
    /// The selected devices, in the order of their ids.
    pub async fn devices(&self, selection: &Selection) -> Result<Vec<Device>, ReadError> {
        self.run(self.list("devices", selection, &[])).await
    }

    /// The selected devices with their newest values, if those pass all `conditions`, such as `"temp>80"`.
    pub async fn fleet_latest(
        &self,
        selection: &Selection,
        conditions: &[&str],
    ) -> Result<Vec<Device>, ReadError> {
        self.run(self.list("latest", selection, conditions)).await
    }

    /// Replaces all of a device's tags.
    pub async fn set_tags(&self, device_id: &str, tags: &[(&str, &str)]) -> Result<(), ReadError> {
        self.run(self.put_tags(device_id, tags)).await
    }

    /// [`devices`](Self::devices), for programs that are not async.
    pub fn devices_blocking(&self, selection: &Selection) -> Result<Vec<Device>, ReadError> {
        self.run_blocking(self.list("devices", selection, &[]))
    }

    /// [`fleet_latest`](Self::fleet_latest), for programs that are not async.
    pub fn fleet_latest_blocking(
        &self,
        selection: &Selection,
        conditions: &[&str],
    ) -> Result<Vec<Device>, ReadError> {
        self.run_blocking(self.list("latest", selection, conditions))
    }

    /// [`set_tags`](Self::set_tags), for programs that are not async.
    pub fn set_tags_blocking(
        &self,
        device_id: &str,
        tags: &[(&str, &str)],
    ) -> Result<(), ReadError> {
        self.run_blocking(self.put_tags(device_id, tags))
    }

    fn put_tags(&self, id: &str, tags: &[(&str, &str)]) -> impl Query<()> + use<> {
        let body = serde_json::Value::from_iter(tags.iter().copied()).to_string();
        let put = |path: [_; 3]| self.http.request(Method::PUT, &path, &Params::default());
        let request = device_path(id, "tags").map(put);
        async { Ok(request?.body(body).send().await.map(drop)?) }
    }

    fn list(
        &self,
        path: &'static str,
        selection: &Selection,
        conditions: &[&str],
    ) -> impl Query<Vec<Device>> + use<> {
        let params = selection.params.clone().with("epoch", ["ns"]).with("where", conditions);
        let (http, mut devices, mut cursor) = (self.http.clone(), Vec::new(), None);
        async move {
            loop {
                let request = http.get(&[path], &params.clone().with("cursor", cursor));
                let page: Page = request.fetch().await?;
                devices.extend(page.devices.into_iter().map(|device| Device {
                    id: device.id,
                    last_seen: Timestamp::from_nanos(device.last_seen.unwrap_or(0)),
                    tags: device.tags,
                    latest: device.latest.map(Into::into).unwrap_or_default(),
                }));
                cursor = page.next;
                if cursor.is_none() {
                    return Ok(devices);
                }
            }
        }
    }
}
