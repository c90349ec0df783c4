//! The unfinished exchanges of a session, in both directions.
//!
//! A delivery that must be taken up where it stopped leaves its entry, and is saved on its own with its packet id.

use itertools::Itertools;
use saltline_engine::encoding::{Malformed, Reader};
use saltline_engine::{Catalog, CatalogChange, Error};

use super::value::{self, Value};
use super::{Delivery, Message, QoS, Stamp};
use crate::store::keys::{self, QueuePart};

#[derive(Clone, Debug)]
pub struct Outgoing {
    /// Its place in the order of sending.
    pub number: u64,
    /// The entry that it came from.
    pub entry: Option<Stamp>,
    /// 0 until it is sent.
    pub packet_id: u16,
    /// `None` once only its PUBREL is left to send, or nothing if it has no packet id.
    pub delivery: Option<Delivery>,
}

impl Outgoing {
    pub fn bytes(&self) -> usize {
        self.delivery.as_ref().map_or(0, |delivery| delivery.message.bytes())
    }
}

/// What a connection has done since it last saved.
#[derive(Debug, Default)]
pub struct Progress {
    /// The client's QoS 2 packet ids, and whether each is now taken or released. In order.
    pub received: Vec<(u16, bool)>,
    pub saved: Vec<Outgoing>,
    /// The numbers of saved deliveries that are finished.
    pub finished: Vec<u64>,
    /// Those whose deliveries are all finished or saved.
    pub entries: Vec<Stamp>,
    /// How much the queue grows.
    pub bytes: i64,
}

impl Progress {
    pub fn is_empty(&self) -> bool {
        self.received.is_empty()
            && self.saved.is_empty()
            && self.finished.is_empty()
            && self.entries.is_empty()
    }

    /// Adds to `then` what would lose a message if it were stored and the rest of its write were not.
    pub fn add_to(
        self,
        session: Stamp,
        first: &mut Vec<CatalogChange>,
        then: &mut Vec<CatalogChange>,
    ) {
        let key = |part, number: u128| keys::queued(session.0, part, number);
        then.extend(self.received.into_iter().map(|(id, is_taken)| {
            let key = key(QueuePart::Received, id.into());
            if is_taken { value::put(key, &[], []) } else { CatalogChange::remove(key) }
        }));
        let finished = self.finished.iter().map(|&number| key(QueuePart::Outgoing, number.into()));
        first.extend(finished.map(CatalogChange::remove));
        for Outgoing { number, entry, packet_id, delivery } in &self.saved {
            let mut head = packet_id.to_le_bytes().to_vec();
            head.extend(entry.unwrap_or_default().0.to_be_bytes());
            delivery.iter().for_each(|delivery| delivery.encode(&mut head));
            let message = delivery.as_ref().map(|delivery| Some(&*delivery.message));
            first.push(value::put(key(QueuePart::Outgoing, (*number).into()), &head, message));
        }
        let entries = self.entries.iter().map(|stamp| key(QueuePart::Entry, stamp.0));
        if self.saved.is_empty() { first } else { then }.extend(entries.map(CatalogChange::remove));
    }
}

#[derive(Debug, Default)]
pub struct Unfinished {
    pub received: Vec<u16>,
    pub outgoing: Vec<Outgoing>,
}

/// That of a stored [`Outgoing`], if it still has one and can be read.
pub fn saved_delivery(stored: &[u8]) -> Option<Delivery> {
    let value = Value::decode(stored).ok()?;
    let mut head = Reader(value.head.get(size_of::<u16>() + size_of::<Stamp>()..)?);
    Delivery::decode(&mut head, value.message(0).ok()?).ok()?
}

/// Leaves out the messages that are not wanted, and still ends their QoS 2 exchanges.
pub async fn load(
    catalog: &dyn Catalog,
    session: Stamp,
    is_wanted: impl Fn(&Message) -> bool,
) -> Result<Unfinished, Error> {
    let start = |part| keys::queued(session.0, part, 0);
    let range = start(QueuePart::Received)..start(QueuePart::Entry);
    let mut unfinished = Unfinished::default();
    for entry in catalog.catalog_scan_each(vec![range]).await?.into_iter().flatten() {
        let (_, part, number) = keys::parts_of_queued(&entry.key).ok_or(Malformed)?;
        let value = Value::decode(&entry.value)?;
        if part == QueuePart::Received as u8 {
            unfinished.received.push(number as u16);
            continue;
        }
        let mut head = Reader(value.head);
        let (mut packet_id, mut delivery) = (u16::from_le_bytes(head.array()?), None);
        let entry = Some(Stamp::read(head.bytes(16)?)?).filter(|&stamp| stamp != Stamp::default());
        if let Some(&flags) = head.0.first() {
            delivery = Delivery::decode(&mut head, value.message(0)?.filter(|it| is_wanted(it)))?;
            if delivery.is_none() && QoS::from_bits(flags) != Some(QoS::ExactlyOnce) {
                packet_id = 0;
            }
        }
        unfinished.outgoing.push(Outgoing { number: number as u64, entry, packet_id, delivery });
    }
    // Saving was cut short while their entry is still there. None at QoS 2 has been sent then, and the entry has them all.
    let stamps = unfinished.outgoing.iter().filter_map(|it| it.entry).dedup().collect_vec();
    let key = |stamp: &Stamp| keys::only(keys::queued(session.0, QueuePart::Entry, stamp.0));
    let found = catalog.catalog_scan_each(stamps.iter().map(key).collect()).await?;
    for (&stamp, _) in stamps.iter().zip(found).filter(|(_, entries)| !entries.is_empty()) {
        for outgoing in unfinished.outgoing.iter_mut().filter(|it| it.entry == Some(stamp)) {
            (outgoing.packet_id, outgoing.delivery) = (0, None);
        }
    }
    Ok(unfinished)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use saltline_engine::embedded::{Embedded, Options};

    use super::*;
    use crate::store::access::Visibility;

    #[tokio::test]
    async fn a_delivery_is_not_both_saved_and_in_its_entry_after_half_a_save() {
        let folder = tempfile::tempdir().unwrap();
        let catalog = Embedded::open(folder.path(), Options::default()).await.unwrap();
        let (session, stamp, qos) = (Stamp(1), Stamp(2), QoS::ExactlyOnce);
        let message = Arc::new(Message::new("t".into(), Vec::new(), qos, Visibility::Everyone));
        let delivery = Some(Delivery {
            message,
            qos,
            retain: false,
            subscription_ids: Vec::new(),
            group: None,
        });
        let saved = vec![Outgoing { number: 0, entry: Some(stamp), packet_id: 7, delivery }];
        let mut first =
            vec![value::put(keys::queued(session.0, QueuePart::Entry, stamp.0), &[], [])];
        let mut then = Vec::new();
        Progress { saved, entries: vec![stamp], ..Progress::default() }
            .add_to(session, &mut first, &mut then);
        for (changes, expected) in [(first, (0, false)), (then, (7, true))] {
            catalog.catalog_write(changes).await.unwrap();
            let outgoing = load(&catalog, session, |_| true).await.unwrap().outgoing.remove(0);
            assert_eq!((outgoing.packet_id, outgoing.delivery.is_some()), expected);
        }
    }
}
