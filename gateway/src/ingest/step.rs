//! One step of a repair: some of a device's values become others, whole or not at all.
//!
//! An engine deletes only whole points, so removing a value means deleting a stretch and writing the rest
//! back. The step is first put in the catalog, and whoever finds it there finishes it.

use std::ops::Range;
use std::time::Duration;

use foldhash::HashSet;
use saltline_engine::encoding::{Malformed, Put, Reader};
use saltline_engine::{Backup, CatalogChange, Cell, Error, Write};
use tokio::sync::RwLockWriteGuard;
use xxhash_rust::xxh3::xxh3_64;

use super::Ingest;
use super::values::{self, Values, Window};
use crate::base::limits::MESSAGE_BYTES_MAX;
use crate::base::metrics::Source;
use crate::base::time;
use crate::store::lock::Lease;
use crate::store::retention::UnexpiredView;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "the step of a repair" };
const LOOK_EVERY: Duration = Duration::from_secs(5);

/// The right to take steps. No delete, replay or other repair runs meanwhile.
pub struct Turn<'a> {
    ingest: &'a Ingest,
    pub lease: Lease<'a>,
    _rewriting: RwLockWriteGuard<'a, ()>,
}

/// What the catalog has of a step that has begun.
struct Step {
    device: String,
    times: Range<i64>,
    /// The digests of the values that go or change.
    stale: HashSet<u64>,
    points: Values,
    /// What records that the step is done.
    record: Option<CatalogChange>,
}

impl Ingest {
    pub(super) async fn turn(&self) -> Result<Turn<'_>, Error> {
        let _rewriting = self.rewriting.write().await;
        let mut turn = Turn { ingest: self, lease: self.editing.acquire().await?, _rewriting };
        if let Some(value) = self.engine.catalog_get(keys::REPAIR_STEP).await? {
            turn.finish(Step::decode(&value)?).await?;
        }
        Ok(turn)
    }

    /// Finishes the step that a crash or a failed write has left, if there is one.
    pub async fn finish_step(&self) -> Result<(), Error> {
        if self.engine.catalog_get(keys::REPAIR_STEP).await?.is_some() {
            self.turn().await?;
        }
        Ok(())
    }

    pub(super) async fn watch_for_unfinished_steps(&self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Err(error) = self.finish_step().await {
                tracing::debug!("a repair's step is looked for again: {error}");
            }
        }
    }

    /// A backup's catalog may be a little ahead of its points, and so must not be taken within a step.
    pub async fn backup(&self) -> Result<Box<dyn Backup>, Error> {
        let _no_step = self.editing.acquire().await?;
        self.engine.backup().await
    }

    /// Tells all who follow a device that its past has changed.
    pub(super) async fn tell_repaired(&self, device: &str) -> Result<(), Error> {
        self.tell_deleted(device);
        self.quotas.recount_device(&UnexpiredView(self.retention.clone()), device).await;
        self.follow_edit(&[device]).await?;
        self.announce().await
    }
}

