//! A session's queue. An entry holds all that one write has for the session.
//!
//! A message that goes to many, or is large and goes to several, is stored once, in a body to which their entries point.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use saltline_engine::encoding::{Malformed, Put, Reader};
use saltline_engine::{Catalog, CatalogChange, CatalogEntry, Error};
use xxhash_rust::xxh3::xxh3_64;

use super::value::{self, Value};
use super::{Delivery, Message, QoS, Stamp};
use crate::store::keys::{self, QueuePart};

/// Up to this, copies of a message cost less than a body.
const COPIED_BYTES_MAX: usize = 2 << 10;

#[derive(Debug, Default)]
pub struct Entry {
    /// Its key in the queue, if it is stored.
    pub stamp: Option<Stamp>,
    /// What it counts as.
    pub bytes: usize,
    pub deliveries: Vec<Delivery>,
}

/// An entry to store. Its deliveries at QoS 0 are left out.
pub struct Addition<'a> {
    pub session: Stamp,
    pub deliveries: &'a [Delivery],
    /// That of each delivery's message among those of the write.
    pub places: &'a [u32],
    pub bytes: usize,
}

impl Addition<'_> {
    fn reliable(&self) -> impl Iterator<Item = (&Delivery, usize)> {
        let places = self.places.iter().map(|&place| place as usize);
        self.deliveries.iter().zip(places).filter(|(delivery, _)| delivery.qos != QoS::AtMostOnce)
    }
}

/// Returns the size of the bodies, which only a sweep removes.
pub fn add(
    stamp: Stamp,
    messages: &[Arc<Message>],
    additions: &[Addition<'_>],
    changes: &mut Vec<CatalogChange>,
) -> usize {
    // Messages share a body if the same sessions get them, so that nobody reads what is not for it.
    let mut receivers = vec![(0, 0_u64); messages.len()];
    for addition in additions {
        let digest = xxh3_64(&addition.session.0.to_le_bytes());
        for (_, place) in addition.reliable() {
            let (count, sum) = &mut receivers[place];
            (*count, *sum) = (*count + 1, sum.wrapping_add(digest));
        }
    }
    let mut bodies = HashMap::<u64, (u32, Vec<&Message>)>::default();
    let place_in_body = |(message, (count, digest)): (_, (usize, u64))| {
        (count > 1 && Message::bytes(message) * count > COPIED_BYTES_MAX).then(|| {
            let next = bodies.len() as u32 + 1;
            let (number, body) = bodies.entry(digest).or_insert((next, Vec::new()));
            body.push(message);
            (*number, body.len() - 1)
        })
    };
    let shared = messages.iter().map(|it| &**it).zip(receivers).map(place_in_body).collect_vec();
    let body_bytes = bodies.values().flat_map(|(_, body)| body).map(|it| it.bytes()).sum();
    for (number, body) in bodies.into_values() {
        changes.push(value::put(keys::body(stamp.0, number), &[], body.into_iter().map(Some)));
    }
    let (mut head, mut own) = (Vec::new(), Vec::new());
    for addition in additions {
        let expires = addition.reliable().map(|(delivery, _)| delivery.message.expires()).max();
        head.clear();
        head.put_varint(addition.bytes as u64);
        head.put_varint(expires.filter(|&time| time < i64::MAX).unwrap_or_default() as u64);
        head.push(addition.reliable().any(|(_, place)| shared[place].is_some()).into());
        for (delivery, place) in addition.reliable() {
            let (body, place) = shared[place].unwrap_or((0, own.len()));
            own.extend((body == 0).then_some(&*delivery.message));
            head.put_varint(body.into());
            head.put_varint(place as u64);
            delivery.encode(&mut head);
        }
        let key = keys::queued(addition.session.0, QueuePart::Entry, stamp.0);
        changes.push(value::put(key, &head, own.drain(..).map(Some)));
    }
    body_bytes
}

/// What is known of a stored entry without reading its messages.
pub struct Summary<'a> {
    pub stamp: Stamp,
    pub bytes: usize,
    /// When the last of its messages does.
    pub expires: i64,
    pub has_bodies: bool,
    deliveries: Reader<'a>,
}

