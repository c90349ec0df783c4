//! What damage to an embedded store costs, and that no answer hides it.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use saltline_engine::aggregate::{Aggregator, BucketBudget};
use saltline_engine::embedded::{Embedded, Options, restore, verify};
use saltline_engine::{
    Admin, Catalog, CatalogChange, Error, Gap, Order, Partial, Points, Scan, Write,
};

use crate::local::{Local, all_files, calm, copy, edit, eventually, files, id, noise, open};
use crate::model::{SECOND, START, one_point, read};
use crate::suite::Backend;

const ALL: Range<i64> = 0..i64::MAX;

/// How many points a scan finds, how many an aggregate counts, and the time of the latest value.
async fn ask(engine: &Embedded, device: &str, partial: Option<Partial>) -> [Result<i64, Error>; 3] {
    let scan = Scan { order: Order::Ascending, partial: partial.clone(), ..Scan::new(device, ALL) };
    let points =
        engine.scan(scan.clone()).try_fold(0, async |sum, chunk| Ok(sum + chunk.len() as i64));
    let whole = Aggregator::new(Arc::new(|_| ALL), BucketBudget::new(9));
    let count =
        |sums: Aggregator| sums.finish().values().flatten().map(|(_, one)| one.count as i64).sum();
    let latest = engine.latest_with(vec![device.into()], partial).await;
    [
        points.await,
        engine.aggregate(scan, whole).await.map(count),
        latest.map(|latest| latest.concat().first().map_or(0, |one| one.time)),
    ]
}

async fn answers(engine: &Embedded, device: &str, partial: Option<Partial>) -> [i64; 3] {
    ask(engine, device, partial).await.map(Result::unwrap)
}

async fn assert_lost(engine: &Embedded, device: &str, times: Range<i64>) {
    // The first to ask may be the one that finds it.
    let _ = ask(engine, device, None).await;
    for outcome in ask(engine, device, None).await {
        let Err(Error::Lost(gap)) = outcome else { panic!("{outcome:?}") };
        assert_eq!((&*gap.device, gap.times), (device, times.clone()));
    }
}

async fn accept_all(engine: &Embedded) {
    for loss in engine.losses() {
        assert!(engine.accept_loss(loss.id).await.unwrap());
        assert!(!engine.accept_loss(loss.id).await.unwrap());
    }
}

fn set_aside(local: &Local) -> usize {
    files(&local.path("damaged")).iter().filter(|path| !path.ends_with("REPORT.txt")).count()
}

async fn backup_of(engine: &Embedded) -> std::io::Result<Vec<u8>> {
    let mut archive = Vec::new();
    engine.backup().await.unwrap().write_to(&mut archive).map(|()| archive)
}

/// Ten points of `a` and one of `b`. A second segment corrects the last three of `a`, adds two, and is damaged.
async fn with_damaged_corrections(options: Options) -> (Local, Range<i64>) {
    let local = Local::with(options).await;
    for (seconds, value) in [(0..10, 1), (7..12, 2)] {
        for second in seconds {
            let point = one_point("a", START + second * SECOND, &[("temp", value.into())]);
            local.engine.write(point).await.unwrap();
        }
        if value == 1 {
            local.engine.write(one_point("b", START, &[("temp", 0.into())])).await.unwrap();
        }
        local.checkpoint().await;
    }
    edit(&local.segments()[1], |segment| segment[50] ^= 1);
    (local, START + 7 * SECOND..START + 11 * SECOND + 1)
}

