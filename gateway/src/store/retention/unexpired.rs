//! The points as queries see them: a point is gone the moment it expires, whenever it is erased.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryFutureExt};
use saltline_engine::aggregate::Aggregator;
use saltline_engine::{
    ChunkStream, Commit, Device, Error, Latest, LatestScan, Points, Scan, Write, Written,
};

use super::Retention;
use crate::base::time;

pub struct UnexpiredView(pub Arc<Retention>);

impl UnexpiredView {
    async fn narrow(&self, scans: impl Iterator<Item = &mut Scan>) -> Result<(), Error> {
        let kept = self.0.kept_by_all(time::now());
        let old = Vec::from_iter(scans.filter(|scan| scan.times.start < kept));
        if !old.is_empty() {
            let oldest = self
                .0
                .oldest_of_each(&Vec::from_iter(old.iter().map(|scan| &*scan.device)))
                .await?;
            old.into_iter()
                .zip(oldest)
                .for_each(|(scan, oldest)| scan.times.start = scan.times.start.max(oldest));
        }
        Ok(())
    }
}

// The engines are faster at `aggregate` and `metric_names` than the default methods.
#[async_trait]
impl Points for UnexpiredView {
    fn scan(&self, mut scan: Scan) -> ChunkStream {
        if scan.times.start >= self.0.kept_by_all(time::now()) {
            return self.0.engine.scan(scan);
        }
        let view = Self(self.0.clone());
        let chunks = async move {
            view.narrow(std::iter::once(&mut scan)).await?;
            Ok(view.0.engine.scan(scan))
        };
        chunks.try_flatten_stream().boxed()
    }

    async fn aggregate(&self, mut scan: Scan, aggregator: Aggregator) -> Result<Aggregator, Error> {
        self.narrow(std::iter::once(&mut scan)).await?;
        self.0.engine.aggregate(scan, aggregator).await
    }

    async fn aggregate_each(
        &self,
        mut jobs: Vec<(Scan, Aggregator)>,
    ) -> Result<Vec<Aggregator>, Error> {
        let scans = Vec::from_iter(jobs.iter_mut().map(|(scan, _)| scan));
        self.narrow(scans.into_iter()).await?;
        self.0.engine.aggregate_each(jobs).await
    }

    async fn read_latest(&self, scan: LatestScan) -> Result<Vec<Vec<Latest>>, Error> {
        let (devices, kept) = (scan.devices.clone(), self.0.kept_by_all(time::now()));
        let mut latest = self.0.engine.read_latest(scan).await?;
        let each = devices.iter().map(|id| &**id).zip(&mut latest);
        let (ids, old): (Vec<_>, Vec<_>) =
            each.filter(|(_, values)| values.iter().any(|value| value.time < kept)).unzip();
        if !ids.is_empty() {
            for (values, oldest) in old.into_iter().zip(self.0.oldest_of_each(&ids).await?) {
                values.retain(|value| value.time >= oldest);
            }
        }
        Ok(latest)
    }

    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error> {
        self.0.engine.metric_names(devices).await
    }

    async fn device_count(&self) -> Result<u64, Error> {
        self.0.engine.device_count().await
    }

    async fn expiring_devices(
        &self,
        before: i64,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Arc<str>>, Error> {
        self.0.engine.expiring_devices(before, after, limit).await
    }

    async fn submit(&self, write: Write) -> Commit {
        self.0.engine.submit(write).await
    }

    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        self.0.engine.devices(prefix, after, limit).await
    }

    async fn device_ids(&self, after: Option<&str>, limit: usize) -> Result<Vec<Arc<str>>, Error> {
        self.0.engine.device_ids(after, limit).await
    }

    fn watch(&self, device: Arc<str>) -> BoxStream<'static, Result<Written, Error>> {
        self.0.engine.watch(device)
    }

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        self.0.engine.devices_by_id(ids).await
    }
}
