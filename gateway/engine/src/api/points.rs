use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::aggregate::Aggregator;
use crate::model::{
    ChunkStream, Commit, Device, Error, Latest, LatestScan, Partial, Scan, Write, Written,
};

/// Scans of a store across the network mostly wait.
const SCANS_IN_FLIGHT: usize = 16;
const DEVICES_PER_PAGE: usize = 1000;

/// Writing and reading devices' points.
///
/// Times are nanoseconds since 1970. Device ids, metric names and times in a [`Write`] are valid
/// already; a read of an id that was never written, valid or not, finds nothing.
#[async_trait]
pub trait Points: Send + Sync {
    /// Queues a write, waiting while the queue is full. Dropping this future queues nothing.
    ///
    /// Writes take effect in the order in which this call returned, so a caller can keep many in
    /// flight. The [`Commit`] succeeds once the whole write is durable and every read sees it. If it
    /// fails, any part of the write may have been stored. Dropping it does not cancel the write.
    ///
    /// Commits end in that order too, except while a part of a shared store is away: then those that do
    /// not need that part go ahead. An empty write always ends after all that were submitted before it.
    async fn submit(&self, write: Write) -> Commit;

    /// Streams a device's points. Chunks are never empty, do not overlap, come in `scan.order`, and
    /// are bounded by [`CHUNK_BYTES_MAX`](crate::model::CHUNK_BYTES_MAX).
    fn scan(&self, scan: Scan) -> ChunkStream;

    /// For each device, the newest value of each of its metrics, by name. Empty for an unknown device.
    ///
    /// The answer ends before the first device that would take it past `scan.bytes_max`, so it may have none.
    async fn read_latest(&self, scan: LatestScan) -> Result<Vec<Vec<Latest>>, Error>;

    /// Up to `limit` devices whose ids start with `prefix` and sort after `after`, in byte order.
    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error>;

    /// For each id, its device if that has ever been written.
    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error>;

    /// Like [`devices`](Self::devices) with no prefix, for a caller that needs no `last_seen`.
    async fn device_ids(&self, after: Option<&str>, limit: usize) -> Result<Vec<Arc<str>>, Error> {
        Ok(self.devices("", after, limit).await?.into_iter().map(|device| device.id).collect())
    }

    /// On a shared store, each item is one look at what has been written to the device since the look before.
    /// The first has what was written lately. Other stores have no items.
    fn watch(&self, _device: Arc<str>) -> BoxStream<'static, Result<Written, Error>> {
        stream::empty().boxed()
    }

    /// Stores one write and waits for it.
    async fn write(&self, write: Write) -> Result<(), Error> {
        self.submit(write).await.await
    }

    /// Like [`read_latest`](Self::read_latest), in unbounded memory.
    async fn latest_with(
        &self,
        devices: Vec<Arc<str>>,
        partial: Option<Partial>,
    ) -> Result<Vec<Vec<Latest>>, Error> {
        self.read_latest(LatestScan { partial, ..LatestScan::new(devices) }).await
    }

    /// The metrics of which a device has points, sorted, each with its newest time. No loss makes it fail.
    async fn latest_times(&self, device: &str) -> Result<Vec<(Arc<str>, i64)>, Error> {
        let (scan, partial) = (LatestScan::new(vec![device.into()]), Some(Partial::default()));
        let latest = self.read_latest(LatestScan { omits_values: true, partial, ..scan }).await?;
        Ok(latest.into_iter().flatten().map(|one| (one.metric, one.time)).collect())
    }

    /// Like [`latest_with`](Self::latest_with), and never partial.
    async fn latest(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Latest>>, Error> {
        self.latest_with(devices, None).await
    }

    /// One device, if it has ever been written.
    async fn device(&self, id: &str) -> Result<Option<Device>, Error> {
        Ok(self.devices_by_id(vec![id.into()]).await?.pop().flatten())
    }

    /// Adds the values of each ascending scan to its aggregator. Dropping this future stops the work.
    ///
    /// Devices with few points cost least in calls of some thousands whose ids are neighbours.
    async fn aggregate_each(
        &self,
        jobs: Vec<(Scan, Aggregator)>,
    ) -> Result<Vec<Aggregator>, Error> {
        let each = stream::iter(jobs).map(|(scan, sums)| sums.add_chunks(self.scan(scan)));
        each.buffered(SCANS_IN_FLIGHT).try_collect().await
    }

    /// Like [`aggregate_each`](Self::aggregate_each), for one device.
    async fn aggregate(&self, scan: Scan, aggregator: Aggregator) -> Result<Aggregator, Error> {
        let only = self.aggregate_each(vec![(scan, aggregator)]).await?.pop();
        only.ok_or_else(|| Error::unavailable("an aggregate had no answer"))
    }

    /// For each id, the names of its metrics, sorted. Those whose points are all gone may be among them.
    /// No loss makes it fail.
    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error>;

    /// How many devices there are. Those that come or go meanwhile may or may not count.
    async fn device_count(&self) -> Result<u64, Error> {
        let (mut count, mut after) = (0, None);
        loop {
            let mut page = self.device_ids(after.as_deref(), DEVICES_PER_PAGE).await?;
            count += page.len() as u64;
            let Some(last) = page.pop() else { return Ok(count) };
            after = Some(last);
        }
    }

    /// Up to `limit` ids after `after`, in byte order, of the devices that have no point from `before` on.
    ///
    /// Those are what `Admin::expire` would remove. Drop what else is kept of them
    /// first, so that a crash in between leaves nothing behind.
    async fn expiring_devices(
        &self,
        before: i64,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Arc<str>>, Error> {
        let (mut found, mut after) = (Vec::new(), after.map(Arc::<str>::from));
        while found.len() < limit {
            let page = self.devices("", after.as_deref(), DEVICES_PER_PAGE).await?;
            let ids = Vec::from_iter(page.into_iter().map(|device| device.id));
            let Some(last) = ids.last() else { break };
            after = Some(last.clone());
            let scan = LatestScan { omits_values: true, ..LatestScan::new(ids.clone()) };
            let latest = self.read_latest(scan).await?;
            let is_old = |values: &[Latest]| values.iter().all(|value| value.time < before);
            let old = ids.into_iter().zip(latest).filter(|(_, values)| is_old(values));
            found.extend(old.map(|(id, _)| id));
        }
        found.truncate(limit);
        Ok(found)
    }
}
