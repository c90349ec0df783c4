//! Keeping the reject log within its capacity, at the cost of whoever fills it.
//!
//! Everything is worked out from the catalog, so several gateways can share one log.

use std::ops::ControlFlow;

use foldhash::HashMap;
use saltline_engine::{CatalogChange, Engine, Error, Order, Write};

use super::record::{self, GROUPINGS, IndexEntry, Reject};
use crate::time;

const ENTRIES_PER_READ: usize = 10_000;
/// Each eviction adds a key under this with its count. Unlike one counter, that needs no lock between gateways.
const EVICTED_PREFIX: &[u8] = b"reject-evicted/";
const EVICTED_END: &[u8] = b"reject-evicted0";

/// Drops the oldest rejects of the noisiest senders or topics until the log is within `target` bytes.
pub(super) async fn shrink_to(engine: &dyn Engine, target: u64) -> Result<(), Error> {
    // Writes take effect in order, so after this the index shows every reject that was submitted.
    engine.write(Write::default()).await?;
    let mut total = 0;
    walk(engine, |entries| {
        total += entries.iter().map(|entry| entry.bytes).sum::<u64>();
        ControlFlow::Continue(Vec::new())
    })
    .await?;
    let mut excess = total.saturating_sub(target);
    if excess == 0 {
        return Ok(());
    }

    let mut usage: [HashMap<u16, u64>; GROUPINGS] = Default::default();
    walk(engine, |entries| {
        for entry in entries {
            usage
                .iter_mut()
                .zip(entry.groups)
                .for_each(|(usage, group)| *usage.entry(group).or_default() += entry.bytes);
        }
        ControlFlow::Continue(Vec::new())
    })
    .await?;
    // A noisy device may reconnect under new client ids, and a broker may carry one noisy branch of
    // topics among many. The narrowest grouping is blamed in which cutting the large groups is enough.
    let levels =
        usage.each_ref().map(|usage| level_that_frees(usage.values().copied().collect(), excess));
    let large = levels[GROUPINGS - 1].min(target / 10);
    let blamed = levels.iter().position(|&level| level >= large).unwrap_or(GROUPINGS - 1);

    walk(engine, |entries| {
        let mut doomed = Vec::new();
        for entry in entries {
            let used = usage[blamed].entry(entry.groups[blamed]).or_default();
            if excess > 0 && *used > levels[blamed] {
                *used = used.saturating_sub(entry.bytes);
                excess = excess.saturating_sub(entry.bytes);
                doomed.push(entry.at);
            }
        }
        if excess == 0 { ControlFlow::Break(doomed) } else { ControlFlow::Continue(doomed) }
    })
    .await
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

/// Shows the index to `visit`, oldest first, and evicts the rejects whose times it returns.
async fn walk(
    engine: &dyn Engine,
    mut visit: impl FnMut(&[IndexEntry]) -> ControlFlow<Vec<i64>, Vec<i64>>,
) -> Result<(), Error> {
    let mut from = 0;
    loop {
        let entries =
            record::index(engine, from..i64::MAX, Order::Ascending, ENTRIES_PER_READ).await?;
        let Some(last) = entries.last() else { return Ok(()) };
        from = last.at + 1;
        let verdict = visit(&entries);
        let (ControlFlow::Break(doomed) | ControlFlow::Continue(doomed)) = &verdict;
        if !doomed.is_empty() {
            let mut changes: Vec<_> = doomed.iter().flat_map(|&at| Reject::removal(at)).collect();
            let key = [EVICTED_PREFIX, &time::now().to_be_bytes()].concat();
            changes.push(CatalogChange::put(key, doomed.len().to_string()));
            engine.write(Write::to_catalog(changes)).await?;
            tracing::warn!(
                "the reject log is full: evicted {} of the noisiest sender's oldest",
                doomed.len()
            );
        }
        if verdict.is_break() {
            return Ok(());
        }
    }
}

pub(super) async fn evicted(engine: &dyn Engine) -> Result<u64, Error> {
    let counts = engine
        .catalog_scan(EVICTED_PREFIX.into()..EVICTED_END.into(), Order::Ascending, usize::MAX)
        .await?;
    Ok(counts
        .iter()
        .filter_map(|entry| str::from_utf8(&entry.value).ok()?.parse::<u64>().ok())
        .sum())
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
