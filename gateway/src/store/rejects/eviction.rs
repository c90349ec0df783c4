//! Keeping the reject log within its capacity, at the cost of whoever fills it.
//!
//! Everything is worked out from the catalog, so several gateways can share one log.

use foldhash::HashMap;
use futures_util::TryStreamExt;
use saltline_engine::{CatalogChange, CatalogEntry, Engine, Error, Order, Write};

use super::record::{self, GROUPINGS, IndexEntry};
use crate::base::time;
use crate::store::keys;

const ENTRIES_PER_READ: usize = 10_000;
/// After this long, no other gateway still adds a count for that time.
const SHARED_SETTLED_NANOS: i64 = 3_600_000_000_000;

/// Drops the oldest rejects of the noisiest senders or topics until the log is within `target` bytes.
pub(super) async fn shrink_to(engine: &dyn Engine, target: u64) -> Result<(), Error> {
    // Writes take effect in order, so after this the index shows every reject that was submitted.
    engine.write(Write::default()).await?;
    let oldest_first =
        || Box::pin(record::index(engine, i64::MAX, Order::Ascending, ENTRIES_PER_READ));
    let (mut index, mut usage) = (oldest_first(), <[HashMap<u16, u64>; GROUPINGS]>::default());
    while let Some(entries) = index.try_next().await? {
        for (entry, grouping) in itertools::iproduct!(&entries, 0..GROUPINGS) {
            *usage[grouping].entry(entry.groups[grouping]).or_default() += entry.bytes;
        }
    }
    let mut excess = usage[0].values().sum::<u64>().saturating_sub(target);
    // A noisy device may reconnect under new client ids, and a broker may carry one noisy branch of
    // topics among many. The narrowest grouping is chosen in which cutting the large groups is enough.
    let levels =
        usage.each_ref().map(|usage| level_that_frees(usage.values().copied().collect(), excess));
    let large = levels[GROUPINGS - 1].min(target / 10);
    let grouping = levels.iter().position(|&level| level >= large).unwrap_or(GROUPINGS - 1);

    let mut index = oldest_first();
    while excess > 0
        && let Some(entries) = index.try_next().await?
    {
        let mut evicted = Vec::new();
        for entry in entries {
            let used = usage[grouping].entry(entry.groups[grouping]).or_default();
            if excess > 0 && *used > levels[grouping] {
                *used = used.saturating_sub(entry.bytes);
                excess = excess.saturating_sub(entry.bytes);
                evicted.push(entry);
            }
        }
        if let count @ 1.. = evicted.len() {
            let mut changes: Vec<_> = evicted.iter().flat_map(IndexEntry::removal).collect();
            // Unlike one counter, a key for each eviction needs no lock between gateways.
            changes.push(CatalogChange::put(
                keys::timed(keys::EVICTED, time::now()),
                count.to_string(),
            ));
            engine.catalog_write(changes).await?;
            tracing::warn!(
                "the reject log is full: evicted {count} of the noisiest sender's oldest"
            );
        }
    }
    join_counts(engine).await
}

/// Replaces the counts of past evictions with their sum. Gateways that do so at once write the same.
async fn join_counts(engine: &dyn Engine) -> Result<(), Error> {
    let whole_hours = time::now() / SHARED_SETTLED_NANOS * SHARED_SETTLED_NANOS;
    let end = if engine.is_shared() { whole_hours - SHARED_SETTLED_NANOS } else { i64::MAX };
    let range = keys::EVICTED.to_vec()..keys::timed(keys::EVICTED, end.max(0));
    let counts = engine.catalog_scan(range, Order::Ascending, usize::MAX).await?;
    let [first, others @ ..] = &counts[..] else { return Ok(()) };
    if others.is_empty() {
        return Ok(());
    }
    let joined = CatalogChange::put(&*first.key, sum(&counts).to_string());
    let removals = others.iter().map(|entry| CatalogChange::remove(&*entry.key));
    engine.catalog_write(removals.chain([joined]).collect()).await
}

/// The highest level such that cutting every group down to it frees `excess` bytes.
fn level_that_frees(mut usage: Vec<u64>, excess: u64) -> u64 {
    usage.sort_unstable_by(|left, right| right.cmp(left));
    let mut above = 0;
    for (rank, bytes) in usage.iter().enumerate() {
        above += bytes;
        let level = above.saturating_sub(excess) / (rank as u64 + 1);
        if above >= excess && usage.get(rank + 1).is_none_or(|&next| level >= next) {
            return level;
        }
    }
    0
}

pub(super) async fn evicted(engine: &dyn Engine) -> Result<u64, Error> {
    Ok(sum(&engine.catalog_scan(keys::under(keys::EVICTED), Order::Ascending, usize::MAX).await?))
}

fn sum(counts: &[CatalogEntry]) -> u64 {
    let count = |entry: &CatalogEntry| str::from_utf8(&entry.value).ok()?.parse::<u64>().ok();
    counts.iter().filter_map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_groups_pay_first() {
        assert_eq!(level_that_frees(vec![10, 100, 5], 30), 70);
        assert_eq!(level_that_frees(vec![80, 100, 5], 40), 70);
        assert_eq!(level_that_frees(vec![10, 10], 20), 0);
    }
}
