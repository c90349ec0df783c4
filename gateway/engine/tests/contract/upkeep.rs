//! What the embedded engine's work costs, counted in bytes, files and descriptors.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use saltline_engine::embedded::{Embedded, Options, Syncer, verify};
use saltline_engine::{Admin, Deletion, Points, Scan, Write};

use crate::local::{Local, all_files, bytes_in, calm, eventually, files, id, noise, small};
use crate::model::{Model, SECOND, START, one_point, push, read};
use crate::suite::{Backend, compare_devices};

const SEGMENT_BYTES: u64 = 48 << 10;

/// An engine whose thread `name` calls `action` before it syncs a segment.
async fn intercepted(
    options: Options,
    name: &'static str,
    action: impl Fn() + Send + Sync + 'static,
) -> (Embedded, tempfile::TempDir) {
    let syncer = Syncer::new(move |file| {
        if std::thread::current().name() == Some(name) {
            action();
        }
        file.sync_data()
    });
    let (folder, segment_syncer) = (tempfile::tempdir().unwrap(), syncer.clone());
    (Embedded::open(&folder, Options { syncer, segment_syncer, ..options }).await.unwrap(), folder)
}

/// Holds a thread up until it is dropped.
struct Hold(Arc<AtomicBool>);

impl Hold {
    fn new() -> (Self, impl Fn() + Send + Sync + 'static) {
        let is_held = Arc::new(AtomicBool::new(true));
        let hold = Self(is_held.clone());
        (hold, move || {
            while is_held.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(2));
            }
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

#[tokio::test]
async fn a_delete_writes_only_the_segment_that_holds_it() {
    let local = Local::with(calm()).await;
    local.engine.write(noise(0..400, 0..400)).await.unwrap();
    local.settle().await;
    let stored = local.take_written();
    assert!(stored > 25 * SEGMENT_BYTES);

    local.engine.delete(&id(7), START + 100 * SECOND..START + 200 * SECOND).await.unwrap();
    local.settle().await;
    assert!((1..2 * SEGMENT_BYTES).contains(&local.take_written()));
    assert_eq!((local.count(&id(7)).await, local.count(&id(8)).await), (300, 400));

    let half =
        (0..400).step_by(2).map(|one| Deletion { device: id(one).into(), times: 0..i64::MAX });
    local.engine.delete_each(half.collect()).await.unwrap();
    local.settle().await;
    assert!(
        local.take_written() < stored * 6 / 10 && bytes_in(local.folder.path()) < stored * 6 / 10
    );
}

#[tokio::test]
async fn the_bytes_of_a_deleted_device_leave_every_file_by_themselves() {
    let local = Local::with(calm()).await;
    // Too short and too rare to be compressed.
    let secret = |time| one_point("Zq7Xw", time, &[("note", "Jv9Kp".into())]);
    local.engine.write(noise(0..3000, 0..1)).await.unwrap();
    for time in [START, START + 1] {
        local.engine.write(secret(time)).await.unwrap();
        local.checkpoint().await;
    }
    local.engine.write(secret(START + 2)).await.unwrap();
    let holders = || {
        let holds = |path: &_| {
            let mut bytes = fs::read(path).unwrap_or_default();
            let frames =
                (4..bytes.len()).filter(|&end| bytes[end - 4..end] == [0x28, 0xb5, 0x2f, 0xfd]);
            for start in Vec::from_iter(frames.map(|end| end - 4)) {
                let frame = bytes[start..].to_vec();
                let mut plain = zstd::Decoder::new(&frame[..]).unwrap().single_frame();
                let _ = std::io::copy(&mut plain, &mut bytes);
            }
            bytes.windows(5).any(|text| text == b"Zq7Xw" || text == b"Jv9Kp")
        };
        all_files(local.folder.path()).into_iter().filter(holds).count()
    };
    assert!(holders() >= 5);
    local.engine.delete("Zq7Xw", 0..i64::MAX).await.unwrap();
    eventually(async || holders() == 0).await;
    assert_eq!(local.engine.device_count().await.unwrap(), 3000);
}

#[tokio::test]
async fn deletes_and_writes_wait_for_no_checkpoint() {
    let (hold, wait) = Hold::new();
    let (engine, _folder) = intercepted(calm(), "saltline-checkpoint", wait).await;
    engine.write(noise(0..20, 0..10)).await.unwrap();
    for device in 0..10 {
        engine.delete(&id(device), 0..i64::MAX).await.unwrap();
        engine.write(noise(19..20, 10 + device..11 + device)).await.unwrap();
        assert!(engine.backup().now_or_never().is_none());
    }
    engine.expire(START + 5 * SECOND).await.unwrap();
    for _ in ["held", "after it"] {
        assert_eq!(engine.device_count().await.unwrap(), 10);
        assert_eq!(read(&engine, &Scan::new(id(19), 0..i64::MAX)).await.len(), 15);
        assert_eq!(engine.latest(vec![id(9).into()]).await.unwrap(), [[]]);
        hold.0.store(false, Ordering::Relaxed);
        engine.checkpoint().await.unwrap();
    }
}

#[tokio::test]
async fn expiry_keeps_a_backfill_within_a_fifth_of_what_is_live() {
    // Device by device, so that every segment spans all the time. Half have most of their points early.
    let backfill = async |from: i64| {
        let local = Local::with(calm()).await;
        for device in 0..30 {
            let end = if device % 2 == 0 { 3000 } else { 1200 };
            local.engine.write(noise(device..device + 1, from.min(end)..end)).await.unwrap();
            local.engine.write(noise(device..device + 1, 3000..3001)).await.unwrap();
        }
        local.settle().await;
        local
    };
    let local = backfill(0).await;
    let stored = local.take_written();
    local.engine.expire(START + 30 * SECOND).await.unwrap();
    local.settle().await;
    assert_eq!(local.count(&id(0)).await, 2971);
    for from in [500, 1100, 1500, 2700] {
        let live = bytes_in(backfill(from).await.folder.path());
        local.engine.expire(START + from * SECOND).await.unwrap();
        eventually(async || bytes_in(local.folder.path()) < live * 12 / 10).await;
    }
    // The first, small step was not worth a rewrite.
    assert!(local.take_written() < 2 * stored);
}

#[tokio::test]
async fn nothing_is_left_of_devices_that_have_expired() {
    let local = Local::with(calm()).await;
    local.engine.write(noise(0..20_000, 0..1)).await.unwrap();
    local.checkpoint().await;
    local.engine.write(noise(5..6, 1..2)).await.unwrap();
    local.engine.expire(START + 1).await.unwrap();
    eventually(async || bytes_in(local.folder.path()) < 6000).await;
    assert_eq!(local.engine.device_count().await.unwrap(), 1);
}

#[tokio::test]
async fn a_checkpoint_writes_what_changed() {
    let local = Local::with(calm()).await;
    let mut random = fastrand::Rng::with_seed(1);
    let texts = Vec::from_iter(
        (0..40).map(|_| String::from_iter((0..20_000).map(|_| random.alphanumeric()))),
    );
    let mut write = noise(0..20_000, 0..1);
    for (text, device) in texts.iter().zip(0..) {
        push(&mut write, &id(device * 500), START + 1, &[("note", text.as_str().into())]);
    }
    local.engine.write(write).await.unwrap();
    local.settle().await;
    assert!(local.take_written() > 1 << 20);

    for second in 2..6 {
        local.engine.write(noise((0..20_000).step_by(500), second..second + 1)).await.unwrap();
        local.checkpoint().await;
        assert!(local.take_written() < 4000);
    }
    let latest = local.engine.latest(vec![id(1500).into()]).await.unwrap().concat();
    assert!(
        latest[0].time == START + 5 * SECOND
            && latest[1].value.to_value() == texts[3].as_str().into()
    );
}

#[tokio::test]
async fn descriptors_do_not_grow_with_segments() {
    let local = Local::with(Options { segment_bytes: 1, bulk_prefixes: &[], ..calm() }).await;
    local.engine.write(noise(0..100, 0..2100)).await.unwrap();
    local.settle().await;
    assert!(local.segments().len() >= 100);
    let backup = local.engine.backup().await.unwrap();
    for device in 0..100 {
        assert_eq!(local.count(&id(device)).await, 2100);
    }
    let open = files("/proc/self/fd".as_ref()).into_iter().flat_map(fs::read_link);
    assert!(open.filter(|path| path.starts_with(local.folder.path())).count() < 12);
    drop(backup);
}

#[tokio::test(flavor = "multi_thread")]
async fn senders_are_slowed_while_merges_are_behind() {
    let (hold, wait) = Hold::new();
    let (engine, _folder) = intercepted(calm(), "saltline-merge", wait).await;
    for second in 0..100 {
        engine.write(noise(0..1, second..second + 1)).await.unwrap();
        engine.checkpoint().await.unwrap();
    }
    assert_eq!(engine.upkeep().unwrap().merge_backlog, 96);
    // Its turn comes after five seconds, or as soon as the merges have caught up.
    let text = "x".repeat(1 << 20);
    let mut commit = engine.submit(one_point("a", START, &[("note", text.as_str().into())])).await;
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut commit).await.is_err());
    drop(hold);
    commit.await.unwrap();
    eventually(async || engine.upkeep().unwrap().segments < 6).await;
}

