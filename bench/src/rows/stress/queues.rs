//! The catalog under a broker's load: retained messages that are replaced, and queues that come and go.

use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::{Admin, Catalog, CatalogChange};

use super::tools::{MB, wait_until};
use crate::base::figure::{count, rounded};
use crate::base::process::{cpu_seconds, disk_bytes};
use crate::load::Latency;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::Runner;

const QUEUES: u32 = 100_000;
const MESSAGE: [u8; 100] = [1; 100];
/// So many are queued, removed and retained in each write.
const MESSAGES_PER_WRITE: u32 = 200;
const DISK_RATIO_MAX: f64 = 3.0;
const WRITE_EVERY: Duration = Duration::from_millis(5);

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (folder, runtime) = (config.scratch()?, tokio::runtime::Runtime::new()?);
    let store = runtime.block_on(Embedded::open(&folder, Options::default()))?;
    let write = |changes: Vec<_>| anyhow::Ok(runtime.block_on(store.catalog_write(changes))?);
    let (retained, backlog) = (config.count(1_000_000, 1000), config.count(500_000, 1000));
    let retain = |topic: u32| CatalogChange::put(format!("retained/{topic}"), MESSAGE);
    for some in &(0..retained).chunks(1000) {
        write(some.map(retain).collect())?;
    }
    runtime.block_on(store.checkpoint())?;
    let live = disk_bytes(folder.path())? as f64;

    let key = |number: u32| format!("queue/{:06}/{number:010}", number % QUEUES);
    let (messages, own) = (4 * backlog, "/proc/self".as_ref());
    let (started, cpu_before, mut acks) = (Instant::now(), cpu_seconds(own)?, Latency::default());
    for (turn, some) in (0..).zip(&(0..messages + backlog).chunks(MESSAGES_PER_WRITE as usize)) {
        let changes = some.flat_map(|number| {
            let puts =
                || [CatalogChange::put(key(number), MESSAGE), retain(fastrand::u32(..retained))];
            let puts = (number < messages).then(puts).into_iter().flatten();
            puts.chain(number.checked_sub(backlog).map(key).map(CatalogChange::remove))
        });
        let changes = Vec::from_iter(changes);
        std::thread::sleep((WRITE_EVERY * turn).saturating_sub(started.elapsed()));
        acks.time(|| write(changes))?;
    }
    let micros = (cpu_seconds(own)? - cpu_before) * 1e6 / f64::from(3 * messages);
    runtime.block_on(store.checkpoint())?;
    let ratio = || disk_bytes(folder.path()).map_or(f64::INFINITY, |bytes| bytes as f64 / live);
    let (_, gave_up) = wait_until(config, || ratio() <= DISK_RATIO_MAX);
    runtime.block_on(store.close())?;

    let work = format!("120,000 puts and removes a second, among {} entries", count(retained));
    runner.figure(("queues-cpu", work), (micros, "CPU µs each"), AtMost(5.0), "");
    let (row, p50) = (("queues-ack", "The longest write meanwhile"), rounded(acks.millis(0.5)));
    runner.figure(row, (acks.millis(1.0), "ms"), AtMost(250.0), format!("p50 {p50} ms"));
    let note = format!("{} MB live. {gave_up}", rounded(live / MB));
    let row = ("queues-disk", "Disk once the queues are empty");
    runner.figure(row, (ratio(), "× the live data"), AtMost(DISK_RATIO_MAX), note.trim_end());
    Ok(())
}

pub fn drain(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (entries, own) = (config.count(200_000, 1000), "/proc/self".as_ref());
    let micros = async |entries: u32| {
        let folder = config.scratch()?;
        let store = Embedded::open(&folder, Options::default()).await?;
        let put = |number| CatalogChange::put(format!("queue/{number:010}"), MESSAGE);
        store.catalog_write((0..entries).map(put).collect()).await?;
        store.checkpoint().await?;
        let (cpu_before, queue) = (cpu_seconds(own)?, b"queue/".to_vec()..b"queue0".to_vec());
        while let page @ [_, ..] = &store.catalog_page(queue.clone(), 100, usize::MAX).await?[..] {
            let removals = page.iter().map(|entry| CatalogChange::remove(&*entry.key));
            store.catalog_write(removals.collect()).await?;
        }
        let micros = (cpu_seconds(own)? - cpu_before) * 1e6 / f64::from(entries);
        store.close().await?;
        anyhow::Ok(micros)
    };
    let both = async { anyhow::Ok([micros(entries / 10).await?, micros(entries).await?]) };
    let both = tokio::runtime::Runtime::new()?.block_on(both)?;
    let work = format!("Emptying a queue of {}, always read from its start", count(entries));
    runner.growth(Row::new("queues-drain", work, "CPU µs an entry"), both);
    Ok(())
}
