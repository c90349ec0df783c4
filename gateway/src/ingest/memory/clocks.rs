//! Every device's clock. The offsets that they have shown are kept in the catalog, since a queue
//! drains just when the gateway has restarted.

use std::sync::Arc;

use foldhash::HashMap;
use saltline_engine::encoding::Put;
use saltline_engine::{CatalogChange, CatalogEntry, Engine, Error, Row};

use super::cache::{Cache, digest};
use super::device_clock::{Arrival, BURST, Delivery, DeviceClock, LocalTimeError, Offset};
use super::repeated_hour::{AmbiguousTime, RepeatedHours};
use crate::base::time;
use crate::decode::time::{InZone, LocalTime};
use crate::decode::{Cause, Code};
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a device's UTC offset" };

const CACHE_BYTES: usize = 64 << 20;

/// So many late messages in a row are a queue, whose next message is live only by chance.
const QUEUE_LENGTH_MIN: u32 = 10;
const LATE_NANOS: u64 = 90_000_000_000;

pub struct Clocks {
    devices: Cache<Known>,
    /// For each connection, how many late messages it has just delivered, and when the last.
    late: Cache<(u32, i64)>,
    /// Where each point of a repeated hour went, so that it goes there again.
    repeated: Cache<i64>,
}

#[derive(Clone, Copy, Default)]
struct Known {
    clock: DeviceClock,
    /// Whether `clock.offset` is no older than the catalog's.
    is_loaded: bool,
}

impl Default for Clocks {
    fn default() -> Self {
        Self {
            devices: Cache::new(CACHE_BYTES, |_| 0),
            late: Cache::new(CACHE_BYTES / 64, |_| 0),
            repeated: Cache::new(CACHE_BYTES / 8, |_| 0),
        }
    }
}

impl Clocks {
    pub fn forget(&self, device: &str) {
        self.devices.set(digest(device), None);
    }
}

/// The clocks as one message leaves them. They take effect only once it has been read for good.
#[derive(Default)]
pub struct StagedClocks {
    clocks: HashMap<u64, Known>,
    offsets: Vec<CatalogChange>,
    repeated: Vec<(u64, i64)>,
    /// The connection and the arrival of a message that was not live.
    late: Option<(u64, i64)>,
    /// Devices whose offsets must be loaded before the message can be read.
    missing: Vec<String>,
    loaded: HashMap<u64, Option<Offset>>,
    /// The times that it could not place since they occur twice.
    pub unplaced: Vec<AmbiguousTime>,
    pub hours: Option<Arc<RepeatedHours>>,
}

impl StagedClocks {
    pub fn place(
        &mut self,
        clocks: &Clocks,
        device: &str,
        local: LocalTime,
        row: Row<'_>,
        Arrival { at: arrival, mut delivery, connection }: Arrival,
    ) -> Result<i64, Cause> {
        let id = digest(device);
        let known = self.clocks.entry(id).or_insert_with(|| {
            let known = clocks.devices.get(id).unwrap_or_default();
            match delivery {
                Delivery::Replayed => Known { clock: known.clock.for_replay(), ..known },
                _ => known,
            }
        });
        if local.follows_device && !std::mem::replace(&mut known.is_loaded, true) {
            match self.loaded.get(&id) {
                Some(&offset) => known.clock.offset = offset,
                None => self.missing.push(device.into()),
            }
        }
        let (before, ambiguous_time) =
            (known.clock.offset, AmbiguousTime::new(id, local.wall, arrival));
        let is_draining =
            |(count, last): (u32, i64)| count >= QUEUE_LENGTH_MIN && arrival - last < BURST;
        // Only a first offset rests on a single message.
        if local.follows_device
            && (before, delivery) == (None, Delivery::Direct)
            && known.clock.is_new()
            && clocks.late.get(connection).is_some_and(is_draining)
        {
            delivery = Delivery::Queued;
        }
        let (mut is_second_occurrence, mut point, mut is_in_order) = (None, None, true);
        if let InZone::Twice { later, .. } = local.in_zone {
            let key = digest((id, local.wall, row.to_dense().ok()));
            let is_new = known.clock.is_live_at(later, arrival, delivery);
            if let Some(time) = clocks.repeated.get(key).filter(|_| !is_new) {
                known.clock.reach(time);
                return Ok(time);
            }
            is_second_occurrence =
                self.hours.as_ref().and_then(|hours| hours.is_second(ambiguous_time));
            (point, is_in_order) = (Some(key), !known.clock.is_past(later));
        }
        let placed = known.clock.place(local, arrival, delivery, is_second_occurrence);
        self.repeated.extend(point.zip(placed.ok()));
        if connection != 0
            && local.follows_device
            && !placed.is_ok_and(|time| time.abs_diff(arrival) <= LATE_NANOS)
        {
            self.late = Some((connection, arrival));
        }
        if let Some(offset) = known.clock.offset.filter(|&offset| Some(offset) != before) {
            let mut value = Vec::new();
            [offset.nanos, offset.since].into_iter().for_each(|number| value.put_signed(number));
            self.offsets.push(FORMAT.put(keys::clock(device), &value));
        }
        placed.map_err(|error| {
            self.unplaced
                .extend((error == LocalTimeError::Twice && is_in_order).then_some(ambiguous_time));
            let code = if error == LocalTimeError::Twice {
                Code::AmbiguousTime
            } else {
                Code::InvalidTime
            };
            let wall = time::rfc3339(local.wall);
            Cause::new(code, format!("the time {} {error}", wall.trim_end_matches('Z')))
        })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.clocks.is_empty()
    }

    #[inline]
    pub fn lacks_any(&self) -> bool {
        !self.missing.is_empty()
    }

    /// Takes back what the message did to the clocks.
    pub fn discard(&mut self) {
        self.clocks.clear();
        self.repeated.clear();
        self.late = None;
        self.offsets.clear();
    }

    /// Lets it take effect. New offsets go to `catalog` if their device's points were admitted.
    pub fn commit(&mut self, clocks: &Clocks, catalog: Option<&mut Vec<CatalogChange>>) {
        self.clocks.drain().for_each(|(id, known)| clocks.devices.set(id, Some(known)));
        self.repeated.drain(..).for_each(|(point, time)| clocks.repeated.set(point, Some(time)));
        if let Some((connection, arrival)) = self.late.take() {
            clocks.late.update(connection, |late| {
                let count =
                    late.filter(|(_, last)| arrival - last < BURST).map_or(0, |(count, _)| count);
                *late = Some((count.saturating_add(1), arrival));
            });
        }
        catalog.into_iter().for_each(|catalog| catalog.append(&mut self.offsets));
        self.offsets.clear();
    }

    pub async fn load(&mut self, engine: Option<&dyn Engine>) -> Result<(), Error> {
        let devices = std::mem::take(&mut self.missing);
        let ranges = devices.iter().map(|id| keys::only(keys::clock(id))).collect();
        let entries = match engine.filter(|_| !devices.is_empty()) {
            Some(engine) => engine.catalog_scan_each(ranges).await?,
            None => vec![Vec::new(); devices.len()],
        };
        for (device, entries) in devices.iter().zip(entries) {
            self.loaded.insert(digest(device.as_str()), entries.first().map(decode).transpose()?);
        }
        Ok(())
    }
}

fn decode(entry: &CatalogEntry) -> Result<Offset, Error> {
    let mut reader = FORMAT.open(&entry.value)?;
    Ok(Offset { nanos: reader.signed()?, since: reader.signed()? })
}
