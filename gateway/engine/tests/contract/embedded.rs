//! The suite on the embedded engine, and what only a local folder can suffer.

use std::fs;
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use saltline_engine::embedded::{Embedded, Options, restore, verify};
use saltline_engine::{CatalogChange, Engine, Error, Order, Scan, Write};
use tempfile::TempDir;

use crate::model::{SECOND, START, one_point, push, read};
use crate::suite::Backend;

struct Local {
    engine: Embedded,
    folder: TempDir,
}

/// Small enough that the suite's writes cause checkpoints and merges by themselves.
async fn open(folder: &Path) -> Result<Embedded, Error> {
    Embedded::open(folder, Options { memtable_bytes: 64 << 10, ..Options::default() }).await
}

impl Backend for Local {
    async fn create() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { engine: open(folder.path()).await.unwrap(), folder }
    }

    fn engine(&self) -> &dyn Engine {
        &self.engine
    }

    async fn restart(&mut self, clean: bool) {
        self.stop_and_open(clean, |_| ()).await;
        assert_eq!(self.engine.damage(), [""; 0]);
    }

    async fn checkpoint(&self) {
        self.engine.checkpoint().await.unwrap();
    }
}

contract_tests!(Local);

impl Local {
    async fn with_points(count: i64) -> Self {
        let local = Self::create().await;
        for second in 0..count {
            local
                .engine
                .write(one_point("a", START + second * SECOND, &[("temp", second.into())]))
                .await
                .unwrap();
        }
        local
    }

    async fn stop_and_open(&mut self, clean: bool, meanwhile: impl FnOnce(&Path)) {
        if clean { self.engine.close().await } else { self.engine.abandon().await }.unwrap();
        meanwhile(self.folder.path());
        self.engine = open(self.folder.path()).await.unwrap();
    }

    async fn count(&self) -> usize {
        read(&self.engine, &Scan::new("a", 0..i64::MAX)).await.len()
    }

