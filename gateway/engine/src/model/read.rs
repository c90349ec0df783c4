//! What is asked of an engine, and what it answers besides chunks.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use futures_util::stream::BoxStream;
use saltline_sdk::wire::Cell;
use saltline_sdk::{RowKey, Timestamp};

use super::chunk::Chunk;
use super::error::Error;
use super::loss::Partial;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatalogEntry {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

impl CatalogEntry {
    pub fn bytes(&self) -> usize {
        self.key.len() + self.value.len()
    }
}

/// Which points to read.
#[derive(Clone, Debug)]
pub struct Scan {
    pub device: Arc<str>,
    pub times: Range<i64>,
    /// Only these metrics, and only points that have one of them. Empty means all.
    pub metrics: Vec<Arc<str>>,
    pub order: Order,
    /// How many points the caller means to read. An engine may stop after that many, or go on.
    pub limit: Option<usize>,
    /// Without it, a scan whose times overlap a loss fails at once, or with a limit, on reaching the loss.
    pub partial: Option<Partial>,
}

impl Scan {
    /// Every metric in `times`, newest first.
    pub fn new(device: impl Into<Arc<str>>, times: Range<i64>) -> Self {
        let (device, metrics) = (device.into(), Vec::new());
        Self { device, times, metrics, order: Order::Descending, limit: None, partial: None }
    }

    /// The row keys from its newest time to its oldest. `None` if no point can match.
    pub(crate) fn row_keys(&self) -> Option<RangeInclusive<Vec<u8>>> {
        let times = Timestamp::from_nanos(self.times.start)..Timestamp::from_nanos(self.times.end);
        RowKey::scan_bounds(&self.device, times).ok()?
    }

    pub fn wants(&self, metric: &str) -> bool {
        self.metrics.is_empty() || self.metrics.iter().any(|wanted| **wanted == *metric)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Oldest, or smallest key, first.
    Ascending,
    Descending,
}

/// Dropping it stops the scan. It ends after its first error.
pub type ChunkStream = BoxStream<'static, Result<Chunk, Error>>;

/// Which latest values to read.
#[derive(Clone, Debug)]
pub struct LatestScan {
    pub devices: Vec<Arc<str>>,
    /// Sorted. Empty means all.
    pub metrics: Vec<Arc<str>>,
    /// The most [`bytes`](Latest::bytes) in the answer.
    pub bytes_max: usize,
    /// Only names and times are wanted, so a value may come as `false` rather than be read.
    pub omits_values: bool,
    /// Without it, the read fails if a loss may hold one of a device's latest values, or a newer one.
    pub partial: Option<Partial>,
}

impl LatestScan {
    /// Every value, however large they are together.
    pub fn new(devices: Vec<Arc<str>>) -> Self {
        let (metrics, bytes_max) = (Vec::new(), usize::MAX);
        Self { devices, metrics, bytes_max, omits_values: false, partial: None }
    }

    pub fn wants(&self, metric: &str) -> bool {
        self.metrics.is_empty() || self.metrics.binary_search_by(|one| (**one).cmp(metric)).is_ok()
    }
}

/// A metric's value at its newest time.
#[derive(Clone, Debug, PartialEq)]
pub struct Latest {
    pub metric: Arc<str>,
    pub time: i64,
    pub value: Cell,
}

impl Latest {
    /// About what it takes in memory, or in an answer.
    pub fn bytes(&self) -> usize {
        96 + self.metric.len() + if let Cell::Text(text) = &self.value { text.len() } else { 0 }
    }

    /// Stands for a value that is not read.
    pub(crate) fn omitted(metric: Arc<str>, time: i64) -> Self {
        Self { metric, time, value: Cell::Bool(false) }
    }

    /// The newest value of each of the chunk's metrics.
    pub(crate) fn of(chunk: &Chunk) -> impl Iterator<Item = Self> {
        chunk.columns.iter().filter_map(|column| {
            let (row, value) = column.iter().next_back()?;
            Some(Self { metric: column.name.clone(), time: chunk.times[row], value: value.owned() })
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub id: Arc<str>,
    /// When its most recent write arrived.
    pub last_seen: i64,
}

/// Where a device's points were written, by any process, since the last look.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// Ascending.
    pub times: Vec<i64>,
    /// How many more there were than it lists, and a range that holds those.
    pub unlisted: Option<(usize, Range<i64>)>,
}
