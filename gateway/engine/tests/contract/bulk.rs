//! The catalog's bulk data: kept apart, in about its own size, and moved there from older folders.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use saltline_engine::embedded::{Embedded, Options, restore, verify};
use saltline_engine::{Admin, Catalog, CatalogChange, Error, Order};

use crate::local::{all_files, bytes_in, copy, edit, eventually, files};

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

const PREFIXES: &[&str] = &["reject/", "reject-index/"];
const MIB: u64 = 1 << 20;

async fn open(folder: &Path) -> Embedded {
    let options = Options { bulk_prefixes: PREFIXES, bulk_bytes: 32 * MIB, ..Options::default() };
    Embedded::open(folder, options).await.unwrap()
}

/// With everything in one tree, as earlier releases had it.
async fn open_unsplit(folder: &Path) -> Result<Embedded, Error> {
    Embedded::open(folder, Options::default()).await
}

async fn entries(engine: &Embedded) -> Entries {
    let all = engine.catalog_scan(vec![]..vec![255], Order::Ascending, usize::MAX).await.unwrap();
    assert!(all.is_sorted_by(|left, right| left.key < right.key));
    all.into_iter().map(|entry| (entry.key, entry.value)).collect()
}

/// Puts a record of `bytes` and its index entry for each number, or removes both.
fn rejects(numbers: Range<u32>, bytes: Option<usize>) -> Vec<CatalogChange> {
    let changes = |number: u32| {
        [(PREFIXES[0], bytes), (PREFIXES[1], bytes.and(Some(20)))].map(|(prefix, bytes)| {
            let key = [prefix.as_bytes(), &number.to_be_bytes()].concat();
            CatalogChange { key, value: bytes.map(|bytes| vec![number as u8; bytes]) }
        })
    };
    numbers.flat_map(changes).collect()
}

/// A stopped store with 200 rejects, a tag and a token.
async fn fill(engine: Embedded) -> Entries {
    let mut changes = rejects(0..200, Some(1000));
    changes.extend(["tag/a", "token/b"].map(|key| CatalogChange::put(key, "value")));
    engine.catalog_write(changes).await.unwrap();
    let all = entries(&engine).await;
    engine.close().await.unwrap();
    all
}

#[tokio::test]
async fn a_capped_log_takes_about_its_size_and_gives_it_back() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path()).await;
    // 32 MiB at a time, and three times that in all.
    for first in (0..1536).step_by(16) {
        let mut changes = rejects(first..first + 16, Some(64 << 10));
        changes.extend(rejects(first.saturating_sub(512)..(first + 16).saturating_sub(512), None));
        engine.catalog_write(changes).await.unwrap();
        assert!(bytes_in(folder.path()) < 64 * MIB, "at {first}");
    }
    eventually(async || bytes_in(folder.path()) < 45 * MIB).await;
    assert_eq!(entries(&engine).await.len(), 2 * 512);

    engine.catalog_write(rejects(1024..1535, None)).await.unwrap();
    eventually(async || bytes_in(&folder.path().join("bulk")) < MIB).await;
    engine.abandon().await.unwrap();
    assert_eq!(entries(&open(folder.path()).await).await.len(), 2);
}

#[tokio::test]
async fn queues_in_the_main_tree_give_their_space_back_too() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path()).await;
    let change = |prefix: &str, numbers: Range<u32>, value: Option<Vec<u8>>| {
        let key = |number: u32| [prefix.as_bytes(), &number.to_be_bytes()].concat();
        Vec::from_iter(
            numbers.map(|number| CatalogChange { key: key(number), value: value.clone() }),
        )
    };
    engine.catalog_write(change("kept/", 0..2000, Some(vec![1; 100]))).await.unwrap();
    engine.catalog_write(change("queue/", 0..4000, Some(vec![2; 2000]))).await.unwrap();
    engine.checkpoint().await.unwrap();
    engine.catalog_write(change("queue/", 0..4000, None)).await.unwrap();
    // Each checkpoint is followed by a look for space, which the next waits for.
    for _ in 0..2 {
        engine.checkpoint().await.unwrap();
    }
    assert!(bytes_in(folder.path()) < MIB / 2);
    assert_eq!(entries(&engine).await.len(), 2000);
}

