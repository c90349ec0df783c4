//! What a host sends.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::topic::{STATE_PREFIX, Topic};
use super::values::BOOLEAN;
use super::wire::{Field, METRICS};

pub const REBIRTH: &str = "Node Control/Rebirth";

/// The id of a primary host, for which edge nodes wait.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct HostId {
    pub state_topic: String,
}

#[derive(Debug, thiserror::Error)]
#[error("a Sparkplug host's id has 1 to 255 bytes, and no /, +, # or control characters")]
pub struct InvalidHostId;

impl FromStr for HostId {
    type Err = InvalidHostId;

    fn from_str(id: &str) -> Result<Self, InvalidHostId> {
        let is_valid = saltline_sdk::check_device_id(id).is_ok() && !id.contains(['/', '+', '#']);
        is_valid.then(|| Self { state_topic: [STATE_PREFIX, id].concat() }).ok_or(InvalidHostId)
    }
}

impl TryFrom<String> for HostId {
    type Error = InvalidHostId;

    fn try_from(id: String) -> Result<Self, InvalidHostId> {
        id.parse()
    }
}

/// What a host retains on its topic. Nodes ignore one that is older than the last.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub online: bool,
    /// In milliseconds.
    pub timestamp: i64,
}

impl State {
    /// At a time in nanoseconds.
    pub fn online_at(time: i64) -> Self {
        Self { online: true, timestamp: time / 1_000_000 }
    }

    pub fn payload(self) -> Vec<u8> {
        // A boolean and a number always serialise.
        serde_json::to_vec(&self).unwrap_or_default()
    }
}

/// The topic and payload that ask the node of `topic` for its births.
pub fn rebirth_request(topic: &Topic<'_>, now: i64) -> (String, Vec<u8>) {
    let (mut metric, mut payload) = (Vec::new(), Vec::new());
    Field::Bytes(REBIRTH.as_bytes()).put(1, &mut metric);
    Field::Varint(BOOLEAN).put(4, &mut metric);
    Field::Varint(1).put(14, &mut metric);
    Field::Varint(now as u64 / 1_000_000).put(1, &mut payload);
    Field::Bytes(&metric).put(METRICS, &mut payload);
    (topic.node_commands(), payload)
}
