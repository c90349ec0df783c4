//! One stretch of time in which an alert fired for a device.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use saltline_engine::encoding::Malformed;
use saltline_engine::{CatalogChange, Error};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::store::Format;
use crate::store::keys::{self, Key};

pub(super) const FORMAT: Format = Format { version: 1, name: "an incident" };

/// It follows from the alert, the device and the start, so whoever finds an incident gives it the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub time: i64,
    digest: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schema(as = IncidentState)]
pub enum State {
    Firing,
    Resolved,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    pub id: Id,
    pub alert: String,
    pub device: String,
    /// Late points can move it away from the id's time.
    pub since: i64,
    pub end: Option<(i64, Ending)>,
    /// `None` for silence.
    pub metric: Option<String>,
    /// The JSON of the value that held when it fired.
    pub value: Option<String>,
}

/// `cleared` by a point, `lapsed` as the device fell silent, or `removed` with its alert, tag or points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Cleared,
    Lapsed,
    Removed,
}

impl Id {
    pub fn new(alert: &str, device: &str, time: i64) -> Self {
        Self { time, digest: xxh3_64_with_seed(device.as_bytes(), xxh3_64(alert.as_bytes())) }
    }

    /// Keys that end in ids sort by their times.
    pub fn after(self, prefix: impl AsRef<[u8]>) -> Key {
        [&keys::timed(prefix, self.time)[..], &self.digest.to_be_bytes()].concat()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}{:016x}", self.time, self.digest)
    }
}

impl FromStr for Id {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let number = u128::from_str_radix(text, 16).ok().filter(|_| text.len() == 32);
        let number = number.ok_or(Malformed)?;
        Ok(Self { time: (number >> 64).try_into().map_err(|_| Malformed)?, digest: number as u64 })
    }
}

impl Incident {
    /// One that is firing.
    pub fn new(alert: &str, device: &str, since: i64) -> Self {
        let id = Id::new(alert, device, since);
        let (alert, device) = (alert.into(), device.into());
        Self { id, alert, device, since, end: None, metric: None, value: None }
    }

    pub fn state(&self) -> State {
        if self.end.is_some() { State::Resolved } else { State::Firing }
    }

    /// `i64::MAX` while it fires.
    pub fn until(&self) -> i64 {
        self.end.map_or(i64::MAX, |(time, _)| time)
    }

    pub fn overlaps(&self, times: &Range<i64>) -> bool {
        self.since < times.end && (self.until() > times.start || self.since == times.start)
    }

    /// The same, resolved at `time`.
    pub fn ended(&self, time: i64, ending: Ending) -> Self {
        Self { end: Some((time.max(self.since), ending)), ..self.clone() }
    }

    pub fn put(&self) -> [CatalogChange; 3] {
        let [by_time, by_device, firing] = self.keys();
        let firing = match self.end {
            None => FORMAT.put_json(firing, self),
            Some(_) => CatalogChange::remove(firing),
        };
        [FORMAT.put_json(by_time, self), FORMAT.put_json(by_device, self), firing]
    }

    pub fn removal(&self) -> impl Iterator<Item = CatalogChange> + use<> {
        let acknowledgement = self.id.after(keys::INCIDENT_ACKNOWLEDGED);
        self.keys().into_iter().chain([acknowledgement]).map(CatalogChange::remove)
    }

    fn keys(&self) -> [Key; 3] {
        let of_pair = keys::incidents_of(&self.device, Some(&self.alert));
        [
            self.id.after(keys::INCIDENT),
            self.id.after(of_pair),
            self.id.after(keys::INCIDENT_FIRING),
        ]
    }

    pub(super) fn decode(value: &[u8]) -> Result<Self, Error> {
        FORMAT.json(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        let json = br#"{"id":{"time":258,"digest":3},"alert":"a","device":"d","since":257,"end":null,"metric":"t","value":"-9"}"#;
        let value = [b"\x01", &json[..]].concat();
        let incident = Incident::decode(&value).unwrap();
        let id = b"\0\0\0\0\0\0\x01\x02\0\0\0\0\0\0\0\x03";
        let keys = [&b"incident/"[..], b"incident-of/d\0a\0", b"incident-firing/"];
        assert_eq!(incident.put(), keys.map(|key| CatalogChange::put([key, id].concat(), &*value)));
        assert_eq!(incident.id.to_string().parse().ok(), Some(incident.id));
    }
}