#[tokio::test]
async fn a_flipped_bit_costs_only_its_own_tree_and_is_reported_and_kept() {
    let original = tempfile::tempdir().unwrap();
    let all = fill(open(original.path()).await).await;
    let mut random = fastrand::Rng::with_seed(6);
    let mut losses = 0;
    for (tree, spared) in [("bulk", "t"), ("catalog", "reject")].repeat(10) {
        let folder = tempfile::tempdir().unwrap();
        copy(original.path(), folder.path());
        edit(&random.choice(all_files(&folder.path().join(tree))).unwrap(), |bytes| {
            let at = random.usize(..bytes.len());
            bytes[at] ^= 1 << random.u8(..8);
        });
        let faults = verify(folder.path()).unwrap().faults;
        let engine = open(folder.path()).await;
        let found = entries(&engine).await;
        assert!(found.iter().all(|(key, value)| all[key] == *value));
        let lost = Vec::from_iter(all.keys().filter(|key| !found.contains_key(*key)));
        assert!(lost.len() < all.len() / 4);
        assert!(lost.iter().all(|key| !key.starts_with(spared.as_bytes())));
        if !lost.is_empty() {
            losses += 1;
            assert!(faults[0].contains(tree) && engine.damage()[0].contains(tree));
            assert!(files(&folder.path().join("damaged")).iter().any(|kept| kept.is_dir()));
        }
        engine.close().await.unwrap();
    }
    assert!(losses > 10);
}

#[tokio::test]
async fn tables_without_their_list_are_set_aside() {
    let folder = tempfile::tempdir().unwrap();
    fill(open(folder.path()).await).await;
    fs::remove_file(folder.path().join("catalog/current")).unwrap();
    assert_eq!(open(folder.path()).await.damage().len(), 1);
    assert_eq!(files(&folder.path().join("damaged/catalog.1/tables")).len(), 1);
}

#[tokio::test]
async fn a_folder_with_bulk_data_is_refused_without_its_prefixes() {
    let folder = tempfile::tempdir().unwrap();
    fill(open(folder.path()).await).await;
    assert!(matches!(open_unsplit(folder.path()).await, Err(Error::Refused(_))));
}

#[tokio::test]
async fn a_move_that_was_interrupted_at_any_stage_ends_the_same() {
    let [before, after] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let all = fill(open_unsplit(before.path()).await.unwrap()).await;
    copy(before.path(), after.path());
    open(after.path()).await.close().await.unwrap();

    let (old, new) = (before.path().join("catalog"), after.path().join("catalog"));
    let (bulk, one_shard) = (after.path().join("bulk"), after.path().join("bulk/shard-3"));
    let (new_tables, old_tables) = (new.join("tables"), old.join("tables"));
    let stages: [&[(&Path, &str)]; 7] = [
        &[(&old, "catalog")],
        &[(&old, "catalog"), (&one_shard, "bulk/shard-3")],
        &[(&old, "catalog"), (&bulk, "bulk"), (&new_tables, "catalog.salvaged/tables")],
        &[(&old, "catalog"), (&bulk, "bulk"), (&new, "catalog.salvaged")],
        &[(&old, "catalog.replaced"), (&bulk, "bulk"), (&new, "catalog.salvaged")],
        &[(&old, "catalog.replaced"), (&bulk, "bulk"), (&new, "catalog")],
        &[(&old_tables, "catalog.replaced/tables"), (&bulk, "bulk"), (&new, "catalog")],
    ];
    for (stage, parts) in stages.into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        copy(before.path(), root);
        fs::remove_dir_all(root.join("catalog")).unwrap();
        parts.iter().for_each(|(from, to)| copy(from, &root.join(to)));
        let engine = open(root).await;
        assert!(entries(&engine).await == all && engine.damage().is_empty(), "stage {stage}");
        assert!(bytes_in(&root.join("catalog")) < 5000, "stage {stage}");
        assert!(bytes_in(root) < bytes_in(after.path()) + 5000, "stage {stage}");
    }
}

