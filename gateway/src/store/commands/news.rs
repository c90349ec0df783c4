//! On a shared store, how a gateway hears of the commands that others have taken.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, Error, Order};

use super::Id;
use crate::base::limits::PAGE_MAX;
use crate::base::time;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "the news of a command" };
/// Each read goes back this far, for writes that were on their way and for clocks that differ.
const OVERLAP: Duration = Duration::from_secs(10);
const KEPT_FOR: Duration = Duration::from_secs(3600);
const ATTEMPTS: usize = 3;

#[derive(Default)]
pub struct News {
    /// The keys within the overlap that this gateway has written or read.
    known: Mutex<BTreeSet<keys::Key>>,
}

impl News {
    /// Comes after the command's own write, so that whoever reads it finds the command.
    pub async fn announce(&self, catalog: &dyn Catalog, device: &str, id: Id) {
        for _ in 0..ATTEMPTS {
            let (start, key) = (Instant::now(), [at(time::now()), id.bytes()].concat());
            self.known.lock().insert(key.clone());
            let written = catalog.catalog_write(vec![FORMAT.put(key, device.as_bytes())]).await;
            if written.is_ok() && start.elapsed() < OVERLAP / 2 {
                return;
            }
        }
        tracing::warn!(?device, %id, "other gateways may hear late of a command");
    }

    /// What is new since the read that began at `last`.
    pub async fn read(&self, catalog: &dyn Catalog, last: i64) -> Result<Vec<(String, Id)>, Error> {
        let start = at(last.min(time::now()) - time::nanos(OVERLAP));
        let range = start.clone()..keys::under(keys::COMMAND_NEWS).end;
        let entries = catalog.catalog_scan(range, Order::Ascending, usize::MAX).await?;
        let (mut known, mut news) = (self.known.lock(), Vec::new());
        *known = known.split_off(&start);
        for entry in entries.iter().filter(|entry| known.insert(entry.key.clone())) {
            let device = str::from_utf8(FORMAT.open(&entry.value)?.0).map_err(|_| Malformed)?;
            news.push((device.into(), Id::at_end_of(&entry.key)?));
        }
        Ok(news)
    }

    pub async fn erase_old(catalog: &dyn Catalog) -> Result<(), Error> {
        let mut range = at(0)..at(time::now() - time::nanos(KEPT_FOR));
        loop {
            let entries = catalog.catalog_scan(range.clone(), Order::Ascending, PAGE_MAX).await?;
            let Some(last) = entries.last() else { return Ok(()) };
            range.start = keys::only(last.key.clone()).end;
            let removal = entries.into_iter().map(|entry| CatalogChange::remove(entry.key));
            catalog.catalog_write(removal.collect()).await?;
        }
    }
}

fn at(time: i64) -> keys::Key {
    keys::timed(keys::COMMAND_NEWS, time.max(0))
}