#[tokio::test]
async fn reads_that_overlap_a_loss_fail_and_name_it_until_it_is_accepted() {
    let (mut local, lost) = with_damaged_corrections(calm()).await;
    let named = r#""a" from 2023-11-14T22:13:27Z to 2023-11-14T22:13:31Z"#;
    let faults = verify(local.folder.path()).unwrap().faults;
    assert!(faults.len() == 1 && faults[0].contains(named), "{faults:?}");
    let first = local.engine.scan(Scan::new("a", ALL)).try_next().await;
    assert!(first.unwrap_err().to_string().contains(named));

    let left = [10, 10, START + 9 * SECOND];
    for clean in [false, true] {
        assert_lost(&local.engine, "a", lost.clone()).await;
        assert_eq!(answers(&local.engine, "b", None).await, [1, 1, START]);
        assert_eq!(read(&local.engine, &Scan::new("a", 0..lost.start)).await.len(), 7);
        assert_eq!(local.engine.metric_names(vec!["a".into()]).await.unwrap()[0].len(), 1);
        let partial = Partial::default();
        assert_eq!(answers(&local.engine, "a", Some(partial.clone())).await, left);
        assert_eq!(partial.gaps(), [Gap { loss: 1, device: "a".into(), times: lost.clone() }]);
        local.stop_and_open(clean, |_| ()).await;
    }
    eventually(async || verify(local.folder.path()).unwrap().faults.is_empty()).await;
    assert!(verify(local.folder.path()).unwrap().open_losses[0].contains(named));
    assert!(set_aside(&local) >= 1 && local.engine.damage()[0].contains(named));

    let restored = tempfile::tempdir().unwrap();
    let verified = restore(&backup_of(&local.engine).await.unwrap()[..], restored.path()).unwrap();
    assert!(verified.faults.is_empty() && verified.open_losses.len() == 1);
    assert_lost(&Local::in_folder(restored, calm()).await.engine, "a", lost).await;

    accept_all(&local.engine).await;
    local.stop_and_open(false, |_| ()).await;
    assert_eq!(answers(&local.engine, "a", None).await, left);
}

#[tokio::test]
async fn newer_points_answer_for_themselves_and_expiry_ends_a_loss() {
    let (local, lost) = with_damaged_corrections(calm()).await;
    assert_lost(&local.engine, "a", lost.clone()).await;
    let now = START + 60 * SECOND;
    local.engine.write(one_point("a", now, &[("temp", 3.into())])).await.unwrap();
    assert_eq!(ask(&local.engine, "a", None).await[2].as_ref().unwrap(), &now);
    let newest = |limit| local.engine.scan(Scan { limit: Some(limit), ..Scan::new("a", ALL) });
    assert_eq!(newest(1).try_collect::<Vec<_>>().await.unwrap()[0].times, [now]);
    assert!(matches!(newest(2).try_next().await, Err(Error::Lost(_))));

    local.engine.expire(lost.end).await.unwrap();
    local.checkpoint().await;
    assert_eq!(answers(&local.engine, "a", None).await, [1, 1, now]);
}

#[tokio::test]
async fn a_backup_fails_rather_than_copy_damage_and_the_next_has_the_loss() {
    let (local, lost) = with_damaged_corrections(calm()).await;
    assert!(backup_of(&local.engine).await.unwrap_err().to_string().contains("checksum"));
    let restored = tempfile::tempdir().unwrap();
    restore(&backup_of(&local.engine).await.unwrap()[..], restored.path()).unwrap();
    let restored = Local::in_folder(restored, calm()).await;
    assert_lost(&restored.engine, "a", lost).await;
    assert_eq!(restored.engine.losses().len(), 1);
}

#[tokio::test]
async fn the_scrub_finds_damage_that_nothing_reads() {
    let options = Options { scrub_pause: Duration::from_millis(20), ..calm() };
    let (local, lost) = with_damaged_corrections(options).await;
    edit(&files(&local.path("device-table"))[0], |segment| segment[3] ^= 1);
    eventually(async || local.engine.damage().len() >= 2 && !local.engine.losses().is_empty())
        .await;
    assert_eq!(local.engine.losses()[0].devices, Some(vec![("a".into(), lost)]));
    eventually(async || verify(local.folder.path()).unwrap().faults.is_empty()).await;
    assert!(local.engine.upkeep().unwrap().scrubbed_bytes > 0);
}

