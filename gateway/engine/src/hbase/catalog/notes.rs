//! Which writes have to touch their device's row, given what this gateway has put there before.
//!
//! In a plain store each does, and only horizons are spared. In a packed one a cell carries its own
//! arrival, so the row is written for a new metric, for a late point, and once in some hundreds of writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use saltline_hbase::Mutations;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use super::row::{self, Note, horizon_of};
use crate::hbase::layout::{Layout, NANOS_PER_MS, Point, Tables, last_seen};

/// Over all partitions. Forgetting an entry only costs writing its cells again.
const REMEMBERED_MAX: usize = 1_000_000;
/// After this a device's row is written again, so that its `emptied` need not be kept for ever.
pub const REMEMBERED_FOR: Duration = Duration::from_secs(86_400);
const CLEAR_OUT_EVERY: Duration = Duration::from_secs(60);

/// How far a horizon is set ahead. The search for a metric that has stopped reads up to so much of the others.
const LEAD_FIRST: i64 = 900_000_000_000;
const LEAD_MIN: i64 = LEAD_FIRST / 64;
const LEAD_MAX: i64 = LEAD_FIRST * 64;
/// The lead is adjusted until a horizon lasts for about so many writes.
const WRITES_PER_HORIZON: std::ops::Range<u32> = 200..2_000;
/// An arrival that is so far behind the store's clock is that of a copy, or of a slow clock.
const OLD_ARRIVAL_MS: i64 = 60_000;

/// What the gateway remembers of one partition.
pub struct Notes {
    /// For a plain store, digests of a device, a metric and a horizon.
    horizons: HashSet<u128>,
    /// For a packed one, by the digest of the id.
    devices: HashMap<u128, Known>,
    /// The entries that were added or changed in this batch.
    touched: Vec<u128>,
    cleared_out: Instant,
    /// The entries of all partitions, and how many of them this one has reported.
    total: Arc<AtomicUsize>,
    counted: usize,
}

struct Known {
    /// The metrics whose horizon is `until` or later, as `Shape::name_digests`.
    names: Arc<Vec<u64>>,
    until: i64,
    lead: i64,
    writes: u32,
    renewed: Instant,
    /// The newest point and the latest arrival.
    newest: i64,
    seen: i64,
}

impl Notes {
    pub fn new(total: Arc<AtomicUsize>) -> Self {
        let (horizons, devices, touched) = Default::default();
        Self { horizons, devices, touched, cleared_out: Instant::now(), total, counted: 0 }
    }

