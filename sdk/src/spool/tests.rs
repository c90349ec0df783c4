use std::fs;
use std::path::PathBuf;

use saltline_log::{list_segments, segment_path};

use super::*;
use crate::{UnsentPoint, Value};

/// 16 bytes of segment header, then 12 of frame and 15 of record for each.
const RECORD_BYTES: usize = 27;

fn open(folder: &Path) -> (Spool, Recovery) {
    Spool::open(folder, 1600, Syncer::default()).unwrap()
}

fn record(first: u64) -> Record {
    Record { first, points: 10, uptime: None, compressed: b"zz".to_vec() }
}

/// A spool with points 0 to 60, in segments of four records.
fn filled() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    open(folder.path()).0.append(&mut (0..6).map(|n| record(n * 10)).collect()).unwrap();
    let first_segment = segment_path(folder.path(), 0);
    (folder, first_segment)
}

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn point(second: i64) -> UnsentPoint {
    let metrics = vec![("t".to_owned(), Value::from(1.5))];
    UnsentPoint { device: "a".into(), time: Timestamp::from_secs(second), metrics }
}

#[test]
fn golden_bytes() {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let (folder, _) = filled();
    open(folder.path()).0.free_to(45);
    let segment = fs::read(folder.path().join("0000000000000040.log")).unwrap();
    assert_eq!(hex(&segment[28..43]), "0128000000000000000a0000007a7a");
    assert_eq!(
        hex(&fs::read(folder.path().join("cursor")).unwrap()),
        "012d000000000000000000000011457c54"
    );

    open(folder.path()).0.refused.add(Timing::default(), vec![point(1)]).unwrap();
    let file = fs::read(folder.path().join("refused/0000000000000000.batch")).unwrap();
    assert_eq!(hex(&file[..17]), "0101000000000000000100000028b52ffd");

    let mut spool = open(folder.path()).0;
    spool.append(&mut vec![Record { uptime: Some((BootId(1), 2)), ..record(60) }]).unwrap();
    spool.learn_time(BootId(1), 2, Timestamp::from_nanos(5)).unwrap();
    spool.last_client.set(Some("a"));
    let read = |name: &str| hex(&fs::read(folder.path().join(name)).unwrap());
    let (segment, times) = (read("0000000000000060.log"), read("times"));
    assert_eq!(&segment[56..], "023c000000000000000a000000010000000000000002000000000000007a7a");
    assert_eq!(&times[..66], "020100000000000000020000000000000003000000000000004600000000000000");
    assert_eq!(&read("client")[..4], "0261");
}

#[test]
fn freed_points_stay_freed_and_their_segments_go() {
    let (folder, _) = filled();
    open(folder.path()).0.free_to(45);
    let (mut spool, recovery) = open(folder.path());
    assert_eq!((spool.head(), spool.end(), recovery.points), (45, 60, 15));
    assert_eq!(spool.read(45).unwrap(), Some(record(40)));
    assert_eq!(list_segments(folder.path()).unwrap(), [40]);
    spool.free_to(60);
    assert_eq!(spool.bytes(), 0);
    drop(spool);
    assert_eq!(open(folder.path()).0.end(), 60);
}

#[test]
fn a_torn_tail_costs_only_its_batch() {
    for kept in 0..16 + 2 * RECORD_BYTES {
        let (folder, _) = filled();
        let last = segment_path(folder.path(), 40);
        fs::write(&last, &fs::read(&last).unwrap()[..kept]).unwrap();
        let (mut spool, recovery) = open(folder.path());
        let end = if kept < 16 + RECORD_BYTES { 40 } else { 50 };
        assert_eq!((spool.end(), recovery.points, recovery.damaged_bytes), (end, end, 0), "{kept}");
        spool.append(&mut vec![record(end)]).unwrap();
        drop(spool);
        assert_eq!(open(folder.path()).1.points, end + 10);
    }
}

#[test]
fn damage_is_counted_and_kept_and_later_batches_survive() {
    let (folder, first_segment) = filled();
    flip(&first_segment, 16 + RECORD_BYTES + 20);
    let (mut spool, recovery) = open(folder.path());
    assert_eq!((recovery.points, recovery.lost_points, recovery.damaged_bytes), (50, 10, 27));
    assert_eq!(fs::read(&recovery.set_aside[0]).unwrap(), fs::read(&first_segment).unwrap());
    assert_eq!(spool.read(10).unwrap(), Some(record(20)));

    flip(&first_segment, 16 + 3 * RECORD_BYTES + 20);
    assert_eq!(spool.read(30).unwrap(), Some(record(40)));
    assert_eq!(fs::read_dir(folder.path().join("damaged")).unwrap().count(), 2);
}

#[test]
fn a_damaged_file_of_refused_points_is_set_aside() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = open(folder.path()).0;
    spool.refused.add(Timing::default(), vec![point(1)]).unwrap();
    spool.refused.add(Timing { backfill: true, boot: None }, vec![point(2), point(3)]).unwrap();
    drop(spool);
    flip(&folder.path().join("refused/0000000000000000.batch"), 0);
    let (spool, recovery) = open(folder.path());
    assert_eq!((spool.refused.points(), recovery.set_aside.len()), (2, 1));
    assert!(spool.bytes() > 0);
}

#[test]
fn refused_points_are_split_where_one_batch_cannot_hold_them() {
    let mut refused = RefusedStore::default();
    refused.add(Timing::default(), (0..20_000).map(point).collect()).unwrap();
    let sizes = [0, 1].map(|file| refused.read(file).unwrap().unwrap().len());
    assert_eq!((sizes[0] + sizes[1], refused.points()), (20_000, 20_000));
}

#[test]
fn refused_points_that_are_reported_one_by_one_share_files() {
    let mut refused = RefusedStore::default();
    for second in 0..100 {
        refused.add(Timing::default(), vec![point(second)]).unwrap();
        assert_eq!(refused.points_since(second as u64), 1);
        refused.note_reported();
    }
    assert_eq!(refused.list(usize::MAX).unwrap(), Vec::from_iter((0..100).map(point)));
    assert_eq!([0, 1, 2].map(|from| refused.file_from(from)), [Some(0), Some(1), Some(0)]);
}

#[test]
fn refused_points_are_news_to_the_next_client_until_one_has_reported_them() {
    let folder = tempfile::tempdir().unwrap();
    open(folder.path()).0.refused.add(Timing::default(), vec![point(1)]).unwrap();
    assert_eq!(open(folder.path()).0.refused.points_since(0), 1);
    open(folder.path()).0.refused.note_reported();
    let refused = open(folder.path()).0.refused;
    assert_eq!((refused.points_since(0), refused.points()), (0, 1));
}

#[test]
fn a_newer_spool_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer =
        saltline_log::SegmentWriter::create(folder.path(), 0, Syncer::default()).unwrap();
    writer.append(|out| out.push(3)).and_then(|_| writer.sync()).unwrap();
    let error = Spool::open(folder.path(), 4096, Syncer::default()).err().unwrap();
    assert!(error.to_string().contains("format version 3"), "{error}");
}