/// Whatever is hit, each device answers as before or fails with a loss that holds all that is gone.
#[tokio::test(flavor = "multi_thread")]
async fn no_damage_to_any_file_changes_an_answer_unnoticed() {
    const DEVICES: i64 = 30;
    let original = Local::with(calm()).await;
    original.engine.write(noise(0..DEVICES, 0..300)).await.unwrap();
    original.engine.write(noise(0..1, 300..9000)).await.unwrap();
    original.checkpoint().await;
    original.engine.write(noise((0..DEVICES).step_by(3), 200..400)).await.unwrap();
    original.engine.delete(&id(4), START..START + 50 * SECOND).await.unwrap();
    original.settle().await;
    for device in 0..3 {
        original.engine.write(noise(device..device + 1, 390..410)).await.unwrap();
    }
    let mut before = Vec::new();
    for device in 0..DEVICES {
        before.push(read(&original.engine, &Scan::new(id(device), ALL)).await);
    }
    original.engine.abandon().await.unwrap();

    let (mut random, mut losses) = (fastrand::Rng::with_seed(8), 0);
    for round in 0..48 {
        let folder = tempfile::tempdir().unwrap();
        copy(original.folder.path(), folder.path());
        let part =
            ["segments", "segments", "segments", "device-table", "manifest", "log"][round % 6];
        let victim = random.choice(all_files(&folder.path().join(part))).unwrap();
        // The end of a log looks like a crash when it is cut or blank.
        match if part == "log" { 0 } else { round / 6 % 4 } {
            0 => edit(&victim, |bytes| *random.choice(bytes).unwrap() ^= 4),
            1 => edit(&victim, |bytes| {
                *random.choice(bytes.iter_mut().rev().take(150)).unwrap() ^= 4
            }),
            2 => edit(&victim, |bytes| bytes.truncate(random.usize(..bytes.len()))),
            _ => fs::remove_file(&victim).unwrap(),
        }
        let context = format!("round {round}, {}", victim.display());
        assert!(!verify(folder.path()).unwrap().faults.is_empty(), "{context}");

        let engine = Embedded::open(&folder, calm()).await.unwrap();
        for (device, before) in before.iter().enumerate().map(|(at, all)| (id(at as i64), all)) {
            let (partial, order) =
                (Partial::default(), [Order::Ascending, Order::Descending][round % 2]);
            let scan = Scan { partial: Some(partial.clone()), order, ..Scan::new(&*device, ALL) };
            let mut now = read(&engine, &scan).await;
            now.sort_by_key(|(time, _)| -time);
            let gaps = partial.gaps();
            let is_spared =
                |(time, _): &&(i64, _)| gaps.iter().all(|gap| !gap.times.contains(time));
            assert!(now.iter().filter(is_spared).eq(before.iter().filter(is_spared)), "{context}");
            assert_eq!(
                ask(&engine, &device, None).await[0].is_err(),
                !gaps.is_empty(),
                "{context}"
            );
        }
        losses += engine.losses().len();
        accept_all(&engine).await;
        for device in (0..DEVICES).map(id) {
            let points = read(&engine, &Scan::new(&*device, ALL)).await;
            let (count, newest) =
                (points.len() as i64, points.first().map_or(0, |(time, _)| *time));
            assert_eq!(answers(&engine, &device, None).await, [count, count, newest], "{context}");
            assert_eq!(engine.device(&device).await.unwrap().is_some(), count > 0, "{context}");
        }
        let listed = engine.devices("", None, 99).await.unwrap().len();
        assert_eq!(engine.device_count().await.unwrap(), listed as u64, "{context}");
        engine.close().await.unwrap();
    }
    assert!(losses > 15, "{losses}");
}