    /// Adds the cells that one device's points call for. The points are sorted by time.
    pub fn add(
        &mut self,
        batch: &mut Mutations,
        tables: &Tables,
        points: &[Point<'_>],
        now: Instant,
    ) {
        let (Some(last), seen) = (points.last(), last_seen(points)) else { return };
        let is_history = points.iter().any(|point| point.write.is_history);
        let has_put = match tables.layout {
            Layout::Packed => self.add_packed(batch, tables, points, (seen, is_history), now),
            Layout::Plain => self.add_plain(batch, tables, points, seen),
        };
        if has_put && (is_history || seen / NANOS_PER_MS < last.stamp - OLD_ARRIVAL_MS) {
            row::put_imported(batch, tables, last.device, last.stamp, seen);
        }
    }

    fn add_plain(
        &mut self,
        batch: &mut Mutations,
        tables: &Tables,
        points: &[Point<'_>],
        seen: i64,
    ) -> bool {
        let device = xxh3_64(points[0].device.as_bytes());
        let unknown = newest_of_each_shape(points)
            .flat_map(|point| {
                point.row.shape.names().iter().map(|name| (&**name, horizon_of(point.row.time)))
            })
            .unique_by(|(name, _)| *name)
            .filter(|(name, horizon)| {
                let digest = xxh3_128_with_seed(name.as_bytes(), device) ^ *horizon as u128;
                self.horizons.insert(digest).then(|| self.touched.push(digest)).is_some()
            });
        row::put(batch, tables, points[0].device, (seen, &Note::default()), unknown);
        true
    }

    fn add_packed(
        &mut self,
        batch: &mut Mutations,
        tables: &Tables,
        points: &[Point<'_>],
        (seen, is_history): (i64, bool),
        now: Instant,
    ) -> bool {
        let (device, newest) = (points[0].device, points[points.len() - 1].row.time);
        let digest = xxh3_128(device.as_bytes());
        self.touched.push(digest);
        let known =
            self.devices.entry(digest).or_insert_with(|| Known::new(newest, LEAD_FIRST, now));
        if now - known.renewed > REMEMBERED_FOR {
            *known = Known::new(newest, known.lead, now);
        } else if newest >= known.until {
            let lead = match known.writes {
                writes if writes < WRITES_PER_HORIZON.start => known.lead * 4,
                writes if writes >= WRITES_PER_HORIZON.end => known.lead / 4,
                _ => known.lead,
            };
            *known = Known {
                seen: known.seen,
                ..Known::new(newest, lead.clamp(LEAD_MIN, LEAD_MAX), now)
            };
        }
        let is_in_order = newest > known.newest && seen >= known.seen && !is_history;
        (known.newest, known.seen) = (known.newest.max(newest), known.seen.max(seen));
        known.writes = known.writes.saturating_add(1);

        let mut horizons = Vec::new();
        for Point { row, .. } in newest_of_each_shape(points) {
            let names = row.shape.name_digests();
            if Arc::ptr_eq(names, &known.names)
                || names.iter().all(|it| known.names.binary_search(it).is_ok())
            {
                continue;
            }
            let mut horizon = horizon_of(row.time);
            if row.time >= known.until.saturating_sub(2 * known.lead) {
                horizon = horizon_of(known.until);
                known.names = match known.names.is_empty() {
                    true => names.clone(),
                    false => {
                        Arc::new(known.names.iter().merge(names.iter()).dedup().copied().collect())
                    }
                };
            }
            horizons.extend(row.shape.names().iter().map(|name| (&**name, horizon)));
        }
        if is_in_order && horizons.is_empty() {
            return false;
        }
        let note = Note { later_rows: known.newest..known.until, stored_time: newest };
        row::put(
            batch,
            tables,
            device,
            (known.seen, &note),
            horizons.into_iter().unique_by(|it| it.0),
        );
        true
    }

    /// Ends a batch. What it has added is forgotten again unless it `is_stored`, and there is room.
    pub fn end(&mut self, is_stored: bool) {
        let is_full = self.report() > REMEMBERED_MAX;
        if is_full {
            self.horizons.clear();
            if self.cleared_out.elapsed() > CLEAR_OUT_EVERY {
                self.cleared_out = Instant::now();
                self.devices.retain(|_, known| known.renewed.elapsed() < REMEMBERED_FOR);
            }
        }
        for digest in self.touched.drain(..).filter(|_| is_full || !is_stored) {
            self.horizons.remove(&digest);
            if !is_stored || self.devices.get(&digest).is_some_and(|known| known.writes == 1) {
                self.devices.remove(&digest);
            }
        }
        self.report();
    }

    /// Returns the total.
    fn report(&mut self) -> usize {
        let count = self.horizons.len() + self.devices.len();
        let change = count.wrapping_sub(std::mem::replace(&mut self.counted, count));
        self.total.fetch_add(change, Ordering::Relaxed).wrapping_add(change)
    }
}

impl Known {
    fn new(newest: i64, lead: i64, renewed: Instant) -> Self {
        // By chance, so that a fleet does not renew all at once.
        let until = newest.saturating_add(fastrand::i64(lead / 2..=lead));
        Self { names: Arc::default(), until, lead, writes: 0, renewed, newest: -1, seen: 0 }
    }
}

/// Newest first. A shape may come again.
fn newest_of_each_shape<'a>(points: &'a [Point<'a>]) -> impl Iterator<Item = &'a Point<'a>> {
    points.iter().rev().dedup_by(|left, right| Arc::ptr_eq(left.row.shape, right.row.shape))
}
