//! What a token may publish and subscribe to on the listener.
//!
//! A subscription grants nothing: each message is checked against each subscriber's rights as it is delivered.

use std::sync::Arc;

use saltline_sdk::wire::{self, RECEIPT_TOPIC_PREFIX};

use crate::decode::Decoder;
use crate::store::access::{DeviceSpan, Principal, Rights};

/// Who may get a live message.
#[derive(Debug)]
pub enum Visibility {
    /// Those who read everything, and those whose scope has all the devices that it is about.
    Devices(DeviceSpan),
    /// The clients of one token.
    Token(Arc<Principal>),
}

impl Visibility {
    /// For a message whose points are of `devices`. `None` if its sender may not send this to subscribers.
    pub fn of_message(
        decoder: &Decoder,
        sender: &Principal,
        topic: &str,
        mut devices: DeviceSpan,
    ) -> Option<Self> {
        // A receipt frees a device's spool, so only the gateway may send one.
        if topic.starts_with(RECEIPT_TOPIC_PREFIX) {
            return None;
        }
        if sender.is_open() {
            return Some(Self::Devices(devices));
        }
        // Subscribers go by the topic, so the sender's own points on another's topic would be a forgery.
        let named = decoder.topic_device(topic).inspect(|device| devices.add(device));
        let rights = &sender.rights;
        let is_own = named.is_some() && rights.writes() && rights.covers(&devices);
        (is_own || rights.is_admin()).then_some(Self::Devices(devices))
    }

    pub fn includes(&self, principal: &Principal) -> bool {
        match self {
            Self::Devices(devices) => {
                principal.rights.reads_all() || principal.rights.covers(devices)
            }
            Self::Token(token) => token.id == principal.id,
        }
    }
}

/// Whether `filter` is meant for what these rights can get.
pub fn may_subscribe(decoder: &Decoder, rights: &Rights, filter: &str) -> bool {
    if rights.reads() || filter.strip_prefix(RECEIPT_TOPIC_PREFIX).is_some_and(wire::is_client_id) {
        return true;
    }
    // The last level of a device's own topics may be a wildcard.
    let is_own = |topic: &str| !topic.contains('+') && is_own_topic(decoder, rights, topic);
    match filter.strip_suffix(['+', '#']) {
        Some(start) => ["_", "_/_"].iter().any(|rest| is_own(&[start, rest].concat())),
        None => is_own(filter),
    }
}

/// Whether the topic belongs to a device that these rights may write.
pub fn is_own_topic(decoder: &Decoder, rights: &Rights, topic: &str) -> bool {
    decoder.topic_device(topic).is_some_and(|device| rights.may_write(&device))
}
