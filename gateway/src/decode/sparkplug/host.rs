//! What a host sends.

use super::topic::Topic;
use super::values::BOOLEAN;
use super::wire::{Field, METRICS};

pub const REBIRTH: &str = "Node Control/Rebirth";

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
