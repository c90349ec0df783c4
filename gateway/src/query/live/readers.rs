//! The readers of each device.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;
use prometheus_client::metrics::gauge::Gauge;
use saltline_engine::Batch;

use super::backlog::{Backlog, Gap};
use crate::base::budget::Pool;
use crate::base::limits::LIVE_READERS_MAX;
use crate::ingest::{Stored, WriteListener};
use crate::query::QueryError;
use crate::store::series_news::{Bookmarks, SeriesNews};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Who follows which device.
pub struct Live {
    readers: RwLock<HashMap<Arc<str>, Vec<Arc<Backlog>>>>,
    count: Gauge,
    backlogs: Arc<Pool>,
}

/// One reader's place in [`Live`], until it is dropped.
pub struct Subscription {
    live: Arc<Live>,
    device: Arc<str>,
    pub backlog: Arc<Backlog>,
}

impl Live {
    pub fn new(backlogs: Arc<Pool>, count: Gauge) -> Self {
        Self { readers: RwLock::default(), count, backlogs }
    }

    /// Starts to gather every point of `device` that is stored from now on.
    pub fn subscribe(self: &Arc<Self>, device: Arc<str>) -> Result<Subscription, QueryError> {
        let mut readers = self.readers.write();
        if self.count.get() >= LIVE_READERS_MAX as i64 {
            return Err(QueryError::TooManyReaders);
        }
        let backlog = Arc::new(Backlog::new(&self.backlogs));
        self.count.inc();
        readers.entry(device.clone()).or_default().push(backlog.clone());
        Ok(Subscription { live: self.clone(), device, backlog })
    }

    /// On a shared store, passes on the other gateways' deletes until it is dropped.
    pub async fn hear_deletes(self: Arc<Self>, news: Arc<SeriesNews>) {
        let mut marks = Bookmarks::default();
        loop {
            let read = news.read(&mut marks, |(device, has_lost_names), is_own| {
                if has_lost_names && !is_own {
                    self.deleted(&device);
                }
            });
            if let Err(error) = read.await {
                tracing::debug!("the other gateways' deletes cannot be read: {error}");
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

impl WriteListener for Live {
    /// Gives each reader its device's share of the write. It never waits for a reader.
    fn stored(&self, write: &Stored<'_>) {
        let readers = self.readers.read();
        if readers.is_empty() {
            return;
        }
        let mut shares: HashMap<&str, Batch> = HashMap::default();
        for (device, row) in write.points.iter() {
            if readers.contains_key(device) {
                shares.entry(device).or_default().push("", row);
            }
        }
        for (device, share) in shares {
            let (gap, share) = (Gap::of(&share), Arc::new(share));
            readers[device].iter().for_each(|backlog| backlog.push(&share, gap));
        }
    }

    fn deleted(&self, device: &str) {
        self.readers.read().get(device).into_iter().flatten().for_each(|it| it.note_delete());
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut readers = self.live.readers.write();
        self.live.count.dec();
        let Some(backlogs) = readers.get_mut(&self.device) else { return };
        backlogs.retain(|backlog| !Arc::ptr_eq(backlog, &self.backlog));
        if backlogs.is_empty() {
            readers.remove(&self.device);
        }
    }
}

#[cfg(test)]
mod tests {
    use saltline_engine::embedded::{Embedded, Options};
    use saltline_engine::{Catalog, Cell, Cells, Row, Shape};
    use tokio::time::timeout;

    use super::*;
    use crate::base::budget::Pools;
    use crate::base::metrics::Source;
    use crate::query::live::Entry;

    fn live() -> Arc<Live> {
        Arc::new(Live::new(Pools::split(64 << 20).backlogs, Gauge::default()))
    }

    #[test]
    fn a_slow_reader_is_told_of_its_deletes_once_and_after_the_points_before_them() {
        let (live, mut points, mut cells) = (live(), Batch::default(), Cells::default());
        cells.push(Cell::Bool(true));
        points.push("a", Row::new(1, &Shape::new(["on"]).unwrap(), &cells));
        let write = Stored { points: &points, source: Source::Http, sync_time: Duration::ZERO };
        let reader = live.subscribe("a".into()).unwrap();
        for device in ["a", "a", "b"] {
            live.stored(&write);
            live.deleted(device);
        }
        let deletes = std::iter::from_fn(|| reader.backlog.pop());
        let deletes = Vec::from_iter(deletes.map(|entry| matches!(entry, Entry::Deleted)));
        assert_eq!(deletes, [false, false, true, false]);
    }

    #[tokio::test]
    async fn a_reader_is_told_of_another_gateways_delete() {
        let folder = tempfile::tempdir().unwrap();
        let catalog: Arc<dyn Catalog> =
            Arc::new(Embedded::open(folder.path(), Options::default()).await.unwrap());
        let [here, there] = [(); 2].map(|()| Arc::new(SeriesNews::new(catalog.clone())));
        let live = live();
        let [deleted, tagged] = ["a", "b"].map(|device| live.subscribe(device.into()).unwrap());
        tokio::spawn(live.hear_deletes(here));
        // Again and again, since news from before the first look is passed over.
        let told = async {
            while deleted.backlog.pop().is_none() {
                there.add("a", true);
                there.add("b", false);
                there.announce().await.unwrap();
                _ = timeout(LOOK_EVERY, deleted.backlog.grown.notified()).await;
            }
        };
        timeout(60 * LOOK_EVERY, told).await.unwrap();
        assert!(tagged.backlog.pop().is_none());
    }
}
