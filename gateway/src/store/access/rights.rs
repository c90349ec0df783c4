//! What a token allows.

use std::collections::BTreeSet;
use std::{fmt, mem};

use saltline_sdk::InvalidName;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use crate::base::topic::any_overlaps;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Writes the device that its scope names.
    #[default]
    Device,
    /// Writes the devices whose ids start with its scope.
    Prefix,
    /// Reads the devices whose ids start with its scope.
    Read,
    Admin,
    /// Has only its topic filters.
    Topics,
}

/// The default allows nothing, since no device has an empty id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    pub kind: Kind,
    pub scope: String,
    /// Filters of further topics that it may publish on, whichever devices their points are of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub publish: Vec<String>,
    /// Filters of further topics whose messages it may get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscribe: Vec<String>,
}

impl Rights {
    pub const ALL: &Self = &Self {
        kind: Kind::Admin,
        scope: String::new(),
        publish: Vec::new(),
        subscribe: Vec::new(),
    };

    pub fn new(kind: Kind, scope: impl Into<String>) -> Self {
        Self { kind, scope: scope.into(), ..Self::default() }
    }

    /// Whether it may publish anything at all on `topic`.
    #[inline]
    pub fn is_granted(&self, topic: &str) -> bool {
        self.is_admin() || any_overlaps(&self.publish, topic)
    }

    /// Writing a device is not enough, or one device of a fleet that shares a token could command the others.
    pub fn may_command(&self, device: &str) -> bool {
        self.is_granted(&saltline_sdk::wire::command_topic(device))
    }

    pub fn has_filters(&self) -> bool {
        !self.publish.is_empty() || !self.subscribe.is_empty()
    }

    #[inline]
    pub fn is_admin(&self) -> bool {
        self.kind == Kind::Admin
    }

    pub fn writes(&self) -> bool {
        !matches!(self.kind, Kind::Read | Kind::Topics)
    }

    pub fn reads(&self) -> bool {
        matches!(self.kind, Kind::Admin | Kind::Read)
    }

    pub fn reads_all(&self) -> bool {
        self.may_read("")
    }

    #[inline]
    pub fn may_write(&self, device: &str) -> bool {
        match self.kind {
            Kind::Admin => true,
            Kind::Device => device == self.scope,
            Kind::Prefix => device.starts_with(&self.scope),
            Kind::Read | Kind::Topics => false,
        }
    }

    pub fn may_read(&self, device: &str) -> bool {
        self.reads() && device.starts_with(&self.scope)
    }

    /// Whether it may read, or else write, every device of `span`.
    pub fn covers(&self, span: &DeviceSpan) -> bool {
        let covers = |device: &str| self.may_read(device) || self.may_write(device);
        span.ends.as_ref().is_some_and(|(first, last)| covers(first) && covers(last))
    }

    /// Why no token can have these rights, if none can.
    pub fn check(&self) -> Result<(), InvalidScope> {
        match (self.kind, saltline_sdk::check_device_id(&self.scope)) {
            (Kind::Admin, _) if self.has_filters() => Err(InvalidScope::OfAdmin),
            (Kind::Topics, _) if !self.has_filters() => Err(InvalidScope::OfTopics),
            (Kind::Admin | Kind::Read | Kind::Topics, _) if self.scope.is_empty() => Ok(()),
            (Kind::Admin, _) => Err(InvalidScope::OfAdmin),
            (Kind::Topics, _) => Err(InvalidScope::OfTopics),
            (Kind::Prefix | Kind::Read, Err(InvalidName::Dots)) => Ok(()),
            (_, checked) => checked.map_err(InvalidScope::Name),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidScope {
    #[error("an admin token has no scope and no topic filters")]
    OfAdmin,
    #[error("a token of the kind topics has no scope, and needs filters in publish or subscribe")]
    OfTopics,
    #[error("the token's device id or prefix {0}")]
    Name(InvalidName),
}

/// Completes "the token may …".
impl fmt::Display for Rights {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, scope, publish, subscribe } = self;
        match kind {
            Kind::Admin => write!(formatter, "do anything"),
            Kind::Read if scope.is_empty() => write!(formatter, "only read"),
            Kind::Read => write!(formatter, "only read devices that start with {scope:?}"),
            Kind::Device => write!(formatter, "only write the device {scope:?}"),
            Kind::Prefix => write!(formatter, "only write devices that start with {scope:?}"),
            Kind::Topics => write!(formatter, "only use MQTT"),
        }?;
        for (verb, filters) in [("publish on", publish), ("subscribe to", subscribe)] {
            if !filters.is_empty() {
                write!(formatter, ", and {verb} {filters:?}")?;
            }
        }
        Ok(())
    }
}

/// So that a message's list of devices stays small beside it.
const BETWEEN_MAX: usize = 8192;

/// Some device ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceSpan {
    /// The first and last, in byte order. A scope that has both has all between them.
    pub(super) ends: Option<(String, String)>,
    /// The digests of the others. With more than [`BETWEEN_MAX`], some may be missing.
    pub(super) between: BTreeSet<u64>,
}

impl DeviceSpan {
    pub fn add(&mut self, device: &str) {
        let (first, last) = self.ends.get_or_insert_with(|| (device.into(), device.into()));
        let passed = if device < first.as_str() {
            Some(mem::replace(first, device.into()))
        } else if device > last.as_str() {
            Some(mem::replace(last, device.into()))
        } else {
            None
        };
        let inner = passed.as_deref().unwrap_or(device);
        if inner != first.as_str() && inner != last.as_str() && self.between.len() <= BETWEEN_MAX {
            self.between.insert(xxh3_64(inner.as_bytes()));
        }
    }

    /// Of too many to list, any id between the ends may be one.
    pub fn may_have(&self, device: &str) -> bool {
        let Some((first, last)) = &self.ends else { return false };
        let (first, last) = (first.as_str(), last.as_str());
        let is_listed = || {
            self.between.len() > BETWEEN_MAX || self.between.contains(&xxh3_64(device.as_bytes()))
        };
        device == first || device == last || (first..last).contains(&device) && is_listed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_never_denies_one_of_its_devices() {
        let mut span = DeviceSpan::default();
        let devices = ["k", "k", "p", "c", "x", "e", "a"];
        devices.iter().for_each(|device| span.add(device));
        assert!(devices.iter().all(|device| span.may_have(device)) && !span.may_have("m"));
        (0..2 * BETWEEN_MAX).for_each(|n| span.add(&format!("n{n}")));
        assert!((0..2 * BETWEEN_MAX).all(|n| span.may_have(&format!("n{n}"))));
        assert!(span.between.len() == BETWEEN_MAX + 1 && !span.may_have("z"));
    }

    #[test]
    fn a_span_is_covered_only_if_all_its_devices_are() {
        let covers = |kind, scope: &str, devices: &[&str]| {
            let mut span = DeviceSpan::default();
            devices.iter().for_each(|device| span.add(device));
            Rights::new(kind, scope).covers(&span)
        };
        assert!(covers(Kind::Read, "n/", &["n/2", "n/1", "n/3"]));
        assert!(!covers(Kind::Read, "n/", &["n/2", "m/1", "n/3"]));
        assert!(!covers(Kind::Prefix, "n/", &["n/2", "o", "n/3"]));
        assert!(covers(Kind::Device, "a", &["a", "a"]) && !covers(Kind::Device, "a", &["a", "a1"]));
        assert!(!covers(Kind::Read, "n/", &[]));
    }
}
