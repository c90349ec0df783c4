//! The suite on the embedded engine, and what only a local folder has.

use std::fs;
use std::path::Path;
use std::time::Duration;

use saltline_engine::embedded::{Embedded, Options, restore};
use saltline_engine::{Admin, Catalog, CatalogChange, Points, Write};

use crate::local::{Local, files, open, small};
use crate::model::{SECOND, START, one_point, push};
use crate::suite::Backend;

contract_tests!(Local);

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
    let restored = Local::in_folder(folder, small()).await;
    assert_eq!((restored.count("a").await, restored.engine.damage().len()), (5, 0));
    assert_eq!(restored.engine.catalog_get(b"k").await.unwrap().unwrap(), b"v");
}

#[tokio::test]
async fn a_locked_or_newer_folder_is_refused_by_name() {
    let local = Local::create().await;
    let refusal = async || open(local.folder.path()).await.err().unwrap().to_string();
    assert!(refusal().await.contains("in use by another process"));
    local.engine.close().await.unwrap();
    fs::write(local.folder.path().join("FORMAT"), "saltline data format 6\n").unwrap();
    assert!(refusal().await.contains("data format version 6"));
}

/// If this fails, stored folders may no longer open: `docs/formats.md` explains these bytes.
#[tokio::test]
async fn golden_bytes() {
    let local = Local::with(Options { purge_pause: Duration::from_secs(3600), ..small() }).await;
    // From here on, deletes start no checkpoint.
    local.engine.write(Write::to_catalog(vec![CatalogChange::remove("k")])).await.unwrap();
    local.checkpoint().await;
    let mut write = Write { arrival: START, ..Write::default() };
    push(&mut write, "a", START, &[("t", 21.5.into()), ("on", true.into())]);
    push(&mut write, "a", START + SECOND, &[("t", 21.75.into()), ("s", "hi".into())]);
    push(&mut write, "a", START + 2 * SECOND, &[("t", 22.into())]);
    write.catalog.push(CatalogChange::put("k", "v"));
    local.engine.write(write).await.unwrap();
    let hex = |path: &Path| {
        fs::read(path).unwrap().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    local.engine.delete("b", START..START + 1).await.unwrap();
    local.engine.expire(START).await.unwrap();
    let log = hex(&files(&local.path("log"))[0]);
    local.engine.close().await.unwrap();
    let others =
        [&local.segments()[0], &files(&local.path("device-table"))[0], &local.path("manifest")];
    let all = [log].into_iter().chain(others.map(|path| hex(path)));
    assert_eq!(Vec::from_iter(all).join("\n"), include_str!("golden.hex").trim_end());
}

#[tokio::test]
async fn summaries_stand_in_for_whole_blocks_that_nothing_overlaps() {
    use crate::aggregates::{HOUR, MIDNIGHT, aggregate, aggregate_held};

    let folder = tempfile::tempdir().unwrap();
    let engine = Embedded::open(folder.path(), Options::default()).await.unwrap();
    let mut write = Write::default();
    for second in 0..3 * 3600 {
        push(&mut write, "a", MIDNIGHT + second * SECOND, &[("temp", (second % 7).into())]);
    }
    engine.write(write).await.unwrap();
    engine.checkpoint().await.unwrap();
    let hours =
        async |times, every| aggregate(&engine, times, every).await.summarized_values() / 3600;
    assert_eq!(hours(0..i64::MAX, HOUR).await, 3);
    assert_eq!(aggregate_held(&engine, "a", HOUR, SECOND).await.summarized_values(), 3 * 3600);
    assert_eq!(hours(0..i64::MAX, HOUR / 2).await, 0);
    assert_eq!(hours(MIDNIGHT + 1..MIDNIGHT + 3 * HOUR - SECOND, 24 * HOUR).await, 1);

    engine.write(one_point("a", MIDNIGHT + 9 * SECOND, &[("temp", 99.into())])).await.unwrap();
    assert_eq!(hours(0..i64::MAX, HOUR).await, 2);
    engine.delete("a", MIDNIGHT + HOUR..MIDNIGHT + HOUR + 10 * SECOND).await.unwrap();
    let series = aggregate(&engine, 0..i64::MAX, HOUR).await.finish();
    let counts = Vec::from_iter(series["temp"].iter().map(|(_, summary)| summary.count));
    assert_eq!(counts, [3600, 3590, 3600]);
}

#[tokio::test]
async fn summaries_give_increase_unless_a_drop_out_may_touch_their_block() {
    use crate::aggregates::{HOUR, MIDNIGHT, aggregate_increase};

    let local = Local::create().await;
    let mut write = Write::default();
    for second in 0..3 * 3600 {
        let time = MIDNIGHT + second * SECOND;
        push(&mut write, "young", time, &[("n", second.into())]);
        push(&mut write, "door", time, &[("n", (second % 7 == 0).into())]);
        push(&mut write, "daily", time, &[("n", (second % 5000).into())]);
        push(&mut write, "hourly", time, &[("n", (second % 3600).into())]);
    }
    local.engine.write(write).await.unwrap();
    local.engine.checkpoint().await.unwrap();
    for (device, hours) in [("young", 3), ("door", 3), ("daily", 1), ("hourly", 1)] {
        let aggregator = aggregate_increase(&local.engine, device, 0..i64::MAX, HOUR).await;
        assert_eq!(aggregator.summarized_values(), hours * 3600, "{device}");
    }
}
