//! What a token allows.

use std::fmt;

use saltline_sdk::InvalidName;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
}

/// The default allows nothing, since no device has an empty id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    pub kind: Kind,
    pub scope: String,
}

impl Rights {
    pub const ALL: &Self = &Self { kind: Kind::Admin, scope: String::new() };

    #[inline]
    pub fn is_admin(&self) -> bool {
        self.kind == Kind::Admin
    }

    pub fn writes(&self) -> bool {
        self.kind != Kind::Read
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
            Kind::Read => false,
        }
    }

    pub fn may_read(&self, device: &str) -> bool {
        self.reads() && device.starts_with(&self.scope)
    }

    /// Whether it may read, or else write, every device of `span`.
    pub fn covers(&self, span: &DeviceSpan) -> bool {
        let covers = |device: &str| self.may_read(device) || self.may_write(device);
        span.0.as_ref().is_some_and(|(first, last)| covers(first) && covers(last))
    }

    /// Why no token can have these rights, if none can.
    pub fn check(&self) -> Result<(), InvalidScope> {
        match (self.kind, saltline_sdk::check_device_id(&self.scope)) {
            (Kind::Admin | Kind::Read, _) if self.scope.is_empty() => Ok(()),
            (Kind::Admin, _) => Err(InvalidScope::OfAdmin),
            (Kind::Prefix | Kind::Read, Err(InvalidName::Dots)) => Ok(()),
            (_, checked) => checked.map_err(InvalidScope::Name),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidScope {
    #[error("an admin token has no scope")]
    OfAdmin,
    #[error("the token's device id or prefix {0}")]
    Name(InvalidName),
}

/// Completes "the token may …".
impl fmt::Display for Rights {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, scope } = self;
        match kind {
            Kind::Admin => write!(formatter, "do anything"),
            Kind::Read if scope.is_empty() => write!(formatter, "only read"),
            Kind::Read => write!(formatter, "only read devices that start with {scope:?}"),
            Kind::Device => write!(formatter, "only write the device {scope:?}"),
            Kind::Prefix => write!(formatter, "only write devices that start with {scope:?}"),
        }
    }
}

/// The first and last, in byte order, of some device ids. A scope that has both has all between them.
#[derive(Clone, Debug, Default)]
pub struct DeviceSpan(Option<(String, String)>);

impl DeviceSpan {
    pub fn add(&mut self, device: &str) {
        let (first, last) = self.0.get_or_insert_with(|| (device.into(), device.into()));
        if device < first.as_str() {
            device.clone_into(first);
        } else if device > last.as_str() {
            device.clone_into(last);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_covered_only_if_all_its_devices_are() {
        let covers = |kind, scope: &str, devices: &[&str]| {
            let mut span = DeviceSpan::default();
            devices.iter().for_each(|device| span.add(device));
            Rights { kind, scope: scope.into() }.covers(&span)
        };
        assert!(covers(Kind::Read, "n/", &["n/2", "n/1", "n/3"]));
        assert!(!covers(Kind::Read, "n/", &["n/2", "m/1", "n/3"]));
        assert!(!covers(Kind::Prefix, "n/", &["n/2", "o", "n/3"]));
        assert!(covers(Kind::Device, "a", &["a", "a"]) && !covers(Kind::Device, "a", &["a", "a1"]));
        assert!(!covers(Kind::Read, "n/", &[]));
    }
}
