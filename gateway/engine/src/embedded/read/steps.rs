//! Running queries on a few threads, in turns. However many there are, acknowledgements get their share
//! of the processor, and no thread waits for a slow reader.

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use saltline_sdk::RowKey;
use tokio::sync::Semaphore;

use super::checked::Checked;
use crate::aggregate::Aggregator;
use crate::embedded::cursor::{Effort, aggregate_step, scan_step};
use crate::embedded::store::Store;
use crate::model::{ChunkStream, Error, Scan};

#[derive(Clone)]
pub struct Readers {
    store: Arc<Store>,
    turns: Arc<Semaphore>,
    threads: usize,
}

/// One device of an aggregate.
struct Job {
    /// Its place in the answer.
    place: usize,
    scan: Arc<Scan>,
    cursor: Checked,
    aggregator: Aggregator,
}

/// One thread's part of an aggregate.
#[derive(Default)]
struct Share {
    current: Option<Job>,
    done: Vec<(usize, Aggregator)>,
}

impl Readers {
    pub fn new(store: Arc<Store>) -> Self {
        // Two even on one core, so that a read that waits for the disk does not stop all others.
        let threads = std::thread::available_parallelism().map_or(2, usize::from).max(2);
        Self { store, turns: Arc::new(Semaphore::new(threads)), threads }
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        step: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = self.turns.clone().acquire_owned().await;
        let step = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            step()
        });
        step.await.map_err(Error::unavailable)?
    }

    pub fn scan(&self, scan: Scan) -> ChunkStream {
        let (readers, wanted, scan) =
            (self.clone(), scan.limit.unwrap_or(usize::MAX), Arc::new(scan));
        let start = (Checked::new(self.store.clone(), scan.clone()), wanted);
        let step = move |progress: Option<(Checked, usize)>| {
            let (readers, scan) = (readers.clone(), scan.clone());
            async move {
                let Some((mut cursor, wanted)) = progress else { return Ok::<_, Error>(None) };
                let step = readers.in_turn(move || {
                    let (chunks, more) = scan_step(&mut cursor, &scan, wanted)?;
                    let points: usize = chunks.iter().map(|chunk| chunk.len()).sum();
                    let progress = more.then(|| (cursor, wanted - points));
                    Ok(Some((stream::iter(chunks).map(Ok), progress)))
                });
                step.await
            }
        };
        stream::try_unfold(Some(start), step).try_flatten().boxed()
    }

    pub async fn aggregate_each(
        &self,
        jobs: Vec<(Scan, Aggregator)>,
    ) -> Result<Vec<Aggregator>, Error> {
        let threads = self.threads.min(jobs.len());
        let mut jobs = jobs
            .into_iter()
            .enumerate()
            .map(|(place, (scan, aggregator))| {
                let scan = Arc::new(scan);
                Job {
                    place,
                    cursor: Checked::new(self.store.clone(), scan.clone()),
                    scan,
                    aggregator,
                }
            })
            .collect_vec();
        // Devices that share a page then follow each other, and it is read once.
        jobs.sort_by_cached_key(|job| (RowKey::salt(&job.scan.device), job.scan.device.len()));
        let waiting = Arc::new(Mutex::new(jobs.into_iter()));
        let shares = try_join_all((0..threads).map(|_| self.work_off(&waiting))).await?;
        let done = shares.into_iter().flatten().sorted_unstable_by_key(|(place, _)| *place);
        Ok(done.map(|(_, aggregator)| aggregator).collect())
    }

    async fn work_off(
        &self,
        waiting: &Arc<Mutex<std::vec::IntoIter<Job>>>,
    ) -> Result<Vec<(usize, Aggregator)>, Error> {
        let mut share = Share::default();
        loop {
            let waiting = waiting.clone();
            share = self.in_turn(move || share.step(&waiting).map(|()| share)).await?;
            if share.current.is_none() {
                return Ok(share.done);
            }
        }
    }
}

impl Share {
    /// It ends with no current job only if none is waiting.
    fn step(&mut self, waiting: &Mutex<std::vec::IntoIter<Job>>) -> Result<(), Error> {
        let mut effort = Effort::default();
        while let Some(mut job) = self.current.take().or_else(|| waiting.lock().next()) {
            if aggregate_step(&mut job.cursor, &job.scan, &mut job.aggregator, &mut effort)? {
                self.current = Some(job);
                break;
            }
            self.done.push((job.place, job.aggregator));
        }
        Ok(())
    }
}
