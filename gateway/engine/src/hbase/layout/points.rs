//! Reading, deleting and watching points, in whichever layout the table has.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_hbase::Row;

use super::location::Layout;
use super::rows::key_of;
use super::tables::{FAMILY, Tables};
use super::{packed, plain};
use crate::model::{ChunkStream, Error, Scan, Written};

/// A write lands at most this long after its stamp: its own timeout, and that of its last call.
const LANDING_MS_MAX: i64 = 60_000;
const WATCHED_MAX: usize = 100_000;

pub fn scan(tables: &Tables, scan: &Scan) -> ChunkStream {
    match tables.layout {
        Layout::Packed => packed::stream(tables, scan),
        Layout::Plain => plain::stream(&tables.points, scan),
    }
}

/// Whether the device has a point from `time` on.
pub async fn has_any(tables: &Tables, device: &Arc<str>, time: i64) -> Result<bool, Error> {
    let newest = Scan { limit: Some(1), ..Scan::new(device.clone(), time..i64::MAX) };
    Ok(scan(tables, &newest).try_next().await?.is_some())
}

/// Deletes what was written with stamps up to `stamp`.
pub async fn delete(
    tables: &Tables,
    device: &Arc<str>,
    times: Range<i64>,
    stamp: i64,
) -> Result<(), Error> {
    match tables.layout {
        Layout::Packed => packed::delete(&tables.points, device, &times, stamp).await,
        Layout::Plain => {
            plain::delete(&tables.points, &Scan::new(device.clone(), times), stamp).await
        }
    }
}

pub fn watch(tables: Tables, device: Arc<str>) -> BoxStream<'static, Result<Written, Error>> {
    let watch = Watch { tables, device, since: None, known: HashSet::default() };
    stream::try_unfold(watch, |mut watch| async { Ok(Some((watch.look().await?, watch))) }).boxed()
}

/// Finds cells by their timestamps, which follow the store's clock and not their points' times.
struct Watch {
    tables: Tables,
    device: Arc<str>,
    since: Option<i64>,
    /// The cells that the last look found: their row's time, timestamp and qualifier.
    known: HashSet<(i64, i64, [u8; 8])>,
}

impl Watch {
    async fn look(&mut self) -> Result<Written, Error> {
        let mut written = Written::default();
        let Some(keys) = Scan::new(self.device.clone(), 0..i64::MAX).row_keys() else {
            return Ok(written);
        };
        let now = self.tables.read_clock(Some(self.tables.partitions.of(&self.device))).await?;
        let (since, (newest, oldest)) =
            (self.since.unwrap_or(now - LANDING_MS_MAX), keys.into_inner());
        let rows = saltline_hbase::Scan::family(FAMILY.as_bytes()).from(newest).through(oldest);
        let (mut scanner, mut found) =
            (self.tables.points.scan(rows.since(since)), HashSet::default());
        while let Some(page) = scanner.next_page().await? {
            for row in &page {
                self.note(row, &mut found, &mut written)?;
            }
        }
        // With too many cells to remember, those of a write that is still under way may be missed.
        let next = if found.len() < WATCHED_MAX { now - LANDING_MS_MAX } else { now };
        (self.since, self.known) = (Some(since.max(next)), found);
        written.times.sort_unstable();
        written.times.dedup();
        Ok(written)
    }

    fn note(
        &self,
        row: &Row,
        found: &mut HashSet<(i64, i64, [u8; 8])>,
        written: &mut Written,
    ) -> Result<(), Error> {
        let mut is_new = |cell| {
            found.extend((found.len() < WATCHED_MAX).then_some(cell));
            !self.known.contains(&cell)
        };
        if self.tables.layout == Layout::Plain {
            let time = key_of(row)?.time().as_nanos();
            if row.cells().filter(|cell| is_new((time, cell.timestamp, [0; 8]))).count() > 0 {
                add(written, time);
            }
            return Ok(());
        }
        for cell in packed::cells_of(row)? {
            let cell = cell?;
            if is_new((cell.header.row_time, cell.header.stamp, cell.qualifier)) {
                cell.times()?.into_iter().for_each(|time| add(written, time));
            }
        }
        Ok(())
    }
}

fn add(written: &mut Written, time: i64) {
    if written.times.len() < WATCHED_MAX {
        return written.times.push(time);
    }
    let (count, times) = written.unlisted.get_or_insert((0, time..time));
    *count += 1;
    *times = times.start.min(time)..times.end.max(time.saturating_add(1));
}
