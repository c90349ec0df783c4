//! Messages for persistent sessions. Each is a point with no time, so one that is taken twice is stored twice.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use super::clients::Subscriber;
use crate::base::mqtt::{Publish, QOS_1, QOS_2, TOPIC};
use crate::chaos::ledger::{Serial, metrics};
use crate::chaos::plain::Route;

/// What has been published. Even serials go at QoS 2, and odd ones at QoS 1.
pub struct Published {
    name: String,
    last: Serial,
    /// With whether each had to be sent again.
    pub acknowledged: BTreeMap<Serial, bool>,
}

impl Published {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), last: 0, acknowledged: BTreeMap::new() }
    }

    pub fn next(&mut self, is_exactly_once: bool) -> Serial {
        self.last += if is_once(self.last + 1) == is_exactly_once { 1 } else { 2 };
        self.last
    }

    pub fn device(&self, is_exactly_once: bool) -> String {
        format!("{}-qos{}", self.name, 1 + u8::from(is_exactly_once))
    }

    pub fn topics(&self) -> [String; 2] {
        [false, true].map(|is_exactly_once| TOPIC.replace("{}", &self.device(is_exactly_once)))
    }

    /// Its flags, topic and payload.
    pub fn message(&self, serial: Serial) -> (u8, String, String) {
        let device = self.device(is_once(serial));
        let payload = json!({"metrics": metrics(&device, serial)}).to_string();
        (if is_once(serial) { QOS_2 } else { QOS_1 }, TOPIC.replace("{}", &device), payload)
    }

    /// Fails unless the message is exactly one that was sent.
    fn serial(&self, got: &Publish<'_>) -> Result<Serial> {
        let json: Value = serde_json::from_slice(got.payload).unwrap_or_default();
        let serial = json["metrics"]["serial"].as_u64().unwrap_or_default();
        let (qos, topic, payload) = self.message(serial);
        let is_same = (got.flags & (QOS_1 | QOS_2), got.topic, got.payload)
            == (qos, topic.as_bytes(), payload.as_bytes());
        ensure!(is_same && (1..=self.last).contains(&serial), "nobody sent {got:?}");
        Ok(serial)
    }
}

pub fn is_once(serial: Serial) -> bool {
    serial.is_multiple_of(2)
}

/// A subscriber, and what it has got.
pub struct Inbox {
    pub subscriber: Subscriber,
    received: BTreeSet<Serial>,
    /// The same, as they first came.
    order: Vec<Serial>,
}

impl Inbox {
    pub fn new(id: String) -> Self {
        Self { subscriber: Subscriber::new(id), received: BTreeSet::new(), order: Vec::new() }
    }

    /// Takes up to `limit` messages, and no more once it has the last acknowledged one of each QoS.
    pub fn read(&mut self, route: Route, published: &Published, limit: usize) -> Result<()> {
        let newest = || published.acknowledged.keys().rev();
        let last = [false, true].map(|once| newest().find(|serial| is_once(**serial) == once));
        let id = self.subscriber.id().to_owned();
        for _ in 0..limit {
            if last.iter().flatten().all(|serial| self.received.contains(serial)) {
                break;
            }
            self.subscriber.receive(route, |message| {
                let serial = published.serial(message)?;
                let is_new = self.received.insert(serial);
                ensure!(is_new || !is_once(serial), "{id} got message {serial} twice at QoS 2");
                self.order.extend(is_new.then_some(serial));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// For when it has read to the end.
    pub fn check(&self, published: &Published) -> Result<()> {
        let (id, acknowledged) = (self.subscriber.id(), &published.acknowledged);
        let lost = acknowledged.keys().filter(|one| !self.received.contains(one)).collect_vec();
        ensure!(lost.is_empty(), "the acknowledged messages {lost:?} for {id} are lost");
        // One that was sent again may come after its successors.
        let sent_once = self.order.iter().filter(|serial| acknowledged.get(serial) == Some(&false));
        let (twos, ones): (Vec<Serial>, Vec<_>) = sent_once.partition(|serial| is_once(**serial));
        let swapped = twos.windows(2).chain(ones.windows(2)).find(|pair| pair[0] > pair[1]);
        ensure!(swapped.is_none(), "{id} got the messages {swapped:?} out of order");
        Ok(())
    }
}
