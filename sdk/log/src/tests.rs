use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const PAYLOADS: [&[u8]; 3] = [b"first", b"second", b"third"];

fn segment_of(folder: &Path, payloads: &[&[u8]]) -> PathBuf {
    let mut writer = SegmentWriter::create(folder, 1, Syncer::default()).unwrap();
    for payload in payloads {
        writer.append(|out| out.extend_from_slice(payload)).unwrap();
    }
    writer.sync().unwrap();
    segment_path(folder, 1)
}

fn read_all(path: &Path) -> Result<(Vec<Vec<u8>>, Recovery), Error> {
    let mut payloads = Vec::new();
    let recovery = recover(path, |record| {
        assert_eq!(read_record(path, record.offset)?, record.payload);
        payloads.push(record.payload.to_vec());
        Ok::<_, Error>(())
    })?;
    Ok((payloads, recovery))
}

#[test]
fn golden_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = fs::read(segment_of(folder.path(), &[b"hi"])).unwrap();
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, "53414c544c4f470a01000000cae8eea002000000ac2a93d81ca12c8b6869");
}

#[test]
fn a_cut_at_any_byte_is_a_torn_tail_and_keeps_whole_records() {
    let folder = tempfile::tempdir().unwrap();
    let path = segment_of(folder.path(), &PAYLOADS);
    let bytes = fs::read(&path).unwrap();
    for cut in 0..=bytes.len() {
        fs::write(&path, &bytes[..cut]).unwrap();
        let (payloads, recovery) = read_all(&path).unwrap();
        let whole = [33, 51, 68].iter().filter(|&&end| end <= cut).count();
        assert_eq!(payloads, PAYLOADS[..whole], "cut at {cut}");
        assert_eq!(recovery.damage, [], "cut at {cut}");
    }
}

#[test]
fn a_flipped_bit_is_reported_and_costs_at_most_its_record() {
    let folder = tempfile::tempdir().unwrap();
    let path = segment_of(folder.path(), &PAYLOADS);
    let bytes = fs::read(&path).unwrap();
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 0x10;
        fs::write(&path, flipped).unwrap();
        let (payloads, recovery) = read_all(&path).unwrap();
        assert_eq!(payloads.len(), if at < 16 { 3 } else { 2 }, "byte {at}");
        assert!(payloads.iter().all(|payload| PAYLOADS.contains(&&payload[..])));
        assert_eq!(recovery.damage.len(), 1, "byte {at}");
        assert!(!recovery.damage[0].has_blank_sector, "byte {at}");
    }
}

#[test]
fn a_sector_that_never_reached_the_disk_is_told_from_other_damage() {
    let folder = tempfile::tempdir().unwrap();
    let path = segment_of(folder.path(), &[&[7; 100], &[7; 1500], b"last"]);
    let bytes = fs::read(&path).unwrap();
    // The first record was synced, so its part of the sector stays.
    for lost in [128..512, 512..1024] {
        let mut torn = bytes.clone();
        torn[lost].fill(0);
        fs::write(&path, torn).unwrap();
        let (payloads, recovery) = read_all(&path).unwrap();
        assert!(payloads.len() == 2 && recovery.damage[0].has_blank_sector);
    }
}

#[test]
fn a_records_own_zeros_at_the_edge_of_a_sector_do_not_excuse_a_flipped_bit() {
    let ending_in = |last: u8, length: usize| [vec![7; length - 2], vec![last; 2]].concat();
    let is_torn = |payloads: &[&[u8]], damage: &dyn Fn(&mut [u8])| {
        let folder = tempfile::tempdir().unwrap();
        let path = segment_of(folder.path(), payloads);
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, bytes).unwrap();
        read_all(&path).unwrap().1.damage[0].has_blank_sector
    };
    // The record ends one or two bytes into the second sector.
    for length in [485, 486] {
        assert!(!is_torn(&[&ending_in(0, length)], &|bytes| bytes[100] ^= 1));
        assert!(!is_torn(&[&ending_in(0, length), b"next"], &|bytes| bytes[100] ^= 1));
        assert!(is_torn(&[&ending_in(9, length)], &|bytes| bytes[512..].fill(0)));
    }
    // The second starts in the last byte of the first sector, with the low byte of its length.
    for at in [515, 600] {
        assert!(!is_torn(&[&[7; 483], &[7; 256]], &|bytes| bytes[at] ^= 1));
    }
    assert!(is_torn(&[&[7; 483], &[7; 257]], &|bytes| bytes[511] = 0));
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = segment_path(folder.path(), 1);
    fs::write(&path, format::header(2)).unwrap();
    assert!(read_all(&path).unwrap_err().to_string().contains("log format version 2"));
}

#[test]
fn a_failed_sync_is_never_retried_into_a_success() {
    let folder = tempfile::tempdir().unwrap();
    let first = AtomicBool::new(true);
    let fail_once = Syncer::new(move |file| {
        if first.swap(false, Ordering::SeqCst) {
            Err(io::Error::other("disk error"))
        } else {
            file.sync_data()
        }
    });
    let mut writer = SegmentWriter::create(folder.path(), 1, fail_once).unwrap();
    writer.append(|out| out.push(1)).unwrap();
    assert!(writer.sync().is_err());
    assert!(writer.sync().is_err());
}

#[test]
fn a_folder_has_one_owner_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let nested = folder.path().join("a/b");
    let lock = FolderLock::acquire(&nested).unwrap();
    assert!(matches!(FolderLock::acquire(&nested), Err(Error::Locked(_))));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&nested.metadata().unwrap()) & 0o077, 0);
    drop(lock);
    assert!(FolderLock::acquire(&nested).is_ok());
}
