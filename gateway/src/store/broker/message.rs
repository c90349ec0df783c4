//! A message for subscribers, and how one of them is to get it.

use std::num::NonZeroU64;
use std::sync::Arc;

use saltline_engine::encoding::{Malformed, Put, Reader};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::base::time::{self, SECOND};
use crate::store::access::Visibility;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[allow(clippy::enum_variant_names, reason = "the names in the specification")]
pub enum QoS {
    #[default]
    AtMostOnce,
    AtLeastOnce,
    ExactlyOnce,
}

impl QoS {
    /// From the lowest two bits.
    pub fn from_bits(bits: u8) -> Option<Self> {
        [Self::AtMostOnce, Self::AtLeastOnce, Self::ExactlyOnce].get(usize::from(bits & 3)).copied()
    }
}

#[derive(Debug)]
pub struct Message {
    pub topic: String,
    pub payload: Vec<u8>,
    /// The MQTT 5 properties that subscribers get unchanged, as they were on the wire.
    pub properties: Vec<u8>,
    pub qos: QoS,
    pub retain: bool,
    pub arrival: i64,
    /// In seconds from its arrival.
    pub expiry: Option<u32>,
    pub visibility: Visibility,
    /// For one that is kept elsewhere: set once a subscriber has it.
    pub delivered: Option<watch::Sender<bool>>,
}

impl Message {
    /// One that arrives now, with no properties.
    pub fn new(topic: String, payload: Vec<u8>, qos: QoS, visibility: Visibility) -> Self {
        let (properties, arrival) = (Vec::new(), time::now());
        Self {
            topic,
            payload,
            properties,
            qos,
            retain: false,
            arrival,
            expiry: None,
            visibility,
            delivered: None,
        }
    }

    /// What it counts as in a queue. That is about what it takes in memory, and more than on disk.
    pub fn bytes(&self) -> usize {
        128 + self.topic.len()
            + self.payload.len()
            + self.properties.len()
            + self.visibility.list_bytes()
    }

    /// An expiry of 0 still reaches those who are listening.
    pub fn expires(&self) -> i64 {
        let after = |seconds: u32| self.arrival.saturating_add(i64::from(seconds.max(1)) * SECOND);
        self.expiry.map_or(i64::MAX, after)
    }

    /// Its expiry, less the whole seconds that it has waited.
    pub fn expiry_left(&self, now: i64) -> Option<u32> {
        let waited =
            || (now.saturating_sub(self.arrival) / SECOND).clamp(0, u32::MAX.into()) as u32;
        self.expiry.map(|seconds| seconds.saturating_sub(waited()))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.qos as u8 | u8::from(self.retain) << 2);
        out.extend(self.arrival.to_le_bytes());
        out.put_varint(self.expiry.map_or(0, |seconds| u64::from(seconds) + 1));
        out.put_sized(&self.visibility.encode());
        out.put_sized(self.topic.as_bytes());
        out.put_sized(&self.properties);
        out.extend_from_slice(&self.payload);
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        let flags = reader.byte()?;
        Ok(Self {
            qos: QoS::from_bits(flags).ok_or(Malformed)?,
            retain: flags & 4 != 0,
            arrival: i64::from_le_bytes(reader.array()?),
            expiry: reader.varint()?.checked_sub(1).map(|seconds| seconds as u32),
            visibility: Visibility::decode(reader.sized()?).ok_or(Malformed)?,
            topic: reader.text()?.into(),
            properties: reader.sized()?.into(),
            payload: reader.0.into(),
            delivered: None,
        })
    }
}

/// A message on its way to one session.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub message: Arc<Message>,
    pub qos: QoS,
    pub retain: bool,
    pub subscription_ids: Vec<u32>,
    /// The digest of the shared subscription to which it goes back if the session ends.
    pub group: Option<NonZeroU64>,
}

impl Delivery {
    /// In the first byte.
    pub(super) const HAS_GROUP: u8 = 8;

    /// Appends all but the message.
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let has_group = self.group.map_or(0, |_| Self::HAS_GROUP);
        out.push(self.qos as u8 | u8::from(self.retain) << 2 | has_group);
        self.group.iter().for_each(|group| out.extend(group.get().to_le_bytes()));
        out.put_varint(self.subscription_ids.len() as u64);
        self.subscription_ids.iter().for_each(|&id| out.put_varint(id.into()));
    }

    /// `None` without a message.
    pub(super) fn decode(
        reader: &mut Reader<'_>,
        message: Option<Arc<Message>>,
    ) -> Result<Option<Self>, Malformed> {
        let flags = reader.byte()?;
        let (qos, retain) = (QoS::from_bits(flags).ok_or(Malformed)?, flags & 4 != 0);
        let group = (flags & Self::HAS_GROUP != 0).then(|| reader.array()).transpose()?;
        let group = group.map(u64::from_le_bytes).and_then(NonZeroU64::new);
        let ids = (0..reader.count()?).map(|_| reader.varint().map(|id| id as u32));
        let subscription_ids = ids.collect::<Result<_, _>>()?;
        Ok(message.map(|message| Self { message, qos, retain, subscription_ids, group }))
    }
}
