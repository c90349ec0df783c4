use std::ops::Range;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::model::{CatalogChange, CatalogEntry, Error, Order};

const READS_IN_FLIGHT: usize = 16;
/// Until it is known how large the entries of a page are.
const FIRST_READ_ENTRIES: usize = 16;

/// An ordered map of bytes, for everything that is not a point.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// Stores [`Write::to_catalog`](crate::model::Write::to_catalog), after the writes that were submitted before.
    async fn catalog_write(&self, changes: Vec<CatalogChange>) -> Result<(), Error>;

    /// Up to `limit` entries with keys in `keys`, in byte order.
    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error>;

    /// The first entries of `keys`: up to `limit`, ending with the one that brings them to `bytes`.
    async fn catalog_page(
        &self,
        mut keys: Range<Vec<u8>>,
        limit: usize,
        bytes: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        let (mut page, mut taken, mut largest) = (Vec::<CatalogEntry>::new(), 0, 1);
        let mut step = FIRST_READ_ENTRIES.min(limit);
        while step > 0 && !keys.is_empty() {
            let entries = self.catalog_scan(keys.clone(), Order::Ascending, step).await?;
            let last = entries.get(step - 1);
            keys.start = last.map_or(keys.end.clone(), |last| [&last.key[..], &[0]].concat());
            for entry in entries {
                (taken, largest) = (taken + entry.bytes(), entry.bytes().max(largest));
                page.push(entry);
                if taken >= bytes {
                    return Ok(page);
                }
            }
            step =
                bytes.saturating_sub(taken).div_ceil(largest).min(8 * step).min(limit - page.len());
        }
        Ok(page)
    }

    /// All entries of each range, in byte order.
    async fn catalog_scan_each(
        &self,
        ranges: Vec<Range<Vec<u8>>>,
    ) -> Result<Vec<Vec<CatalogEntry>>, Error> {
        let reads =
            stream::iter(ranges).map(|keys| self.catalog_scan(keys, Order::Ascending, usize::MAX));
        reads.buffered(READS_IN_FLIGHT).try_collect().await
    }

    /// The value of one key.
    async fn catalog_get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let keys = key.to_vec()..[key, &[0]].concat();
        Ok(self.catalog_scan(keys, Order::Ascending, 1).await?.pop().map(|entry| entry.value))
    }
}