#[tokio::test]
async fn a_move_keeps_what_a_damaged_old_catalog_has_left() {
    let folder = tempfile::tempdir().unwrap();
    let all = fill(open_unsplit(folder.path()).await.unwrap()).await;
    edit(&files(&folder.path().join("catalog/tables"))[0], |table| table[100_000] ^= 1);
    let engine = open(folder.path()).await;
    let found = entries(&engine).await;
    assert!((all.len() - 10..all.len()).contains(&found.len()));
    assert!(found.iter().all(|(key, value)| all[key] == *value));
    assert!(engine.damage().len() == 1 && bytes_in(&folder.path().join("catalog")) < 5000);
}

#[tokio::test(flavor = "multi_thread")]
async fn verify_and_backups_see_whole_trees_while_they_are_rewritten() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path()).await;
    let root = folder.path().to_owned();
    let verifying = std::thread::spawn(move || {
        (0..30).for_each(|_| assert_eq!(verify(&root).unwrap().faults, [""; 0]));
    });
    let mut first = 0;
    while first < 500 || !verifying.is_finished() {
        let mut changes = rejects(first..first + 100, Some(20_000));
        changes.extend(rejects(first.saturating_sub(100)..first, None));
        engine.catalog_write(changes).await.unwrap();
        engine.checkpoint().await.unwrap();
        first += 100;
    }
    verifying.join().unwrap();

    let (all, backup) = (entries(&engine).await, engine.backup().await.unwrap());
    engine.catalog_write(rejects(first - 100..first, None)).await.unwrap();
    eventually(async || bytes_in(&folder.path().join("bulk")) < MIB).await;
    let (mut archive, restored) = (Vec::new(), tempfile::tempdir().unwrap());
    backup.write_to(&mut archive).unwrap();
    assert_eq!(restore(&archive[..], restored.path()).unwrap().faults, [""; 0]);
    assert!(all.len() == 200 && entries(&open(restored.path()).await).await == all);
}

#[tokio::test]
async fn a_backup_fails_once_rather_than_copy_a_damaged_tree() {
    for victim in ["catalog/tables", "catalog"] {
        let folder = tempfile::tempdir().unwrap();
        let all = fill(open(folder.path()).await).await;
        let engine = open(folder.path()).await;
        // The first one rewrites the trees.
        drop(engine.backup().await.unwrap());
        let file = files(&folder.path().join(victim)).pop().unwrap();
        edit(&file, |bytes| *bytes.last_mut().unwrap() ^= 1);
        assert!(matches!(engine.backup().await.map(drop), Err(Error::Damaged(_))), "{victim}");

        let (mut archive, restored) = (Vec::new(), tempfile::tempdir().unwrap());
        engine.backup().await.unwrap().write_to(&mut archive).unwrap();
        assert_eq!(restore(&archive[..], restored.path()).unwrap().faults, [""; 0]);
        assert!(entries(&open(restored.path()).await).await == all && engine.damage().len() == 1);
    }
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn a_move_that_does_not_fit_waits_for_a_later_start() {
    let disk = tempfile::tempdir().unwrap();
    let mount = |options: &str| {
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", options, "saltline-test"]).arg(disk.path());
        assert!(mount.status().unwrap().success());
    };
    mount("size=64m");
    let old = open_unsplit(disk.path()).await.unwrap();
    old.catalog_write(rejects(200..12_000, Some(1000))).await.unwrap();
    fill(old).await;

    mount("remount,size=18m");
    let engine = open(disk.path()).await;
    engine.catalog_write(rejects(0..100, None)).await.unwrap();
    let left = entries(&engine).await;
    engine.close().await.unwrap();
    assert!(left.len() == 2 * 11_900 + 2 && !disk.path().join("bulk").exists());

    mount("remount,size=64m");
    assert!(entries(&open(disk.path()).await).await == left);
    assert!(bytes_in(&disk.path().join("catalog")) < 5000);
    Command::new("umount").arg("--lazy").arg(disk.path()).status().unwrap();
}
