//! The engine as queries see it: a point is gone the moment it expires, whenever it is erased.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use saltline_engine::aggregate::Tally;
use saltline_engine::embedded::Backup;
use saltline_engine::{
    CatalogEntry, ChunkStream, Commit, Device, Engine, Error, Latest, Order, Scan, Write,
};

use super::Retention;
use crate::time;

pub struct Hiding(pub Arc<Retention>);

impl Hiding {
    fn unexpired(&self, scan: Scan) -> Scan {
        Scan {
            times: scan.times.start.max(self.0.oldest_kept(time::now()))..scan.times.end,
            ..scan
        }
    }
}

// A default method would be right but slow, so every one is passed on.
#[deny(clippy::missing_trait_methods)]
#[async_trait]
impl Engine for Hiding {
    fn scan(&self, scan: Scan) -> ChunkStream {
        self.0.engine.scan(self.unexpired(scan))
    }

    async fn tally(&self, scan: Scan, tally: Tally) -> Result<Tally, Error> {
        self.0.engine.tally(self.unexpired(scan), tally).await
    }

    async fn latest(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Latest>>, Error> {
        let mut latest = self.0.engine.latest(devices).await?;
        let oldest_kept = self.0.oldest_kept(time::now());
        latest.iter_mut().for_each(|values| values.retain(|value| value.time >= oldest_kept));
        Ok(latest)
    }

    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error> {
        self.0.engine.metric_names(devices).await
    }

    async fn submit(&self, write: Write) -> Commit {
        self.0.engine.submit(write).await
    }

    async fn write(&self, write: Write) -> Result<(), Error> {
        self.0.engine.write(write).await
    }

    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        self.0.engine.devices(prefix, after, limit).await
    }

    async fn device(&self, id: &str) -> Result<Option<Device>, Error> {
        self.0.engine.device(id).await
    }

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        self.0.engine.devices_by_id(ids).await
    }

    async fn catalog_get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.0.engine.catalog_get(key).await
    }

    async fn catalog_scan_each(
        &self,
        ranges: Vec<Range<Vec<u8>>>,
    ) -> Result<Vec<Vec<CatalogEntry>>, Error> {
        self.0.engine.catalog_scan_each(ranges).await
    }

    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        self.0.engine.catalog_scan(keys, order, limit).await
    }

    async fn delete(&self, device: &str, times: Range<i64>) -> Result<(), Error> {
        self.0.engine.delete(device, times).await
    }

    async fn expire(&self, before: i64) -> Result<(), Error> {
        self.0.engine.expire(before).await
    }

    async fn backup(&self) -> Result<Backup, Error> {
        self.0.engine.backup().await
    }

    async fn ready(&self) -> Result<(), Error> {
        self.0.engine.ready().await
    }

    async fn close(&self) -> Result<(), Error> {
        self.0.engine.close().await
    }

    fn is_shared(&self) -> bool {
        self.0.engine.is_shared()
    }

    fn damage(&self) -> Vec<String> {
        self.0.engine.damage()
    }
}