#[tokio::test]
async fn a_lost_index_or_device_table_or_one_copy_of_the_manifest_costs_no_points() {
    let mut local = Local::with_points(3).await;
    local.engine.delete("a", START + 2 * SECOND..i64::MAX).await.unwrap();
    let damage = |root: &Path| {
        edit(&files(&root.join("segments"))[0], |segment| segment.truncate(segment.len() - 30));
        edit(&files(&root.join("device-table"))[0], |devices| devices[40] ^= 1);
        edit(&root.join("manifest"), |manifest| manifest[40] ^= 1);
    };
    local.stop_and_open(true, damage).await;
    assert_eq!(answers(&local.engine, "a", None).await, [2, 2, START + SECOND]);
    eventually(async || verify(local.folder.path()).unwrap().faults.is_empty()).await;
    assert_eq!((set_aside(&local), local.engine.damage().len()), (3, 3));
}

#[tokio::test]
async fn no_start_removes_points_because_an_older_file_was_put_back() {
    let mut local = Local::with(calm()).await;
    let (manifest, older) = (local.path("manifest"), fs::read(local.path("manifest")).unwrap());
    local.engine.write(noise(0..1, 0..9)).await.unwrap();
    local.engine.close().await.unwrap();
    let newest = fs::read(&manifest).unwrap();
    fs::write(&manifest, older).unwrap();
    let refusal = open(local.folder.path()).await.err().unwrap();
    assert!(refusal.to_string().contains("older than the segments"));
    fs::write(&manifest, newest).unwrap();

    let segment = local.segments().remove(0);
    let points = fs::read(&segment).unwrap();
    local.stop_and_open(true, |_| fs::remove_file(&segment).unwrap()).await;
    assert_lost(&local.engine, &id(0), START..START + 8 * SECOND + 1).await;
    local.settle().await;
    local.stop_and_open(true, |_| fs::write(&segment, &points).unwrap()).await;
    assert!(files(&local.path("damaged")).iter().any(|kept| fs::read(kept).unwrap() == points));
}

#[tokio::test]
async fn a_damaged_segment_that_cannot_be_set_aside_stays_where_it_is() {
    let mut local = Local::with(calm()).await;
    local.engine.write(noise(0..1, 0..9)).await.unwrap();
    local.engine.checkpoint().await.unwrap();
    let (segment, damaged) = (local.segments().remove(0), local.path("damaged"));
    let block_and_flip = |_: &Path| {
        fs::write(&damaged, "no folder").unwrap();
        edit(&segment, |bytes| bytes[50] ^= 1);
    };
    local.stop_and_open(true, block_and_flip).await;
    assert_lost(&local.engine, &id(0), START..START + 8 * SECOND + 1).await;
    eventually(async || !segment.exists()).await;
    local.stop_and_open(true, |_| ()).await;
    assert!(segment.with_added_extension("damaged").exists());
}

const MARK_BYTES: usize = 13;

/// Takes off the mark that a quiet log ends with, and tells whether it had one.
fn cut_mark(log: &mut Vec<u8>) -> bool {
    let start = log.len() - MARK_BYTES;
    let has_mark = saltline_log::check_record(&log[start..], start as u64).is_some();
    log.truncate(if has_mark { start } else { log.len() });
    has_mark
}

#[tokio::test]
async fn a_torn_log_tail_is_no_damage() {
    let mut local = Local::with_points(3).await;
    let tear = |root: &Path| {
        edit(&files(&root.join("log"))[0], |log| {
            cut_mark(log);
            log.truncate(log.len() - 3);
        })
    };
    local.stop_and_open(false, tear).await;
    assert_eq!((local.count("a").await, local.engine.damage().len()), (2, 0));
}

#[tokio::test]
async fn a_blank_sector_is_a_loss_unless_it_is_in_the_last_sync_of_a_log() {
    for (is_last, losses) in [(true, 0), (false, 1)] {
        let mut local = Local::with(calm()).await;
        local.engine.write(noise(0..1, 0..200)).await.unwrap();
        if !is_last {
            local.engine.write(noise(1..2, 0..1)).await.unwrap();
        }
        let blank = |root: &Path| {
            edit(&files(&root.join("log"))[0], |log| {
                log[512..1024].fill(0);
                cut_mark(log);
            })
        };
        local.stop_and_open(false, blank).await;
        assert_eq!((local.engine.losses().len(), local.engine.damage().len()), (losses, 1));
    }
}

