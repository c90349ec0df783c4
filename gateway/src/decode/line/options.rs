//! What says how lines are read, besides the lines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Precision;
use super::rule::LineRule;
use crate::decode::Cause;

/// The `[line_protocol]` section of the configuration.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct LineSettings {
    /// Tags whose value is the device's id. They come before `device` and `device_id`.
    #[serde(deserialize_with = "crate::base::entries::one_or_many")]
    pub device_from: Vec<String>,
    /// Tags that describe the device, and so are no part of a metric's name.
    pub device_tags: Vec<String>,
    /// The device prefix of each database or bucket.
    pub databases: BTreeMap<String, String>,
    /// The first that matches a line counts.
    #[serde(rename = "rule", deserialize_with = "crate::base::entries::entries")]
    pub rules: Vec<LineRule>,
}

impl LineSettings {
    /// The tag that is taken to have named a device, where no claim records another.
    #[inline]
    pub fn usual_device_key(&self) -> &str {
        self.device_from.first().map_or("device", String::as_str)
    }
}

/// What the lines themselves do not say.
#[derive(Clone, Debug, Default)]
pub struct Options<'a> {
    /// Without one, the size of a time gives its unit.
    pub precision: Option<Precision>,
    /// The device of every line, in place of the one that its tags name.
    pub device: Option<&'a str>,
    /// Goes before every device id.
    pub prefix: &'a str,
    /// Whether a line without a time is a bad one.
    pub needs_time: bool,
    /// Why no line may be stored.
    pub refusal: Option<Cause>,
}

/// The parameters of a write over HTTP.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub database: Option<String>,
    pub precision: Option<Precision>,
    pub device: Option<String>,
}

impl Request {
    pub fn options(&self) -> Options<'_> {
        Options { precision: self.precision, device: self.device.as_deref(), ..Options::default() }
    }
}
