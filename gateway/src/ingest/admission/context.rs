//! How a message came, and what it is held to.

use std::time::Duration;

use crate::base::time;
use saltline_sdk::BootId;

use crate::decode::births::Known;
use crate::ingest::Delivery;
use crate::ingest::memory::Link;
use crate::ingest::quota::Quotas;
use crate::store::access::{Kind, Rights};
use crate::store::retention::Retention;

/// What admission asks of the retention.
pub trait Expiry: Sync {
    /// The device's points before the first time have expired, and before the second beyond doubt.
    fn bounds(&self, device: &str) -> (i64, i64);
}

/// Tags cannot be looked up here, and the same message may bring them. So they count as the best.
impl Expiry for Retention {
    fn bounds(&self, device: &str) -> (i64, i64) {
        let keep = self.policy().longest_of(device);
        (keep.oldest(time::now()), keep.oldest(self.erased_at()))
    }
}

/// The same for every device.
#[cfg(test)]
impl Expiry for (i64, i64) {
    fn bounds(&self, _: &str) -> (i64, i64) {
        *self
    }
}

#[derive(Clone, Copy)]
pub struct MessageContext<'a> {
    pub arrival: i64,
    pub delivery: Delivery,
    /// Tells its MQTT connection from any other. It is 0 for a request.
    pub connection: u64,
    /// The id of its sender's token.
    pub token: &'a str,
    pub rights: &'a Rights,
    /// Whether the token was given its topic, and so may write any device on it.
    pub is_granted: bool,
    /// Whether other gateways get some of its sender's messages.
    pub is_divided: bool,
    pub link: Link,
    /// Whether a replay has all messages in their order, and so can tell which readings came on two topics.
    pub is_in_order: bool,
    /// In a replay, what a Sparkplug message was read with on arrival.
    pub known: Option<&'a Known>,
    /// In a replay, when an admin says that a boot began.
    pub boot_start: Option<(BootId, i64)>,
    /// Whether the sender vouches for times before 2000.
    pub backfill: bool,
    pub max_future: Duration,
    /// Earlier points may be past their device's retention.
    pub kept_by_all: i64,
    pub retention: Option<&'a dyn Expiry>,
    /// Without them, any device and metric is admitted.
    pub quotas: Option<&'a Quotas>,
}

impl<'a> MessageContext<'a> {
    /// With every right, and no retention.
    pub fn new(arrival: i64, max_future: Duration) -> Self {
        Self {
            arrival,
            delivery: Delivery::Direct,
            connection: 0,
            token: "",
            rights: Rights::ALL,
            is_granted: false,
            is_divided: false,
            link: Link::Direct,
            is_in_order: false,
            known: None,
            boot_start: None,
            backfill: false,
            max_future,
            kept_by_all: 0,
            retention: None,
            quotas: None,
        }
    }

    #[inline]
    pub fn may_write(&self, device: &str) -> bool {
        self.is_granted || self.rights.may_write(device)
    }

    /// The device that the sender's token names, if it names one.
    #[inline]
    pub fn device(&self) -> Option<&'a str> {
        (self.rights.kind == Kind::Device).then_some(&self.rights.scope)
    }
}
