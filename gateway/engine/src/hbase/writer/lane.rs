//! Stores one lane's share of some writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures_util::future::{join, try_join};
use saltline_hbase::Mutations;

use super::clock::{Clock, Reading};
use crate::hbase::catalog::entries;
use crate::hbase::catalog::notes::Notes;
use crate::hbase::layout::{Layout, Point, Tables, packed, plain, store, store_if_full};
use crate::model::{Error, Write};

/// What one write has for one lane.
pub struct Share {
    /// Counts the writes in the order of their submission.
    pub number: u64,
    pub submitted: Instant,
    pub write: Arc<Write>,
    /// Of its points in the write.
    pub places: Vec<usize>,
    pub bytes: usize,
    /// A fence has nothing to store, and is given a stamp between those before and after it.
    pub fence: Option<Arc<AtomicI64>>,
}

pub struct Lane {
    /// `None` for the lane of the catalog's entries.
    partition: Option<u8>,
    clock: Clock,
    notes: Notes,
}

impl Lane {
    pub fn new(partition: Option<u8>, remembered: Arc<AtomicUsize>) -> Self {
        Self { partition, clock: Clock::default(), notes: Notes::new(remembered) }
    }

    /// `shares` is writes, or one fence. With none it only learns the time.
    pub async fn store(&mut self, tables: &Tables, shares: &[Share]) -> Result<(), Error> {
        let asked = Instant::now();
        let ms = tables.read_clock(self.partition).await?;
        let reading = Reading { asked, answered: Instant::now(), ms };
        if let [Share { fence: Some(fence), .. }] = shares {
            fence.store(self.clock.fence(reading), Ordering::Relaxed);
            return Ok(());
        }
        let mut pause = self.clock.pause(reading);
        if tables.layout == Layout::Plain {
            // Until the server's clock has reached the stamp, another program's delete would miss the write.
            pause = pause.max(Duration::from_millis(1));
        }
        let stamps =
            self.clock.stamps(reading, &Vec::from_iter(shares.iter().map(|it| it.submitted)));
        let stamped = Vec::from_iter(shares.iter().zip(stamps));
        let stored = async {
            match self.partition {
                Some(_) => self.store_points(tables, &stamped).await,
                None => store_entries(tables, &stamped).await,
            }
        };
        if pause.is_zero() { stored.await } else { join(stored, tokio::time::sleep(pause)).await.0 }
    }

    async fn store_points(
        &mut self,
        tables: &Tables,
        shares: &[(&Share, i64)],
    ) -> Result<(), Error> {
        let mut points = Vec::with_capacity(shares.iter().map(|(it, _)| it.places.len()).sum());
        for &(Share { write, places, .. }, stamp) in shares {
            let rows = places.iter().filter_map(|&place| write.points.at(place));
            points.extend(rows.map(|(device, row)| Point { device, row, write, stamp }));
        }
        // The sort is stable, so points with one device and time stay in the order of their writes.
        points.sort_by_key(|point| (point.device, point.row.time));
        let (mut rows, now) = (Mutations::default(), Instant::now());
        for points in points.chunk_by(|left, right| left.device == right.device) {
            self.notes.add(&mut rows, tables, points, now);
        }
        let outcome = match tables.layout {
            Layout::Packed => packed::put(&tables.points, &points, rows).await,
            Layout::Plain => {
                try_join(plain::put(&tables.points, &points), store(&tables.catalog, &mut rows))
                    .await
                    .map(drop)
            }
        };
        self.notes.end(outcome.is_ok());
        outcome
    }
}

/// Leaves out what a later change replaces, so no two versions of an entry have the same timestamp.
async fn store_entries(tables: &Tables, shares: &[(&Share, i64)]) -> Result<(), Error> {
    let (mut batch, mut changed) = (Mutations::default(), HashSet::default());
    for (share, stamp) in shares.iter().rev() {
        for change in share.write.catalog.iter().rev() {
            if changed.insert(&change.key) {
                entries::change(&mut batch, change, *stamp);
                store_if_full(&tables.catalog, &mut batch).await?;
            }
        }
    }
    store(&tables.catalog, &mut batch).await
}
