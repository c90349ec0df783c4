//! What a device has written with `write_now`. Each point must be stored once and at its true time, whatever its
//! device's clock said, or else be rejected because its boot ended too soon.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, ensure};
use saltline_sdk::Timestamp;
use saltline_sdk::wire::Batch;

use super::ledger::{Point, Serial};
use super::plain::RETENTION;

const TOLERANCE_NANOS: i64 = 1_000_000_000;

/// The device under which the program on `host` writes them.
pub fn device(host: &str) -> String {
    format!("{host}-now")
}

#[derive(Default)]
pub struct Stamps {
    /// By serial.
    writes: Vec<Write>,
    /// Synced to the spool since the last check.
    due: BTreeSet<Serial>,
    pub placed: u64,
    pub rejected: u64,
}

struct Write {
    /// It was made within these.
    times: Range<i64>,
    boot: u32,
}

impl Stamps {
    /// Notes writes that are about to be made.
    pub fn begin(&mut self, count: u8, boot: u32) -> Vec<Serial> {
        let (first, times) = (self.writes.len() as Serial, Timestamp::now().as_nanos()..i64::MAX);
        self.writes.extend((0..count).map(|_| Write { times: times.clone(), boot }));
        (first..self.writes.len() as Serial).collect()
    }

    pub fn end(&mut self, serials: &[Serial]) {
        let now = Timestamp::now().as_nanos();
        serials.iter().for_each(|&serial| self.writes[serial as usize].times.end = now);
    }

    pub fn acknowledge(&mut self, serials: impl IntoIterator<Item = Serial>) {
        self.due.extend(serials);
    }

    /// `rejects` are the batches with an unknown time, and `boot` is the running one. Returns the serials that are in
    /// neither place.
    pub fn check(
        &mut self,
        device: &str,
        stored: &[Point],
        rejects: &[Batch],
        boot: u32,
    ) -> Result<Vec<Serial>> {
        let (mut found, mut rejected) = (BTreeMap::new(), BTreeSet::new());
        for point in stored {
            let serial = point.serial(device)?;
            let times = self.writes.get(serial as usize).map_or(0..0, |write| write.times.clone());
            let near = times.start - TOLERANCE_NANOS..times.end.saturating_add(TOLERANCE_NANOS);
            ensure!(near.contains(&point.ts), "{device} has {point:?}, written within {times:?}");
            ensure!(
                found.insert(serial, point.ts).is_none(),
                "{device} has {point:?} at two times"
            );
        }
        for batch in rejects {
            batch.for_each_point(|point| {
                let place = batch.shapes()[point.shape].iter().position(|name| name == "serial");
                let serial = place.and_then(|place| point.values[place].to_value().as_u64());
                rejected.extend(serial.filter(|_| point.device == device));
            });
        }
        let expired = Timestamp::now().as_nanos() - RETENTION.as_nanos() as i64 + TOLERANCE_NANOS;
        let mut missing = Vec::new();
        for serial in std::mem::take(&mut self.due) {
            let write = &self.writes[serial as usize];
            if found.contains_key(&serial) {
                self.placed += 1;
            } else if rejected.contains(&serial) && write.boot != boot {
                self.rejected += 1;
            } else if write.times.start > expired {
                missing.push(serial);
            }
        }
        Ok(missing)
    }
}
