//! The reject log by cause. Both questions are answered from the index, without reading payloads.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use saltline_engine::{Error, Order};

use super::record::{self, IndexEntry};
use super::{Page, RejectLog, page_length};

const ENTRIES_PER_READ: usize = 2000;
const READS_AT_ONCE: usize = 16;

pub struct Tally {
    pub count: u64,
    pub last_at: i64,
}

impl RejectLog {
    /// The whole log, counted by code.
    pub async fn tallies(&self) -> Result<BTreeMap<String, Tally>, Error> {
        let mut tallies = BTreeMap::new();
        let mut batches = pin!(self.index_before(i64::MAX));
        while let Some(entries) = batches.try_next().await? {
            for IndexEntry { code, at, .. } in entries {
                tallies.entry(code).or_insert(Tally { count: 0, last_at: at }).count += 1;
            }
        }
        Ok(tallies)
    }

    /// Up to `limit` rejects that have `code` and arrived before `cursor`, newest first.
    pub async fn page_with_code(
        &self,
        code: &str,
        cursor: Option<i64>,
        limit: usize,
    ) -> Result<Page, Error> {
        let mut found = Vec::new();
        let mut batches = pin!(self.index_before(cursor.unwrap_or(i64::MAX)));
        while found.len() <= limit {
            let Some(entries) = batches.try_next().await? else { break };
            found.extend(entries.into_iter().filter(|entry| entry.code == code));
        }
        let times: Vec<_> =
            found[..page_length(&found, limit)].iter().map(|entry| entry.at).collect();
        let next = times.last().copied().filter(|_| times.len() < found.len());
        let reads = stream::iter(times)
            .map(|at| record::read(&*self.engine, at..at + 1, Order::Descending))
            .buffered(READS_AT_ONCE);
        Ok(Page { rejects: reads.try_concat().await?, next })
    }

    /// Newest first, a batch at a time.
    fn index_before(&self, end: i64) -> impl Stream<Item = Result<Vec<IndexEntry>, Error>> {
        stream::try_unfold(end, move |end| async move {
            let entries =
                record::index(&*self.engine, 0..end, Order::Descending, ENTRIES_PER_READ).await?;
            let oldest = entries.last().map(|entry| entry.at);
            Ok(oldest.map(|oldest| (entries, oldest)))
        })
    }
}
