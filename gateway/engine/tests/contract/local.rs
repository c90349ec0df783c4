//! The embedded engine in a folder of its own, and looking at that folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use saltline_engine::embedded::{Embedded, Options, Syncer};
use saltline_engine::{Admin, Engine, Error, Points, Scan, Write};
use tempfile::TempDir;

use crate::model::{SECOND, START, one_point, push, read};
use crate::suite::Backend;

pub struct Local {
    pub engine: Embedded,
    pub folder: TempDir,
    options: Options,
    written: Arc<AtomicU64>,
}

/// Small enough that the suite's writes cause checkpoints, and merges of several steps, by themselves.
pub fn small() -> Options {
    Options {
        memtable_bytes: 64 << 10,
        segment_bytes: 1 << 10,
        // Some of the keys that the suite writes, so that its scans cross from tree to tree.
        bulk_prefixes: &["k\x55", "key"],
        purge_pause: Duration::from_millis(20),
        scrub_pause: Duration::from_secs(3600),
        ..Options::default()
    }
}

/// Checkpoints come only when a test asks for them or deletes, and a segment is two pages.
pub fn calm() -> Options {
    Options { memtable_bytes: 64 << 20, segment_bytes: 32 << 10, ..small() }
}

pub async fn open(folder: &Path) -> Result<Embedded, Error> {
    Embedded::open(folder, small()).await
}

impl Backend for Local {
    async fn create() -> Self {
        Self::with(small()).await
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

impl Local {
    pub async fn with(options: Options) -> Self {
        Self::in_folder(tempfile::tempdir().unwrap(), options).await
    }

    pub async fn in_folder(folder: TempDir, options: Options) -> Self {
        let written = Arc::<AtomicU64>::default();
        let counter = written.clone();
        let segment_syncer = Syncer::new(move |file| {
            counter.fetch_add(file.metadata()?.len(), Ordering::Relaxed);
            file.sync_data()
        });
        let options = Options { segment_syncer, ..options };
        Self {
            engine: Embedded::open(&folder, options.clone()).await.unwrap(),
            folder,
            options,
            written,
        }
    }

    /// Of the device `a`, each in a write of its own.
    pub async fn with_points(count: i64) -> Self {
        let local = Self::create().await;
        for second in 0..count {
            let point = one_point("a", START + second * SECOND, &[("temp", second.into())]);
            local.engine.write(point).await.unwrap();
        }
        local
    }

    pub async fn stop_and_open(&mut self, clean: bool, meanwhile: impl FnOnce(&Path)) {
        if clean { self.engine.close().await } else { self.engine.abandon().await }.unwrap();
        meanwhile(self.folder.path());
        self.engine = Embedded::open(&self.folder, self.options.clone()).await.unwrap();
    }

    pub async fn count(&self, device: &str) -> usize {
        read(&self.engine, &Scan::new(device, 0..i64::MAX)).await.len()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        files(&self.path("segments"))
    }

    /// The bytes of all segments that were written since the last call, those of the device table included.
    pub fn take_written(&self) -> u64 {
        self.written.swap(0, Ordering::Relaxed)
    }

    /// Makes a checkpoint, and waits until no merge or purge of a device is due.
    pub async fn settle(&self) {
        self.engine.checkpoint().await.unwrap();
        eventually(async || {
            let upkeep = self.engine.upkeep().unwrap();
            upkeep.merge_backlog + upkeep.purge_backlog == 0
                && upkeep.segments == self.segments().len()
        })
        .await;
    }
}

pub fn id(device: i64) -> String {
    format!("d{device:05}")
}

/// Eight bytes a point, which no codec can shorten.
pub fn noise(devices: impl Iterator<Item = i64>, seconds: std::ops::Range<i64>) -> Write {
    let mut write = Write { arrival: START + seconds.end * SECOND, ..Write::default() };
    for device in devices {
        let (id, mut random) =
            (id(device), fastrand::Rng::with_seed((device << 32 | seconds.start) as u64));
        for second in seconds.clone() {
            push(&mut write, &id, START + second * SECOND, &[("noise", random.i64(..).into())]);
        }
    }
    write
}

pub fn all_files(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    files(path).iter().flat_map(|path| all_files(path)).collect()
}

/// Without the reserve, which is there only if the disk is nearly full.
pub fn bytes_in(folder: &Path) -> u64 {
    let files = all_files(folder).into_iter().filter(|path| !path.ends_with("reserve"));
    files.flat_map(fs::metadata).map(|file| file.len()).sum()
}

pub fn copy(from: &Path, to: &Path) {
    for file in all_files(from) {
        let target = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(file, target).unwrap();
    }
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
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

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}