#[tokio::test]
async fn a_blank_sector_in_the_last_sync_of_a_log_that_has_gone_quiet_is_a_loss() {
    for has_next in [false, true] {
        let mut local = Local::with(calm()).await;
        local.engine.write(noise(0..1, 0..200)).await.unwrap();
        let log = files(&local.path("log")).remove(0);
        eventually(async || cut_mark(&mut fs::read(&log).unwrap())).await;
        let mark = log.metadata().unwrap().len() as usize - MARK_BYTES;
        let mut blank = 512..1024;
        if has_next {
            // The mark is synced only with this, so a power cut may take the one and leave the other.
            local.engine.write(noise(1..2, 0..200)).await.unwrap();
            blank = mark..(mark + 1).next_multiple_of(512);
        }
        let damage = |_: &Path| {
            edit(&log, |log| {
                log[blank].fill(0);
                if has_next {
                    cut_mark(log);
                }
            })
        };
        local.stop_and_open(false, damage).await;
        assert_eq!(local.engine.losses().len(), usize::from(!has_next));
    }
}

/// Reading the start of `/proc/self/mem` gives `EIO`, as a bad sector does.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_read_error_is_a_loss_once_it_lasts_while_the_disk_takes_writes() {
    let local = Local::with(Options { scrub_pause: Duration::from_millis(20), ..calm() }).await;
    local.engine.write(noise(0..2, 0..9)).await.unwrap();
    local.settle().await;
    let (segment, intact) = (local.segments().remove(0), local.path("intact"));
    let break_segment = || {
        std::os::unix::fs::symlink("/proc/self/mem", local.path("unreadable")).unwrap();
        fs::rename(local.path("unreadable"), &segment).unwrap();
    };
    // No manifest can be written either, as when the whole disk is away.
    fs::create_dir(local.path("manifest.tmp")).unwrap();
    fs::hard_link(&segment, &intact).unwrap();
    break_segment();
    for _ in 0..20 {
        let [points, ..] = ask(&local.engine, &id(0), None).await;
        assert!(matches!(points, Err(Error::Unavailable(_))), "{points:?}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    fs::rename(&intact, &segment).unwrap();
    fs::remove_dir(local.path("manifest.tmp")).unwrap();
    assert_eq!((local.count(&id(0)).await, local.engine.losses().len()), (9, 0));

    break_segment();
    local.engine.delete(&id(1), ALL).await.unwrap();
    eventually(async || !local.engine.losses().is_empty()).await;
    assert_lost(&local.engine, &id(0), START..START + 8 * SECOND + 1).await;
    local.settle().await;
}

#[tokio::test]
async fn damage_in_the_log_costs_one_write_which_may_be_of_any_device() {
    let mut local = Local::with_points(3).await;
    local.stop_and_open(false, |root| edit(&files(&root.join("log"))[0], |log| log[40] ^= 1)).await;
    assert!(local.engine.damage()[0].contains("damaged at byte 16"), "{:?}", local.engine.damage());
    local.stop_and_open(false, |_| ()).await;
    assert_eq!((local.engine.losses().len(), set_aside(&local)), (1, 1));
    assert_lost(&local.engine, "unheard-of", ALL).await;
    accept_all(&local.engine).await;
    local.stop_and_open(false, |_| ()).await;
    assert_eq!(local.count("a").await, 2);
}

#[tokio::test]
async fn a_missing_log_is_a_loss() {
    let mut local = Local::with_points(3).await;
    local.stop_and_open(false, |_| ()).await;
    local.stop_and_open(false, |root| fs::remove_file(&files(&root.join("log"))[0]).unwrap()).await;
    assert_eq!(local.engine.losses()[0].cause, "the points of logs 1 to 1 are missing");
    accept_all(&local.engine).await;
    local.stop_and_open(false, |_| ()).await;
    assert_eq!(local.engine.losses(), []);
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
