//! InfluxDB line protocol. `docs/line-protocol.md` says how its series become devices and metrics.

mod database;
mod decoder;
mod request;
mod series;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Deserialize;

pub use self::database::FirstDatabase;
pub use self::decoder::{BadLine, decode_each};
pub use self::request::{Report, Request};
pub use self::syntax::Precision;
use super::{Admission, Cause};

/// The `[line_protocol]` section of the configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LineSettings {
    /// Tags that describe the device, and so are no part of a metric's name.
    pub device_tags: Vec<String>,
    /// The device prefix of each database or bucket.
    pub databases: BTreeMap<String, String>,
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

/// Admits the good lines. A failure's index is its line number, from 0.
pub fn decode(text: &[u8], options: Options<'_>, admission: &mut Admission<'_>) {
    decode_each(text, options, admission, |admission, line| {
        admission.fail_point(line.number - 1, line.device, line.cause);
    });
}
