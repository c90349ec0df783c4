//! The embedded engine on a small disk of its own, which fills up.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::PathBuf;
use std::process::Command;

use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::{Admin, Catalog, CatalogChange, Deletion, Points, Scan};
use tempfile::TempDir;

use crate::local::{bytes_in, eventually, id, noise};
use crate::model::{Model, SECOND, START, read};
use crate::released::{FORMAT_1, assert_holds, writes};

const DEVICES: i64 = 100;

struct Disk(TempDir);

impl Disk {
    fn mount() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=24m", "saltline-test"]).arg(folder.path());
        assert!(mount.status().unwrap().success());
        Self(folder)
    }

    fn data(&self) -> PathBuf {
        self.0.path().join("data")
    }

    async fn open(&self) -> Embedded {
        let options = Options { bulk_prefixes: &["key"], ..Options::default() };
        Embedded::open(self.data(), options).await.unwrap()
    }

    /// As another program would, to the last byte.
    fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.filler()).unwrap();
        assert!((0..1 << 16).any(|_| filler.write_all(&[1; 4096]).is_err()));
    }

    fn filler(&self) -> PathBuf {
        self.0.path().join("filler")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.0.path()).status();
    }
}

/// Writes until the engine refuses for good, and returns the seconds that each device has.
async fn write_until_full(engine: &Embedded) -> i64 {
    let mut seconds = 0;
    while engine.ready().await.is_ok() {
        while engine.write(noise(0..DEVICES, seconds..seconds + 100)).await.is_ok() {
            seconds += 100;
        }
        engine.checkpoint().await.unwrap();
    }
    seconds
}

async fn delete_half(engine: &Embedded) {
    let half =
        (0..DEVICES).step_by(2).map(|one| Deletion { device: id(one).into(), times: 0..i64::MAX });
    engine.delete_each(half.collect()).await.unwrap();
}

async fn count(engine: &Embedded, device: i64) -> i64 {
    read(engine, &Scan::new(id(device), 0..i64::MAX)).await.len() as i64
}

async fn assert_resumes(engine: &Embedded) {
    eventually(async || engine.write(noise(DEVICES..DEVICES + 1, 0..1)).await.is_ok()).await;
    eventually(async || engine.ready().await.is_ok()).await;
    assert_eq!(engine.damage(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn deleting_or_expiring_half_frees_half_and_writing_resumes() {
    for expires in [false, true] {
        let disk = Disk::mount();
        let engine = disk.open().await;
        let seconds = write_until_full(&engine).await;
        let full = bytes_in(&disk.data());
        assert!(full > 16 << 20, "{full}");
        if expires {
            engine.expire(START + seconds / 2 * SECOND).await.unwrap();
        } else {
            delete_half(&engine).await;
        }
        eventually(async || bytes_in(&disk.data()) < full * 6 / 10).await;
        assert_resumes(&engine).await;
        assert_eq!(count(&engine, 1).await, if expires { seconds / 2 } else { seconds });
    }
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn with_no_byte_free_it_opens_answers_and_deletes() {
    let disk = Disk::mount();
    let engine = disk.open().await;
    engine.write(noise(0..DEVICES, 0..4000)).await.unwrap();
    engine.checkpoint().await.unwrap();
    engine.write(noise(0..DEVICES, 4000..4500)).await.unwrap();
    eventually(async || disk.data().join("reserve").exists()).await;
    engine.abandon().await.unwrap();
    disk.fill();

    let engine = disk.open().await;
    assert_eq!(count(&engine, 0).await, 4500);
    assert_eq!(engine.latest(vec![id(0).into()]).await.unwrap()[0][0].time, START + 4499 * SECOND);
    assert!(engine.ready().await.is_err() && engine.write(noise(0..1, 0..1)).await.is_err());

    delete_half(&engine).await;
    assert_resumes(&engine).await;
    assert_eq!((count(&engine, 0).await, count(&engine, 1).await), (0, 4500));
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn with_little_or_no_room_an_older_folder_answers_and_is_upgraded_later() {
    for free_pages in [0, 1, 3, 9, 17, 20, 24, 30] {
        let (disk, mut model) = (Disk::mount(), Model::default());
        writes(&mut model);
        tar::Archive::new(FORMAT_1).unpack(disk.data()).unwrap();
        disk.fill();
        let filler = File::options().write(true).open(disk.filler()).unwrap();
        filler.set_len(filler.metadata().unwrap().len() - free_pages * 4096).unwrap();
        drop(filler);

        let engine = disk.open().await;
        assert_holds(&engine, &model).await;
        fs::remove_file(disk.filler()).unwrap();
        // What is removed before the bulk data has moved must stay so.
        let (key, _) = model.catalog.pop_first().unwrap();
        let remove = async || engine.catalog_write(vec![CatalogChange::remove(key.clone())]).await;
        eventually(async || remove().await.is_ok()).await;
        eventually(async || engine.checkpoint().await.is_ok()).await;
        engine.close().await.unwrap();

        let engine = disk.open().await;
        assert_holds(&engine, &model).await;
        assert!(disk.data().join("bulk").exists() && !disk.data().join("devices").exists());
    }
}
