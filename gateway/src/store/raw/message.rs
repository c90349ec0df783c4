//! A kept message, with what the rules made of it.

use std::sync::Arc;

use itertools::Itertools;
use saltline_engine::encoding::{Malformed, Put, Reader};
use saltline_engine::{Cell, Row};

use crate::store::access::Rights;
use crate::store::rejects::{Origin, Reject};

const BACKFILL: u8 = 4;
const PARTIAL: u8 = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// When it arrived, which is also its id.
    pub at: i64,
    /// `Unread` if it cannot be read again.
    pub origin: Origin,
    pub topic: String,
    /// Its sender's. `None` is everything.
    pub rights: Option<Rights>,
    pub backfill: bool,
    /// Whether some of it was rejected, and so may be about any device.
    pub is_partial: bool,
    pub payload: Vec<u8>,
    pub made: Vec<Made>,
    /// Devices that it is about, and made no point of.
    pub others: Vec<Arc<str>>,
    /// Each id that a rename has replaced since, with the new one, oldest first.
    pub renamed: Vec<(Arc<str>, Arc<str>)>,
}

/// A point that came of a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Made {
    pub device: Arc<str>,
    pub time: i64,
    /// Whether it took its time from the arrival.
    pub is_untimed: bool,
    pub values: Vec<(Arc<str>, Cell)>,
}

impl Made {
    pub fn new(device: &str, row: Row<'_>, is_untimed: bool) -> Self {
        let values = row.metrics().map(|(name, cell)| (name.clone(), cell.owned())).collect();
        Self { device: device.into(), time: row.time, is_untimed, values }
    }
}

impl Message {
    /// Sorted and distinct.
    pub fn devices(&self) -> Vec<&Arc<str>> {
        self.made
            .iter()
            .map(|made| &made.device)
            .chain(&self.others)
            .sorted_unstable()
            .dedup()
            .collect()
    }

    pub fn is_about(&self, device: &str) -> bool {
        self.made.iter().map(|made| &made.device).chain(&self.others).any(|id| **id == *device)
    }

    pub fn is_visible_to(&self, rights: &Rights) -> bool {
        rights.reads_all()
            || !self.is_partial && self.devices().iter().all(|id| rights.may_read(id))
    }

    /// What a device that the rules name is called today.
    pub fn current_id<'a>(&'a self, device: &'a str) -> &'a str {
        self.renamed.iter().fold(device, |id, (old, new)| if **old == *id { new } else { id })
    }

    pub fn rename(&mut self, old: &str, new: &Arc<str>) {
        let ids = self.made.iter_mut().map(|made| &mut made.device).chain(&mut self.others);
        ids.filter(|id| ***id == *old).for_each(|id| *id = new.clone());
        self.renamed.push((old.into(), new.clone()));
    }

    /// In the form in which messages are read again.
    pub fn to_reject(&self) -> Reject {
        let (origin, topic, rights) =
            (self.origin.clone(), self.topic.clone(), self.rights.clone());
        let (at, backfill, payload) = (self.at, self.backfill, self.payload.clone());
        Reject { at, origin, topic, rights, backfill, payload, ..Reject::default() }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let kind = match self.origin {
            Origin::Unread => 0,
            Origin::Mqtt => 1,
            Origin::Json(_) | Origin::Lines(_) => 2,
        };
        let mut out = Vec::with_capacity(2 * self.payload.len() + 128);
        out.push(
            kind | (BACKFILL * u8::from(self.backfill)) | (PARTIAL * u8::from(self.is_partial)),
        );
        out.put_sized(
            &self.rights.as_ref().and_then(|it| serde_json::to_vec(it).ok()).unwrap_or_default(),
        );
        out.put_sized(self.topic.as_bytes());
        out.put_sized(&self.payload);
        out.put_varint(self.others.len() as u64);
        self.others.iter().for_each(|id| out.put_sized(id.as_bytes()));
        out.put_varint(self.renamed.len() as u64);
        self.renamed
            .iter()
            .flat_map(|(old, new)| [old, new])
            .for_each(|id| out.put_sized(id.as_bytes()));
        for Made { device, time, is_untimed, values } in &self.made {
            out.put_sized(device.as_bytes());
            out.put_varint(2 * values.len() as u64 + u64::from(*is_untimed));
            // Names apart from what varies, so that they compress as one run.
            values.iter().for_each(|(name, _)| out.put_sized(name.as_bytes()));
            out.put_signed(time.wrapping_sub(self.at));
            values.iter().for_each(|(_, cell)| out.put_cell(cell.borrowed()));
        }
        out
    }

    pub(super) fn decode(at: i64, bytes: &[u8]) -> Result<Self, Malformed> {
        let reader = &mut Reader(bytes);
        let text = |reader: &mut Reader<'_>| reader.text().map(Arc::<str>::from);
        let (flags, rights) = (reader.byte()?, reader.sized()?);
        let rights = (!rights.is_empty())
            .then(|| serde_json::from_slice(rights))
            .transpose()
            .map_err(|_| Malformed)?;
        let (topic, payload) = (reader.text()?.to_owned(), reader.sized()?.to_vec());
        let origin = match flags & 3 {
            1 => Origin::Mqtt,
            2 => Origin::Json(String::new()).completed(&topic),
            _ => Origin::Unread,
        };
        let others = (0..reader.count()?).map(|_| text(reader)).try_collect()?;
        let renamed =
            (0..reader.count()?).map(|_| Ok((text(reader)?, text(reader)?))).try_collect()?;
        let mut made = Vec::new();
        while !reader.is_empty() {
            let (device, count) = (text(reader)?, reader.count()?);
            let names: Vec<_> = (0..count / 2).map(|_| text(reader)).try_collect()?;
            let time = at.wrapping_add(reader.signed()?);
            let values =
                names.into_iter().map(|name| Ok((name, reader.cell()?.owned()))).try_collect()?;
            made.push(Made { device, time, is_untimed: count % 2 == 1, values });
        }
        let (backfill, is_partial) = (flags & BACKFILL != 0, flags & PARTIAL != 0);
        Ok(Self { at, origin, topic, rights, backfill, is_partial, payload, made, others, renamed })
    }
}