    fn set_aside(&self) -> usize {
        files(&self.folder.path().join("damaged"))
            .iter()
            .filter(|path| !path.ends_with("REPORT.txt"))
            .count()
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

pub async fn eventually(condition: impl AsyncFn() -> bool) {
    let met = async {
        while !condition().await {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), met).await.unwrap();
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn a_torn_log_tail_is_no_damage() {
    let mut local = Local::with_points(3).await;
    local
        .stop_and_open(false, |root| {
            edit(&files(&root.join("log"))[0], |log| log.truncate(log.len() - 3))
        })
        .await;
    assert_eq!((local.count().await, local.engine.damage().len()), (2, 0));
}

#[tokio::test]
async fn damage_in_the_log_costs_one_write_and_is_reported_and_kept() {
    let mut local = Local::with_points(3).await;
    local.stop_and_open(false, |root| edit(&files(&root.join("log"))[0], |log| log[40] ^= 1)).await;
    assert_eq!((local.count().await, local.set_aside()), (2, 1));
    assert!(local.engine.damage()[0].contains("damaged at byte 16"), "{:?}", local.engine.damage());
}

#[tokio::test]
async fn a_damaged_page_is_named_never_returned_and_repaired() {
    let mut local = Local::with_points(3).await;
    local.checkpoint().await;
    local.engine.write(one_point("a", START + 3 * SECOND, &[("temp", 3.into())])).await.unwrap();
    local
        .stop_and_open(true, |root| {
            edit(&files(&root.join("segments"))[0], |segment| segment[50] ^= 1)
        })
        .await;
    let lost = r#""a" from 2023-11-14T22:13:20Z to 2023-11-14T22:13:22Z"#;
    let faults = verify(local.folder.path()).unwrap().faults;
    assert!(faults.len() == 1 && faults[0].contains(lost), "{faults:?}");

    let scan =
        async || local.engine.scan(Scan::new("a", 0..i64::MAX)).try_collect::<Vec<_>>().await;
    assert!(matches!(scan().await, Err(Error::Damaged(_))));
    eventually(async || scan().await.is_ok()).await;
    local.stop_and_open(true, |_| ()).await;
    assert_eq!((local.count().await, local.set_aside()), (1, 1));
    assert!(local.engine.damage()[0].contains(lost));
    assert_eq!(verify(local.folder.path()).unwrap().faults, [""; 0]);
}

#[tokio::test]
async fn any_flipped_bit_in_the_catalog_is_harmless_or_reported_and_needs_no_repair_by_hand() {
    let value = |key: u8| vec![key; 3000];
    let local = Local::with_points(1).await;
    let entries = (0..20).map(|key| CatalogChange::put([key], value(key))).collect();
    local.engine.write(Write::to_catalog(entries)).await.unwrap();
    let mut archive = Vec::new();
    local.engine.backup().await.unwrap().write_to(&mut archive).unwrap();

    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..24 {
        let folder = tempfile::tempdir().unwrap();
        restore(&archive[..], folder.path()).unwrap();
        let catalog = folder.path().join("catalog");
        let mut victims = files(&if round % 2 == 0 { catalog.join("tables") } else { catalog });
        victims.retain(|path| path.is_file());
        edit(random.choice(&victims).unwrap(), |bytes| {
            let at = if round % 4 == 0 {
                bytes.len() - random.usize(1..1500)
            } else {
                random.usize(..bytes.len())
            };
            bytes[at] ^= 1 << random.u8(..8);
        });
        let engine = open(folder.path()).await.unwrap();
        let entries = engine.catalog_scan(vec![0]..vec![255], Order::Ascending, 99).await.unwrap();
        assert!(entries.iter().all(|entry| entry.value == value(entry.key[0])), "round {round}");
        assert!(entries.len() == 20 || !engine.damage().is_empty(), "round {round}");
        engine.close().await.unwrap();
    }
}

#[tokio::test]
async fn no_flipped_bit_in_the_catalogs_list_of_tables_quietly_brings_back_an_old_value() {
    let local = Local::create().await;
    for value in ["old", "new"] {
        local.engine.write(Write::to_catalog(vec![CatalogChange::put("k", value)])).await.unwrap();
        local.checkpoint().await;
    }
    let mut archive = Vec::new();
    local.engine.backup().await.unwrap().write_to(&mut archive).unwrap();
    // The list is at the start of the file, and its numbers have eight bytes.
    for at in (0..104).step_by(6) {
        let folder = tempfile::tempdir().unwrap();
        restore(&archive[..], folder.path()).unwrap();
        let newest_version = files(&folder.path().join("catalog")).pop().unwrap();
        edit(&newest_version, |version| version[at] ^= 4);
        let engine = open(folder.path()).await.unwrap();
        let is_kept = engine.catalog_get(b"k").await.unwrap().is_some_and(|value| value == b"new");
        assert!(is_kept || !engine.damage().is_empty(), "byte {at}");
        engine.close().await.unwrap();
    }
}

#[tokio::test]
async fn a_delete_outlasts_one_flipped_bit_and_latest_values_follow_if_it_is_lost() {
    for (flips, points) in [(1, 2), (40, 3)] {
        let mut local = Local::with_points(3).await;
        local.checkpoint().await;
        let segment = files(&local.folder.path().join("segments")).remove(0);
        let unpurged = fs::read(&segment).unwrap();
        local.engine.delete("a", START + 2 * SECOND..START + 3 * SECOND).await.unwrap();
        let damage = |root: &Path| {
            fs::write(&segment, unpurged).unwrap();
            edit(&root.join("devices"), |file| {
                file.iter_mut().rev().take(flips).for_each(|byte| *byte ^= 1)
            });
        };
        local.stop_and_open(true, damage).await;
        let latest = local.engine.latest(vec!["a".into()]).await.unwrap()[0][0].time;
        assert_eq!((local.count().await as i64, latest), (points, START + (points - 1) * SECOND));
    }
}

#[tokio::test]
async fn deleting_and_expiring_free_the_disk() {
    let local = Local::create().await;
    let mut write = Write::default();
    for (device, second) in
        ["a", "b"].into_iter().flat_map(|device| (0..5000).map(move |second| (device, second)))
    {
        push(&mut write, device, START + second * SECOND, &[("noise", fastrand::i64(..).into())]);
    }
    local.engine.write(write).await.unwrap();
    local.checkpoint().await;
    let size = |path: &PathBuf| fs::metadata(path).map_or(0, |metadata| metadata.len());
    let bytes = || files(&local.folder.path().join("segments")).iter().map(size).sum::<u64>();
    assert!(bytes() > 80_000);
    local.engine.delete("b", 0..i64::MAX).await.unwrap();
    eventually(async || bytes() < 45_000).await;
    local.engine.expire(START + 4000 * SECOND).await.unwrap();
    eventually(async || bytes() < 10_000).await;
    assert_eq!(local.count().await, 1000);
}

#[tokio::test]
async fn a_backup_holds_what_came_before_it_and_restores_only_whole() {
    let local = Local::with_points(5).await;
    local.engine.write(Write::to_catalog(vec![CatalogChange::put("k", "v")])).await.unwrap();
    local.engine.delete("a", START..START + 1).await.unwrap();
    local.engine.write(one_point("a", START + 9 * SECOND, &[("temp", 9.into())])).await.unwrap();
    let backup = local.engine.backup().await.unwrap();
    local.engine.delete("a", 0..i64::MAX).await.unwrap();
    let mut archive = Vec::new();
    backup.write_to(&mut archive).unwrap();

    let folder = tempfile::tempdir().unwrap();
    for length in (0..archive.len() - 1536).step_by(256) {
        assert!(restore(&archive[..length], folder.path()).is_err(), "cut at {length}");
    }
    assert_eq!(restore(&archive[..], folder.path()).unwrap().faults, [""; 0]);
    assert!(restore(&archive[..], folder.path()).unwrap_err().to_string().contains("not empty"));
    let restored = Local { engine: open(folder.path()).await.unwrap(), folder };
    assert_eq!((restored.count().await, restored.engine.damage().len()), (5, 0));
    assert_eq!(restored.engine.catalog_get(b"k").await.unwrap().unwrap(), b"v");
}

#[tokio::test]
async fn a_lost_index_and_device_table_are_rebuilt() {
    let mut local = Local::with_points(3).await;
    let damage = |root: &Path| {
        edit(&files(&root.join("segments"))[0], |segment| segment.truncate(segment.len() - 30));
        edit(&root.join("devices"), |devices| devices[40] ^= 1);
    };
    local.stop_and_open(true, damage).await;
    eventually(async || {
        verify(local.folder.path()).is_ok_and(|verified| verified.faults.is_empty())
    })
    .await;
    assert_eq!(local.count().await, 3);
    assert!(local.set_aside() >= 2 && local.engine.damage()[0].contains("reach \"a\""));
    assert_eq!(local.engine.latest(vec!["a".into()]).await.unwrap()[0][0].time, START + 2 * SECOND);
}

#[tokio::test]
async fn a_missing_segment_is_reported() {
    let mut local = Local::with_points(3).await;
    local
        .stop_and_open(true, |root| fs::remove_file(&files(&root.join("segments"))[0]).unwrap())
        .await;
    assert!(
        local.engine.damage()[0].contains("logs 1 to 1 are missing"),
        "{:?}",
        local.engine.damage()
    );
}

#[tokio::test]
async fn a_locked_or_newer_folder_is_refused_by_name() {
    let local = Local::create().await;
    let refusal = async || open(local.folder.path()).await.err().unwrap().to_string();
    assert!(refusal().await.contains("in use by another process"));
    local.engine.close().await.unwrap();
    fs::write(local.folder.path().join("FORMAT"), "saltline data format 3\n").unwrap();
    assert!(refusal().await.contains("data format version 3"));
}

#[tokio::test]
async fn small_segments_merge() {
    let local = Local::create().await;
    for second in 0..6 {
        local
            .engine
            .write(one_point("a", START + second * SECOND, &[("temp", second.into())]))
            .await
            .unwrap();
        local.checkpoint().await;
    }
    eventually(async || files(&local.folder.path().join("segments")).len() == 1).await;
    assert_eq!(local.count().await, 6);
}

/// If this fails, stored folders may no longer open: `docs/formats.md` explains these bytes.
#[tokio::test]
async fn golden_bytes() {
    let local = Local::create().await;
    let mut write = Write { arrival: START, ..Write::default() };
    push(&mut write, "a", START, &[("t", 21.5.into()), ("on", true.into())]);
    push(&mut write, "a", START + SECOND, &[("t", 21.75.into()), ("s", "hi".into())]);
    push(&mut write, "a", START + 2 * SECOND, &[("t", 22.into())]);
    write.catalog.push(CatalogChange::put("k", "v"));
    local.engine.write(write).await.unwrap();
    let hex = |path: &Path| {
        fs::read(path).unwrap().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    let log = hex(&files(&local.folder.path().join("log"))[0]);
    local.engine.close().await.unwrap();
    let segment = hex(&files(&local.folder.path().join("segments"))[0]);
    assert_eq!([log, segment].join("\n"), include_str!("golden.hex").trim_end());
}

#[tokio::test]
async fn summaries_stand_in_for_whole_blocks_that_nothing_overlaps() {
    use crate::tally::{HOUR, MIDNIGHT, tally};

    let folder = tempfile::tempdir().unwrap();
    let engine = Embedded::open(folder.path(), Options::default()).await.unwrap();
    let mut write = Write::default();
    for second in 0..3 * 3600 {
        push(&mut write, "a", MIDNIGHT + second * SECOND, &[("temp", (second % 7).into())]);
    }
    engine.write(write).await.unwrap();
    engine.checkpoint().await.unwrap();
    let hours = async |times, every| tally(&engine, times, every).await.summarized_values() / 3600;
    assert_eq!(hours(0..i64::MAX, HOUR).await, 3);
    assert_eq!(hours(0..i64::MAX, HOUR / 2).await, 0);
    assert_eq!(hours(MIDNIGHT + 1..MIDNIGHT + 3 * HOUR - SECOND, 24 * HOUR).await, 1);

    engine.write(one_point("a", MIDNIGHT + 9 * SECOND, &[("temp", 99.into())])).await.unwrap();
    assert_eq!(hours(0..i64::MAX, HOUR).await, 2);
    engine.delete("a", MIDNIGHT + HOUR..MIDNIGHT + HOUR + 10 * SECOND).await.unwrap();
    let series = tally(&engine, 0..i64::MAX, HOUR).await.finish();
    let counts = Vec::from_iter(series["temp"].iter().map(|(_, summary)| summary.count));
    assert_eq!(counts, [3600, 3590, 3600]);
}