impl<'a> Turn<'a> {
    /// Holds this gateway's other writes back until it is dropped. Reads then see all earlier ones.
    pub async fn pause_writes(&self) -> Result<RwLockWriteGuard<'a, ()>, Error> {
        let pause = self.ingest.submitting.write().await;
        self.ingest.engine.write(Write::default()).await.map(|()| pause)
    }

    /// Turns `old`, which is all that the device has in its span, into `new`. Writes must be paused.
    pub async fn replace(
        &mut self,
        device: &str,
        old: &Values,
        mut new: Values,
        record: Option<CatalogChange>,
    ) -> Result<(), Error> {
        let (engine, times) = (&self.ingest.engine, values::span(old));
        let stale = old.iter().filter(|(id, cell)| new.get(id) != Some(cell));
        let stale: HashSet<_> =
            stale.map(|((time, name), cell)| digest(*time, name, cell)).collect();
        let removes = old.keys().any(|id| !new.contains_key(id));
        if !removes {
            new.retain(|id, cell| old.get(id) != Some(cell));
        }
        // Otherwise it is one write, which can simply be made again.
        let is_recorded = !new.is_empty() && (removes || record.is_some());
        let step = Step { device: device.into(), times, stale, points: new, record };
        if is_recorded {
            self.lease.confirm().await?;
            // No upkeep: a disk that is nearly full must refuse the step before it deletes anything.
            engine
                .write(Write {
                    catalog: vec![step.put()?],
                    arrival: time::now(),
                    ..Write::default()
                })
                .await?;
        }
        if removes {
            self.lease.confirm().await?;
            engine.delete(device, step.times).await?;
        }
        self.write(device, &step.points, is_recorded).await?;
        let done = is_recorded.then(|| CatalogChange::remove(keys::REPAIR_STEP));
        self.lease.write_in_order([Vec::from_iter(step.record), Vec::from_iter(done)]).await
    }

    pub async fn write(
        &mut self,
        device: &str,
        values: &Values,
        is_upkeep: bool,
    ) -> Result<(), Error> {
        if values.is_empty() {
            return Ok(());
        }
        self.lease.confirm().await?;
        let (points, observer) =
            (values::to_batch(device, values)?, Some(self.ingest.observer(Source::Replay, 0)));
        let write = Write {
            points,
            arrival: time::now(),
            is_history: true,
            is_upkeep,
            observer,
            ..Write::default()
        };
        self.ingest.engine.write(write).await
    }

    /// Any part of it may have been done, and other writes may have come since. Those win.
    async fn finish(
        &mut self,
        Step { device, times, stale, mut points, record }: Step,
    ) -> Result<(), Error> {
        let (pause, mut now, mut left) = (self.pause_writes().await?, Values::new(), times);
        while !left.is_empty() {
            let mut window = Window::read(&*self.ingest.engine, &device, left.clone()).await?;
            now.append(&mut window.values);
            left.start = window.end;
        }
        let later =
            now.iter().filter(|((time, name), cell)| !stale.contains(&digest(*time, name, cell)));
        points.extend(later.map(|(id, cell)| (id.clone(), cell.clone())));
        self.replace(&device, &now, points, record).await?;
        self.lease
            .write_in_order([vec![CatalogChange::remove(keys::REPAIR_STEP)], Vec::new()])
            .await?;
        drop(pause);
        tracing::info!(
            ?device,
            "finished the step of an interrupted repair; run the repair again to do the rest"
        );
        self.ingest.tell_repaired(&device).await
    }
}

fn digest(time: i64, name: &str, cell: &Cell) -> u64 {
    // As JSON, in which 21 and 21.00 are one value.
    let mut bytes = [&time.to_le_bytes(), name.as_bytes(), &[0]].concat();
    cell.borrowed().write_json(&mut bytes);
    xxh3_64(&bytes)
}

impl Step {
    fn put(&self) -> Result<CatalogChange, Error> {
        let mut plain = Vec::new();
        plain.put_sized(self.device.as_bytes());
        [self.times.start, self.times.end].into_iter().for_each(|time| plain.put_signed(time));
        plain.put_sized(self.record.as_ref().map_or(&[], |record| &record.key));
        plain.put_sized(
            self.record.as_ref().and_then(|record| record.value.as_deref()).unwrap_or_default(),
        );
        plain.put_sized(&Vec::from_iter(self.stale.iter().flat_map(|digest| digest.to_le_bytes())));
        for ((time, name), cell) in &self.points {
            plain.put_signed(*time);
            plain.put_sized(name.as_bytes());
            plain.put_cell(cell.borrowed());
        }
        let frame =
            zstd::bulk::compress(&plain, 1).ok().filter(|frame| frame.len() <= MESSAGE_BYTES_MAX);
        let too_large = || {
            let (device, time) = (&self.device, time::rfc3339(self.times.start));
            Error::Refused(format!(
                "a point of {device:?} from {time} on is over 8 MiB, and too large to repair"
            ))
        };
        Ok(FORMAT.put(keys::REPAIR_STEP, &frame.ok_or_else(too_large)?))
    }

    fn decode(value: &[u8]) -> Result<Self, Error> {
        let plain = zstd::decode_all(FORMAT.open(value)?.0).map_err(|_| Malformed)?;
        let mut reader = Reader(&plain);
        let (device, times) = (reader.text()?.into(), reader.signed()?..reader.signed()?);
        let (key, value) = (reader.sized()?, reader.sized()?);
        let stale = reader.sized()?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let mut points = Values::new();
        while !reader.is_empty() {
            points.insert((reader.signed()?, reader.text()?.into()), reader.cell()?.owned());
        }
        let record = (!key.is_empty()).then(|| CatalogChange::put(key, value));
        Ok(Self { device, times, stale, points, record })
    }
}
