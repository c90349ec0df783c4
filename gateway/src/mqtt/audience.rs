//! What a token may hear and say on the listener.
//!
//! A subscription is only a wish: each message is checked against each subscriber's rights as it is delivered.

use std::sync::Arc;

use saltline_sdk::wire::{self, RECEIPT_TOPIC_PREFIX};

use crate::access::{DeviceSpan, Pass, Rights};
use crate::ingest::topic_device;
use crate::settings::Settings;

/// Who may get a live message.
#[derive(Debug)]
pub enum Audience {
    /// Those who read everything, and those whose scope has all the devices that it is about.
    Of(DeviceSpan),
    /// The clients of one token.
    Holders(Arc<Pass>),
}

impl Audience {
    /// For a message whose points are of `devices`. `None` if its sender may not say this to subscribers.
    pub fn of_message(
        settings: &Settings,
        sender: &Pass,
        topic: &str,
        mut devices: DeviceSpan,
    ) -> Option<Self> {
        // A receipt frees a device's spool, so only the gateway may send one.
        if topic.starts_with(RECEIPT_TOPIC_PREFIX) {
            return None;
        }
        if sender.is_open() {
            return Some(Self::Of(devices));
        }
        // Subscribers go by the topic, so the sender's own points on another's topic would be a forgery.
        let named = topic_device(settings, topic).inspect(|device| devices.add(device));
        let rights = &sender.rights;
        let is_own = named.is_some() && rights.writes() && rights.covers(&devices);
        (is_own || rights.is_admin()).then_some(Self::Of(devices))
    }

    pub fn has(&self, pass: &Pass) -> bool {
        match self {
            Self::Of(devices) => pass.rights.reads_all() || pass.rights.covers(devices),
            Self::Holders(holder) => holder.id == pass.id,
        }
    }
}

/// Whether `filter` is meant for what these rights can get.
pub fn may_subscribe(settings: &Settings, rights: &Rights, filter: &str) -> bool {
    if rights.reads() || filter.strip_prefix(RECEIPT_TOPIC_PREFIX).is_some_and(wire::is_client_id) {
        return true;
    }
    // The last level of a device's own topics may be a wildcard.
    let is_own = |topic: &str| !topic.contains('+') && is_own_topic(settings, rights, topic);
    match filter.strip_suffix(['+', '#']) {
        Some(start) => ["_", "_/_"].iter().any(|rest| is_own(&[start, rest].concat())),
        None => is_own(filter),
    }
}

/// Whether the topic belongs to a device that these rights may write.
pub fn is_own_topic(settings: &Settings, rights: &Rights, topic: &str) -> bool {
    topic_device(settings, topic).is_some_and(|device| rights.may_write(&device))
}
