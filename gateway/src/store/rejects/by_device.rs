//! The index of rejects by device. It may name too many, and is trusted only while it follows today's rules.

use std::sync::atomic::Ordering;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use saltline_engine::encoding::Malformed;
use saltline_engine::{CatalogChange, CatalogEntry, Error, Order};

use super::log::{READS_AT_ONCE, REJECTS_PER_PAGE, RejectLog, page_length};
use super::{Listing, Reject, record};
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "the rules of the reject log's index" };

/// The digest of the rules, and the length of the damage report. Damage may have cost entries.
pub struct Basis(u64, usize);

impl RejectLog {
    /// `None` if the index follows `rules` already. Otherwise list every reject, and call [`end_listing`](Self::end_listing).
    pub async fn begin_listing(&self, rules: u64) -> Result<Option<Basis>, Error> {
        if self.is_listed() {
            return Ok(None);
        }
        let (engine, damage) = (&*self.engine, self.engine.damage().len());
        let stored = FORMAT.get_json(engine, keys::REJECT_RULES).await?;
        // Other gateways may have had other rules.
        if stored == Some((rules, damage)) && !engine.is_shared() {
            self.listed_with_damage.store(damage, Ordering::Relaxed);
            return Ok(None);
        }
        engine
            .catalog_write(Vec::from_iter(
                stored.map(|_| CatalogChange::remove(keys::REJECT_RULES)),
            ))
            .await?;
        Ok(Some(Basis(rules, damage)))
    }

    pub async fn end_listing(&self, Basis(rules, damage): Basis) -> Result<(), Error> {
        self.listed_with_damage.store(damage, Ordering::Relaxed);
        self.engine.catalog_write(vec![FORMAT.put_json(keys::REJECT_RULES, &(rules, damage))]).await
    }

    /// For when the rules change.
    pub fn forget_listing(&self) {
        self.listed_with_damage.store(usize::MAX, Ordering::Relaxed);
    }

    fn is_listed(&self) -> bool {
        self.listed_with_damage.load(Ordering::Relaxed) == self.engine.damage().len()
    }

    /// Every reject that may hold readings of `device`, a page at a time.
    pub fn pages_of<'a>(&'a self, device: &str) -> BoxStream<'a, Result<Vec<Reject>, Error>> {
        // Broken JSON is listed under what stands between its quotes, which such an id is not.
        if !self.is_listed() || device.contains(['"', '\\']) {
            return self.pages(None);
        }
        let pages = |listing| {
            stream::try_unfold(Some(i64::MAX), move |end| async move {
                let Some(end) = end else { return Ok(None) };
                self.page_under(listing, end).await
            })
        };
        // What has both listings is shown twice, and the second time as the first has left it.
        pages(Listing::of(device.as_bytes())).chain(pages(Listing::ANY_DEVICE)).boxed()
    }

    /// With the `end` of the next page.
    async fn page_under(
        &self,
        listing: Listing,
        end: i64,
    ) -> Result<Option<(Vec<Reject>, Option<i64>)>, Error> {
        let (engine, times) =
            (&*self.engine, self.times_under(listing, end, REJECTS_PER_PAGE).await?);
        let Some(&oldest) = times.last() else { return Ok(None) };
        let mut entries = record::index_at(engine, &times).await?;
        let length = page_length(&entries, REJECTS_PER_PAGE);
        let next = if length < entries.len() { entries[length - 1].at } else { oldest };
        entries.truncate(length);
        let reads = Vec::from_iter(entries.chunks(1).map(|one| record::read(engine, one)));
        Ok(Some((stream::iter(reads).buffered(READS_AT_ONCE).try_concat().await?, Some(next))))
    }

    /// Whether a replay, by these rules or by added ones, could find readings of `device` that arrived before `end`.
    pub(super) async fn may_hold(&self, device: &str, end: i64) -> Result<bool, Error> {
        let mut all = Box::pin(record::index(&*self.engine, end, Order::Descending, 1));
        if all.try_next().await?.is_none_or(|entries| entries.is_empty()) {
            return Ok(false);
        }
        // On a shared store a replay also needs the notes to bring a deleted device back to the list.
        if !self.is_listed() || self.engine.is_shared() {
            return Ok(true);
        }
        for listing in [Listing::NO_RULE, Listing::ANY_DEVICE, Listing::of(device.as_bytes())] {
            if !self.times_under(listing, end, 1).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Newest first.
    async fn times_under(
        &self,
        listing: Listing,
        end: i64,
        limit: usize,
    ) -> Result<Vec<i64>, Error> {
        let range = keys::listed_reject(listing.0, 0)..keys::listed_reject(listing.0, end.max(0));
        let time = |entry: &CatalogEntry| Ok(keys::time_of(&entry.key).ok_or(Malformed)?);
        self.engine.catalog_scan(range, Order::Descending, limit).await?.iter().map(time).collect()
    }
}
