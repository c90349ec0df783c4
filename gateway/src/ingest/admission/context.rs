//! How a message came, and what it is held to.

use std::time::Duration;

use crate::decode::births::Known;
use crate::ingest::Delivery;
use crate::ingest::memory::Link;
use crate::ingest::quota::Quotas;
use crate::store::access::{Kind, Rights};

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
    /// In a replay, what a Sparkplug message was read with on arrival.
    pub known: Option<&'a Known>,
    /// Whether the sender vouches for times before 2000.
    pub backfill: bool,
    pub max_future: Duration,
    /// Earlier points are past the retention.
    pub oldest_kept: i64,
    /// Earlier points are past it beyond doubt.
    pub erased_before: i64,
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
            known: None,
            backfill: false,
            max_future,
            oldest_kept: 0,
            erased_before: 0,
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
