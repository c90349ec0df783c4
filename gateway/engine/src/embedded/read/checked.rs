//! A cursor that never passes over a loss unnoticed, even one that it is the first to meet.

use std::sync::Arc;

use crate::embedded::cursor::{Cursor, LazyChunk};
use crate::embedded::repair::past_damage;
use crate::embedded::store::Store;
use crate::model::{Error, Gap, Order, Scan};

pub struct Checked {
    store: Arc<Store>,
    /// What the caller decodes blocks with.
    scan: Arc<Scan>,
    /// The times that are still to be read.
    left: std::ops::Range<i64>,
    open: Option<Open>,
}

struct Open {
    cursor: Box<dyn Cursor>,
    scan: Arc<Scan>,
    /// The gap at which the cursor stops.
    until: Option<Gap>,
}

impl Checked {
    pub fn new(store: Arc<Store>, scan: Arc<Scan>) -> Self {
        Self { store, left: scan.times.clone(), scan, open: None }
    }

    fn open(&self) -> Result<Open, Error> {
        let (view, mut times) = (self.store.view(self.scan.device.clone()), self.left.clone());
        let overlaps = |gap: &Gap| gap.times.start.max(times.start) < gap.times.end.min(times.end);
        let gaps = view.version.gaps(&view.id).filter(overlaps);
        let until = match (&self.scan.partial, self.scan.order) {
            (Some(partial), _) => {
                gaps.for_each(|gap| partial.note(gap));
                None
            }
            (None, Order::Ascending) => gaps.min_by_key(|gap| gap.times.start),
            (None, Order::Descending) => gaps.max_by_key(|gap| gap.times.end),
        };
        match (&until, self.scan.order) {
            (Some(gap), _) if self.scan.limit.is_none() => return Err(Error::Lost(gap.clone())),
            (Some(gap), Order::Ascending) => times.end = gap.times.start,
            (Some(gap), Order::Descending) => times.start = gap.times.end,
            (None, _) => {}
        }
        let scan = match times {
            all if all == self.scan.times => self.scan.clone(),
            times => Arc::new(Scan { times, ..Scan::clone(&self.scan) }),
        };
        Ok(Open { cursor: view.into_cursor(&scan), scan, until })
    }

    /// After an error it opens again, at the times that are left.
    fn try_next(&mut self) -> Result<Option<LazyChunk>, Error> {
        let mut open = self.open.take().map_or_else(|| self.open(), Ok)?;
        let chunk = loop {
            let Some(chunk) = open.cursor.next().transpose()? else {
                return open.until.map_or(Ok(None), |gap| Err(Error::Lost(gap)));
            };
            let is_narrowed = !Arc::ptr_eq(&open.scan, &self.scan);
            if let Some(chunk) = if is_narrowed { chunk.within(&open.scan)? } else { Some(chunk) } {
                break chunk;
            }
        };
        match self.scan.order {
            Order::Ascending => self.left.start = chunk.newest() + 1,
            Order::Descending => self.left.end = chunk.oldest(),
        }
        self.open = Some(open);
        Ok(Some(chunk))
    }
}

impl Iterator for Checked {
    type Item = Result<LazyChunk, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.try_next() {
            Err(Error::Damaged(_)) => past_damage(&self.store.clone(), || self.try_next()),
            outcome => outcome,
        }
        .transpose()
    }
}