impl<'a> Summary<'a> {
    pub fn of(entry: &'a CatalogEntry) -> Result<Self, Error> {
        let (_, _, stamp) = keys::parts_of_queued(&entry.key).ok_or(Malformed)?;
        let mut head = Reader(Value::only_head(&entry.value)?);
        Ok(Self {
            stamp: Stamp(stamp),
            bytes: head.count()?,
            expires: Some(head.varint()? as i64).filter(|&time| time != 0).unwrap_or(i64::MAX),
            has_bodies: head.byte()? != 0,
            deliveries: head,
        })
    }

    pub fn count(&self) -> Result<usize, Malformed> {
        Ok(self.bodies()?.len())
    }

    /// Whether any of its deliveries has a group to go back to.
    pub fn has_groups(&self) -> Result<bool, Malformed> {
        let mut head = self.deliveries;
        while !head.is_empty() {
            head.varint()?;
            head.varint()?;
            if head.0.first().is_some_and(|flags| flags & Delivery::HAS_GROUP != 0) {
                return Ok(true);
            }
            Delivery::decode(&mut head, None)?;
        }
        Ok(false)
    }

    /// For each delivery, the number of its message's body, or 0 if the entry has the message itself.
    fn bodies(&self) -> Result<Vec<u32>, Malformed> {
        let (mut head, mut numbers) = (self.deliveries, Vec::new());
        while !head.is_empty() {
            numbers.push(head.varint()? as u32);
            head.varint()?;
            Delivery::decode(&mut head, None)?;
        }
        Ok(numbers)
    }
}

/// Up to `limit` of the oldest entries within `stamps`, which count as about `bytes`. With how many messages damage
/// has cost them.
///
/// The result is empty only if no entry is left.
pub async fn page(
    catalog: &dyn Catalog,
    session: Stamp,
    stamps: RangeInclusive<Stamp>,
    (limit, bytes): (usize, usize),
) -> Result<(Vec<Entry>, u64), Error> {
    let key = |stamp: Stamp| keys::queued(session.0, QueuePart::Entry, stamp.0);
    let range = key(*stamps.start())..key(stamps.end().next());
    let stored = catalog.catalog_page(range, limit, bytes).await?;
    let (mut summaries, mut wanted, mut total) = (Vec::new(), Vec::new(), 0);
    for entry in &stored {
        let summary = Summary::of(entry)?;
        total += summary.bytes;
        if summary.has_bodies {
            let numbers = summary.bodies()?.into_iter().filter(|&number| number != 0).unique();
            wanted.extend(numbers.map(|number| (summary.stamp, number)));
        }
        summaries.push(summary);
        if total >= bytes {
            break;
        }
    }
    let ranges = wanted.iter().map(|(stamp, number)| keys::only(keys::body(stamp.0, *number)));
    let found = match ranges.collect_vec() {
        ranges if ranges.is_empty() => Vec::new(),
        ranges => catalog.catalog_scan_each(ranges).await?,
    };
    let mut bodies = HashMap::default();
    for (name, body) in wanted.iter().zip(&found) {
        if let Some(body) = body.first() {
            bodies.insert(*name, Value::decode(&body.value)?);
        }
    }
    let (mut entries, mut lost) = (Vec::new(), 0);
    for (Summary { stamp, bytes, deliveries: mut head, .. }, entry) in
        summaries.into_iter().zip(&stored)
    {
        let (own, mut deliveries) = (Value::decode(&entry.value)?, Vec::new());
        while !head.is_empty() {
            let (body, place) = (head.varint()? as u32, head.count()?);
            let value = if body == 0 { Some(&own) } else { bodies.get(&(stamp, body)) };
            lost += u64::from(value.is_none());
            let message = value.map(|value| value.message(place)).transpose()?.flatten();
            deliveries.extend(Delivery::decode(&mut head, message)?);
        }
        entries.push(Entry { stamp: Some(stamp), bytes, deliveries });
    }
    Ok((entries, lost))
}
