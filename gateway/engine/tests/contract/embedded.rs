//! The suite on the embedded engine, and what only a local folder can suffer.

use std::fs;
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::{Engine, Error, Scan, Write};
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
        files(&self.folder.path().join("damaged")).len()
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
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
async fn a_damaged_page_is_an_error_and_never_data() {
    let mut local = Local::with_points(3).await;
    local
        .stop_and_open(true, |root| {
            edit(&files(&root.join("segments"))[0], |segment| segment[50] ^= 1)
        })
        .await;
    let scanned: Result<Vec<_>, _> =
        local.engine.scan(Scan::new("a", 0..i64::MAX)).try_collect().await;
    assert!(matches!(scanned, Err(Error::Damaged(_))), "{scanned:?}");
}

#[tokio::test]
async fn a_lost_index_and_device_table_are_rebuilt() {
    let mut local = Local::with_points(3).await;
    let damage = |root: &Path| {
        edit(&files(&root.join("segments"))[0], |segment| segment.truncate(segment.len() - 30));
        edit(&root.join("devices"), |devices| devices[40] ^= 1);
    };
    local.stop_and_open(true, damage).await;
    assert_eq!((local.count().await, local.set_aside()), (3, 2));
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
    fs::write(local.folder.path().join("FORMAT"), "saltline data format 2\n").unwrap();
    assert!(refusal().await.contains("data format version 2"));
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
    let merged = async {
        while files(&local.folder.path().join("segments")).len() > 1 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), merged).await.unwrap();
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
    write.catalog.push(saltline_engine::CatalogChange::put("k", "v"));
    local.engine.write(write).await.unwrap();
    let hex = |path: &Path| {
        fs::read(path).unwrap().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    let log = hex(&files(&local.folder.path().join("log"))[0]);
    local.engine.close().await.unwrap();
    let segment = hex(&files(&local.folder.path().join("segments"))[0]);
    assert_eq!([log, segment].join("\n"), include_str!("golden.hex").trim_end());
}
