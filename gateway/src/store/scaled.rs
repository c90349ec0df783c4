//! The times in which a metric has been scaled by a factor and an offset, so that none is scaled twice.

use std::ops::Range;

use itertools::Itertools;
use saltline_engine::{Catalog, CatalogChange, Error, Order};

use super::Format;
use super::keys::{self, Key};
use crate::base::scale::Scale;

const FORMAT: Format = Format { version: 1, name: "the record of a scaling" };

pub struct Scaled {
    key: Key,
    /// Sorted, and apart.
    times: Vec<Range<i64>>,
}

impl Scaled {
    pub async fn read(
        catalog: &dyn Catalog,
        device: &str,
        metric: &str,
        scale: Scale,
    ) -> Result<Self, Error> {
        // Adding 0 makes -0 the same as 0.
        let [factor, offset] = [scale.factor, scale.offset + 0.0].map(f64::to_be_bytes);
        Self::at(catalog, [&keys::scaled(device, Some(metric))[..], &factor, &offset].concat())
            .await
    }

    async fn at(catalog: &dyn Catalog, key: Key) -> Result<Self, Error> {
        Ok(Self { times: FORMAT.get_json(catalog, &key).await?.unwrap_or_default(), key })
    }

    pub fn contains(&self, time: i64) -> bool {
        let next = self.times.get(self.times.partition_point(|times| times.end <= time));
        next.is_some_and(|times| times.contains(&time))
    }

    pub fn with(self, more: impl IntoIterator<Item = Range<i64>>) -> CatalogChange {
        let all = self.times.into_iter().chain(more).sorted_by_key(|times| times.start);
        let joined = all.coalesce(|one, next| match next.start <= one.end {
            true => Ok(one.start..one.end.max(next.end)),
            false => Err((one, next)),
        });
        FORMAT.put_json(self.key, &joined.collect_vec())
    }

    pub fn without(&mut self, cut: &Range<i64>) -> CatalogChange {
        let parts =
            |it: &Range<i64>| [it.start..it.end.min(cut.start), it.start.max(cut.end)..it.end];
        self.times = self.times.iter().flat_map(parts).filter(|part| !part.is_empty()).collect();
        FORMAT.put_json(self.key.clone(), &self.times)
    }
}

/// For a rename: adds the records under one [prefix](keys::scaled) to those under another, as far as they are within `times`.
pub async fn copy(
    catalog: &dyn Catalog,
    from: &[u8],
    to: &[u8],
    times: &Range<i64>,
) -> Result<(), Error> {
    for entry in catalog.catalog_scan(keys::under(from), Order::Ascending, usize::MAX).await? {
        let target = Scaled::at(catalog, [to, &entry.key[from.len()..]].concat()).await?;
        let all = FORMAT.json::<Vec<Range<i64>>>(&entry.value)?.into_iter();
        let within = all
            .map(|it| it.start.max(times.start)..it.end.min(times.end))
            .filter(|it| !it.is_empty());
        catalog.catalog_write(vec![target.with(within)]).await?;
    }
    Ok(())
}
