//! What an engine stores in one step.

use std::ops::Range;
use std::sync::Arc;

use saltline_sdk::Timestamp;

use super::batch::Batch;
use super::commit::Commit;
use super::error::Error;

type Observe = dyn Fn(&Batch, &Result<(), Error>) + Send + Sync;

/// Sees a write's points with their outcome, whether or not anyone still waits for the [`Commit`].
///
/// It runs on the engine's writer, so it must be quick and never wait.
pub struct Observer(Box<Observe>);

impl Observer {
    pub fn new(observe: impl Fn(&Batch, &Result<(), Error>) + Send + Sync + 'static) -> Self {
        Self(Box::new(observe))
    }
}

impl std::fmt::Debug for Observer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Observer")
    }
}

/// Points and catalog changes that are acknowledged together.
#[derive(Debug, Default)]
pub struct Write {
    /// Later points win over earlier ones with the same device, time and metric.
    pub points: Batch,
    /// Applied in order.
    pub catalog: Vec<CatalogChange>,
    /// When the points arrived. A device's `last_seen` is the latest arrival among its writes.
    pub arrival: i64,
    /// Imported, and so no sign of life: each point counts as having arrived at its own time.
    pub is_history: bool,
    /// Small and made by the gateway or its operator, so it is let through when the disk is nearly full.
    pub is_upkeep: bool,
    pub observer: Option<Observer>,
}

impl Write {
    /// A write that only changes the catalog, as upkeep.
    pub fn to_catalog(catalog: Vec<CatalogChange>) -> Self {
        Self { catalog, arrival: Timestamp::now().as_nanos(), is_upkeep: true, ..Self::default() }
    }

    /// Calls `action` once the write is stored, before it is acknowledged. If it fails, `action` is dropped.
    pub fn once_stored(&mut self, action: impl FnOnce() + Send + 'static) {
        let (earlier, action) = (self.observer.take(), parking_lot::Mutex::new(Some(action)));
        self.observer = Some(Observer::new(move |points, outcome| {
            earlier.iter().for_each(|earlier| (earlier.0)(points, outcome));
            if let (Some(action), Ok(())) = (action.lock().take(), outcome) {
                action();
            }
        }));
    }

    /// Tells the observer. An engine calls it once every read sees the write, and before it acknowledges.
    pub(crate) fn notify(&self, outcome: &Result<(), Error>) {
        if let Some(observer) = &self.observer {
            (observer.0)(&self.points, outcome);
        }
    }

    /// Fails it without an engine.
    pub fn fail(self, error: Error) -> Commit {
        self.notify(&Err(error.clone()));
        Commit::failed(error)
    }

    /// When the device of its point at `time` was heard from.
    #[inline]
    pub(crate) fn seen(&self, time: i64) -> i64 {
        if self.is_history { time.min(self.arrival) } else { self.arrival }
    }

    pub fn is_empty(&self) -> bool {
        self.points.is_empty() && self.catalog.is_empty()
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        let change_bytes = |change: &CatalogChange| {
            64 + change.key.len() + change.value.as_ref().map_or(0, Vec::len)
        };
        self.points.bytes() + self.catalog.iter().map(change_bytes).sum::<usize>()
    }
}

/// A device's points within some times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub device: Arc<str>,
    pub times: Range<i64>,
}

/// Holds every catalog key.
pub(crate) const ALL_KEYS: Range<&[u8]> = &[]..&[0xff; 1025];

/// Sets a catalog key of 1 to 1,024 bytes to a value of up to 9 MiB, or removes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatalogChange {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

impl CatalogChange {
    pub fn put(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { key: key.into(), value: Some(value.into()) }
    }

    pub fn remove(key: impl Into<Vec<u8>>) -> Self {
        Self { key: key.into(), value: None }
    }
}
