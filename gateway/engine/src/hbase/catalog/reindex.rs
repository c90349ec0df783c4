//! Brings the catalog up to date with rows that other programs wrote into the points table.

use foldhash::HashMap;
use saltline_hbase::{Mutations, Row, Scan};

use super::row::{self, Listing, Note};
use super::{devices, entries};
use crate::hbase::layout::{FAMILY, Layout, NANOS_PER_MS, Tables, key_of, plain, store};
use crate::model::Error;

const FAULTS_NAMED_MAX: usize = 20;
const DEVICES_PER_PAGE: usize = 10_000;
/// A later timestamp is not in milliseconds, and a clock that followed it would never come back.
const STAMP_MAX: i64 = i64::MAX / NANOS_PER_MS / 2;

/// What a pass over the points table has found so far.
#[derive(Clone, Debug, Default)]
pub struct Reindexed {
    pub rows: u64,
    pub devices: u64,
    /// Devices that the catalog lacked, or that had newer points than it knew of.
    pub updated_devices: u64,
    /// Rows and cells that do not follow the layout, and fail the queries that meet them.
    pub faults: u64,
    /// The first few of them.
    pub named_faults: Vec<String>,
}

struct Found {
    device: String,
    metrics: HashMap<String, Newest>,
    last_stamp: i64,
}

struct Newest {
    horizon: i64,
    written_ms: i64,
}

pub async fn reindex(
    tables: &Tables,
    mut progress: impl FnMut(&Reindexed),
) -> Result<Reindexed, Error> {
    if tables.layout == Layout::Packed {
        let why =
            "the table is packed: only gateways write to it, and it holds its own list of devices";
        return Err(Error::Refused(why.into()));
    }
    let (mut report, mut found) = (Reindexed::default(), Vec::new());
    let mut last_stamps = vec![0; tables.partitions.all().len()];
    let mut scanner = tables.points.scan(Scan::family(FAMILY.as_bytes()).uncached());
    while let Some(rows) = scanner.next_page().await? {
        rows.iter().for_each(|row| report.note(row, &mut found));
        for Found { device, last_stamp, .. } in &found {
            let last = &mut last_stamps[usize::from(tables.partitions.of(device))];
            *last = (*last_stamp).max(*last);
        }
        // The last device may go on in the next page.
        let unfinished = found.pop();
        report.updated_devices += update(tables, &found).await?;
        found = Vec::from_iter(unfinished);
        progress(&report);
    }
    report.updated_devices += update(tables, &found).await?;

    advance_clocks(tables, last_stamps).await.map(|()| report)
}

/// For a table of release 0.2.0, whose cells have the times of gateways' clocks. So do its devices' last arrivals.
pub async fn start_clocks(tables: &Tables) -> Result<(), Error> {
    if tables.layout == Layout::Packed || tables.has_clocks().await? {
        return Ok(());
    }
    let (mut after, mut last) = (None, 0);
    loop {
        let page = devices::listings(tables, "", after.as_deref(), DEVICES_PER_PAGE).await?;
        let Some(end) = page.last() else { break };
        after = Some(end.id.clone());
        last = page.iter().filter_map(|it| Some(it.seen? / NANOS_PER_MS)).fold(last, i64::max);
    }
    advance_clocks(tables, vec![last; tables.partitions.all().len()]).await
}

/// Corrections and deletes must outrank cells that were written by a clock that was fast.
async fn advance_clocks(tables: &Tables, last_stamps: Vec<i64>) -> Result<(), Error> {
    // Last, as it shows that all are done.
    let entries = (None, entries::last_stamp(&tables.catalog).await?);
    for (partition, stamp) in tables.partitions.all().map(Some).zip(last_stamps).chain([entries]) {
        tables.advance_clock(partition, stamp.min(STAMP_MAX)).await?;
    }
    Ok(())
}

impl Reindexed {
    /// A device's rows come together, newest first.
    fn note(&mut self, row: &Row, found: &mut Vec<Found>) {
        self.rows += 1;
        let key = match key_of(row) {
            Ok(key) => key,
            Err(fault) => return self.note_fault(&fault),
        };
        let mut current =
            found.pop_if(|last| last.device == key.device_id()).unwrap_or_else(|| {
                self.devices += 1;
                Found { device: key.device_id().into(), metrics: HashMap::default(), last_stamp: 0 }
            });
        for cell in row.cells() {
            if cell.timestamp <= STAMP_MAX {
                current.last_stamp = current.last_stamp.max(cell.timestamp);
            } else {
                self.note_fault(&Error::Damaged(format!(
                    "a cell of {:?} has the timestamp {}, which is not in milliseconds, so no write or delete replaces it",
                    key.device_id(),
                    cell.timestamp
                )));
            }
            match plain::value_of(&cell).and_then(|_| plain::metric_of(&cell)) {
                Ok(metric) if current.metrics.contains_key(metric) => {}
                Ok(metric) => {
                    let horizon = row::horizon_of(key.time().as_nanos());
                    let newest = Newest { horizon, written_ms: cell.timestamp };
                    current.metrics.insert(metric.into(), newest);
                }
                Err(fault) => self.note_fault(&fault),
            }
        }
        found.push(current);
    }

    fn note_fault(&mut self, fault: &Error) {
        self.faults += 1;
        if self.named_faults.len() < FAULTS_NAMED_MAX {
            self.named_faults.push(fault.to_string());
        }
    }
}

/// Writes what the catalog lacks, and counts the devices that it concerned.
async fn update(tables: &Tables, found: &[Found]) -> Result<u64, Error> {
    let ids: Vec<&str> = found.iter().map(|found| &*found.device).collect();
    let rows = row::get(tables, ids.into_iter()).await?;
    let (mut batch, now) = (Mutations::default(), saltline_sdk::Timestamp::now().as_nanos());
    for (Found { device, metrics, .. }, row) in found.iter().zip(&rows) {
        let is_listed = |row: &&Row| Listing::of(tables, row).is_ok_and(|it| it.seen.is_some());
        let known: HashMap<&str, i64> =
            row.iter().filter(is_listed).flat_map(row::horizons).collect();
        let lacking = || {
            metrics.iter().filter(|(name, newest)| known.get(name.as_str()) < Some(&newest.horizon))
        };
        if let Some(written_ms) = lacking().map(|(_, newest)| newest.written_ms).max() {
            // `last_seen` can only rise, so another program's odd timestamp must not take it into the future.
            let seen = written_ms.saturating_mul(NANOS_PER_MS).min(now);
            let horizons = lacking().map(|(name, newest)| (&**name, newest.horizon));
            row::put(&mut batch, tables, device, (seen, &Note::default()), horizons);
        }
    }
    let updated = batch.len() as u64;
    store(&tables.catalog, &mut batch).await?;
    Ok(updated)
}