#[tokio::test]
async fn a_thread_that_dies_fails_ready() {
    for name in ["saltline-log", "saltline-checkpoint", "saltline-merge"] {
        let (engine, _folder) = intercepted(calm(), name, || panic!("as planned")).await;
        engine.ready().await.unwrap();
        for second in 0..6 {
            let _ = engine.write(noise(0..1, second..second + 1)).await;
            let _ = engine.checkpoint().await;
        }
        eventually(async || {
            engine.ready().await.is_err_and(|error| error.to_string().contains(name))
        })
        .await;
        let acknowledged = if name == "saltline-log" { 0 } else { 6 };
        assert_eq!(read(&engine, &Scan::new(id(0), 0..i64::MAX)).await.len(), acknowledged);
    }
}

#[tokio::test]
async fn a_write_that_has_failed_does_not_come_back_at_a_restart() {
    let will_fail = Arc::new(AtomicBool::new(false));
    let syncer = Syncer::new({
        let will_fail = will_fail.clone();
        move |file| match will_fail.swap(false, Ordering::Relaxed) {
            true => Err(std::io::Error::other("the disk failed")),
            false => file.sync_data(),
        }
    });
    let mut local = Local::with(Options { syncer, ..calm() }).await;
    local.engine.write(noise(0..1, 0..3)).await.unwrap();
    will_fail.store(true, Ordering::Relaxed);
    local.engine.write(noise(0..1, 3..5)).await.unwrap_err();
    eventually(async || local.engine.write(noise(0..1, 5..6)).await.is_ok()).await;
    local.stop_and_open(false, |_| ()).await;
    assert_eq!(local.count(&id(0)).await, 4);
}

