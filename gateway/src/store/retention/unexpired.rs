//! The points as queries see them: a point is gone the moment it expires, whenever it is erased.

use std::sync::Arc;

use async_trait::async_trait;
use saltline_engine::aggregate::Aggregator;
use saltline_engine::{
    ChunkStream, Commit, Device, Error, Latest, LatestScan, Points, Scan, Write,
};

use super::Retention;
use crate::base::time;

pub struct UnexpiredView(pub Arc<Retention>);

impl UnexpiredView {
    fn unexpired(&self, scan: Scan) -> Scan {
        let start = scan.times.start.max(self.0.oldest_kept(time::now()));
        Scan { times: start..scan.times.end, ..scan }
    }
}

// The engines are faster at `aggregate` and `metric_names` than the default methods.
#[async_trait]
impl Points for UnexpiredView {
    fn scan(&self, scan: Scan) -> ChunkStream {
        self.0.engine.scan(self.unexpired(scan))
    }

    async fn aggregate(&self, scan: Scan, aggregator: Aggregator) -> Result<Aggregator, Error> {
        self.0.engine.aggregate(self.unexpired(scan), aggregator).await
    }

    async fn aggregate_each(
        &self,
        jobs: Vec<(Scan, Aggregator)>,
    ) -> Result<Vec<Aggregator>, Error> {
        let jobs = jobs.into_iter().map(|(scan, aggregator)| (self.unexpired(scan), aggregator));
        self.0.engine.aggregate_each(jobs.collect()).await
    }

    async fn read_latest(&self, scan: LatestScan) -> Result<Vec<Vec<Latest>>, Error> {
        let mut latest = self.0.engine.read_latest(scan).await?;
        let oldest_kept = self.0.oldest_kept(time::now());
        latest.iter_mut().for_each(|values| values.retain(|value| value.time >= oldest_kept));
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

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        self.0.engine.devices_by_id(ids).await
    }
}