#[tokio::test]
async fn a_start_builds_on_no_log_that_it_cannot_sync() {
    let (local, image) = (Local::with(calm()).await, tempfile::tempdir().unwrap());
    local.engine.write(noise(0..1, 0..3)).await.unwrap();
    crate::local::copy(local.folder.path(), image.path());
    let syncer = Syncer::new(|_| Err(std::io::Error::other("the disk failed")));
    let error = Embedded::open(&image, Options { syncer, ..calm() }).await.err().unwrap();
    assert!(error.to_string().contains("the disk failed"), "{error}");
}

#[tokio::test]
async fn a_purge_that_fails_is_counted_and_tried_again() {
    let fails = Arc::new(AtomicBool::new(true));
    let (failing, folder) = (fails.clone(), tempfile::tempdir().unwrap());
    let segment_syncer = Syncer::new(move |file| match std::thread::current().name() {
        Some("saltline-merge") if failing.load(Ordering::Relaxed) => {
            Err(std::io::Error::other("no"))
        }
        _ => file.sync_data(),
    });
    let engine = Embedded::open(&folder, Options { segment_syncer, ..calm() }).await.unwrap();
    engine.write(noise(0..2, 0..10)).await.unwrap();
    engine.checkpoint().await.unwrap();
    engine.delete(&id(0), 0..i64::MAX).await.unwrap();
    let backlog = || engine.upkeep().map(|now| (now.failing_purges, now.purge_backlog));
    eventually(async || backlog() == Some((1, 1))).await;
    fails.store(false, Ordering::Relaxed);
    eventually(async || backlog() == Some((0, 0))).await;
    eventually(async || files(&folder.path().join("segments")).len() == 1).await;
}

/// Enough devices for a device table of several runs and pages, and merges that a restart interrupts.
#[tokio::test(flavor = "multi_thread")]
async fn a_large_fleet_agrees_with_a_plain_map_through_deletes_and_restarts() {
    const DEVICES: i64 = 4000;
    let (mut local, mut model) = (Local::with(small()).await, Model::default());
    let (mut random, long) = (fastrand::Rng::with_seed(2), "long ".repeat(600));
    for step in 0..60 {
        let mut write = Write { arrival: START + step, ..Write::default() };
        let count = if step % 20 == 0 { 2 * DEVICES } else { random.i64(1..400) };
        for _ in 0..count {
            let device = id(if random.u8(..4) == 0 { 0 } else { random.i64(0..DEVICES) });
            let time = START + step * SECOND - random.i64(0..20_000) * (SECOND / 1000);
            let metric = match random.u8(..60) {
                0 => ("note", long.as_str().into()),
                1..9 => ("rare", random.bool().into()),
                _ => ("noise", random.i64(..).into()),
            };
            model.add(&mut write, &device, time, &[metric]);
        }
        local.engine.write(write).await.unwrap();

        let mut deletions = Vec::new();
        for _ in 0..random.usize(..3) * 150 {
            let (device, start) =
                (id(random.i64(0..DEVICES)), START + random.i64(-20..step) * SECOND);
            let times = if random.bool() { 0..i64::MAX } else { start..start + 9 * SECOND };
            model.delete(&device, &times);
            deletions.push(Deletion { device: device.into(), times });
        }
        local.engine.delete_each(deletions).await.unwrap();
        if step % 12 == 11 {
            let before = START + (step - 30) * SECOND;
            local.engine.expire(before).await.unwrap();
            (0..DEVICES).for_each(|device| model.delete(&id(device), &(0..before)));
        }
        match random.u8(..6) {
            0 => local.restart(random.bool()).await,
            1 | 2 => local.checkpoint().await,
            _ => {}
        }
        if step % 6 == 5 {
            compare_devices(&local.engine, &model, &format!("step {step}")).await;
        }
        for device in (0..40).map(|some| id(some * random.i64(0..DEVICES / 40))) {
            let scan = Scan::new(device, 0..i64::MAX);
            assert!(read(&local.engine, &scan).await == model.scan(&scan), "step {step}: {scan:?}");
        }
    }
    local.settle().await;
    for scan in (0..DEVICES).map(|device| Scan::new(id(device), 0..i64::MAX)) {
        assert!(read(&local.engine, &scan).await == model.scan(&scan), "{scan:?}");
    }
    assert_eq!(verify(local.folder.path()).unwrap().faults, [""; 0]);
}
