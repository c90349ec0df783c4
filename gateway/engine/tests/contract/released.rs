//! Data folders of earlier releases open whole.
//!
//! `format-1.tar` is what release 0.1.0 left after the three `writes`, with a checkpoint after the
//! first, `DELETED` deleted after the second, and a crash after the third.
//!
//! `format-2.tar` is what release 0.2.0 left after the points of `meter` and a clean stop.
//!
//! `format-3.tar` has the same points in two segments, deletes that are not purged, and a crash after
//! two more writes.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use saltline_engine::aggregate::{Aggregator, BucketBudget, Number};
use saltline_engine::embedded::{Embedded, Options, Syncer, restore, verify};
use saltline_engine::{Admin, Catalog, CatalogChange, Order, Points, Scan, Write};
use saltline_sdk::Value;
use tempfile::TempDir;

use crate::aggregates::{HOUR, MIDNIGHT, aggregate_increase};
use crate::increase::{expected, increases, model_steps};
use crate::local::{all_files, copy, edit, eventually, files};
use crate::model::{Model, SECOND, START, read};

pub const FORMAT_1: &[u8] = include_bytes!("format-1.tar");
const FORMAT_2: &[u8] = include_bytes!("format-2.tar");
const FORMAT_3: &[u8] = include_bytes!("format-3.tar");
const DELETED: Range<i64> = START + 100 * SECOND..START + 110 * SECOND;

/// Columns of every kind and codec, long enough to have summaries.
pub fn writes(model: &mut Model) -> [Write; 3] {
    let mut temp = 2000;
    let writes = [0..2400, 2390..2600, 2590..2610].map(|seconds| {
        let mut write = Write { arrival: START + seconds.end * SECOND, ..Write::default() };
        for second in seconds {
            let noise = second * second * 7919 % 1009;
            temp += noise % 3 - 1;
            let metrics: [(_, Value); 6] = [
                ("temp", (temp as f64 / 100.0).into()),
                ("count", (second * 1000 + noise % 4 * 100).into()),
                ("door", (noise < 50).into()),
                ("wind", ((noise % 5) as f64 / 3.0).into()),
                ("note", ["open", "shut"][usize::from(noise < 9)].into()),
                ("total", u64::MAX.into()),
            ];
            let present = if second % 10 == 0 { 6 } else { 3 };
            model.add(&mut write, "boiler", START + second * SECOND, &metrics[..present]);
        }
        model.add(&mut write, "meter", START + temp, &[("temp", temp.into())]);
        write.catalog.push(CatalogChange::put(format!("key-{temp}"), "value"));
        model.catalog.insert(format!("key-{temp}").into(), "value".into());
        write
    });
    model.delete("boiler", &DELETED);
    writes
}

async fn assert_holds_points(engine: &Embedded, model: &Model) {
    for device in model.points.keys() {
        let scan = Scan::new(device.as_str(), 0..i64::MAX);
        assert_eq!(read(engine, &scan).await, model.scan(&scan));
        let latest = engine.latest(vec![scan.device]).await.unwrap().concat();
        let latest =
            latest.iter().map(|at| (at.metric.to_string(), (at.time, at.value.to_value())));
        assert_eq!(Vec::from_iter(latest), model.latest(device));
    }
    assert_eq!(engine.device_count().await.unwrap(), model.points.len() as u64);
}

pub async fn assert_holds(engine: &Embedded, model: &Model) {
    assert_holds_points(engine, model).await;
    let catalog = engine.catalog_scan(vec![]..vec![255], Order::Ascending, 9).await.unwrap();
    assert!(catalog.into_iter().map(|entry| (entry.key, entry.value)).eq(model.catalog.clone()));
    assert_eq!(engine.damage(), [""; 0]);
}

fn format_of(folder: &Path) -> String {
    fs::read_to_string(folder.join("FORMAT")).unwrap()
}

#[tokio::test]
async fn a_folder_of_format_1_opens_whole_and_merges_with_new_segments() {
    let (folder, mut model) = (tempfile::tempdir().unwrap(), Model::default());
    writes(&mut model);
    tar::Archive::new(FORMAT_1).unpack(&folder).unwrap();
    assert_eq!(verify(folder.path()).unwrap().faults, [""; 0]);
    assert_eq!(format_of(folder.path()), "saltline data format 1\n");

    let engine = Embedded::open(&folder, Options::default()).await.unwrap();
    assert_eq!(format_of(folder.path()), "saltline data format 5\n");
    assert_holds(&engine, &model).await;

    for second in 0..4 {
        let mut write = Write { arrival: START + 3000 * SECOND, ..Write::default() };
        model.add(&mut write, "boiler", START + second * SECOND, &[("temp", 1.5.into())]);
        engine.write(write).await.unwrap();
        engine.checkpoint().await.unwrap();
    }
    eventually(async || files(&folder.path().join("segments")).len() <= 2).await;
    assert_holds(&engine, &model).await;
}

/// Each stage is the old folder with some of what a finished upgrade has.
#[tokio::test]
async fn an_upgrade_that_was_interrupted_at_any_stage_ends_the_same() {
    let ([old, opened, upgraded], mut model) =
        ([(); 3].map(|()| tempfile::tempdir().unwrap()), Model::default());
    writes(&mut model);
    for folder in [&old, &opened, &upgraded] {
        tar::Archive::new(FORMAT_1).unpack(folder).unwrap();
    }
    let failing = Options {
        segment_syncer: Syncer::new(|_| Err(std::io::Error::other("no"))),
        ..Options::default()
    };
    let _ = Embedded::open(&opened, failing).await.unwrap().close().await;
    Embedded::open(&upgraded, Options::default()).await.unwrap().close().await.unwrap();
    assert!(opened.path().join("devices").exists() && !upgraded.path().join("devices").exists());

    let stages: [&[(&TempDir, &str)]; 5] = [
        &[(&opened, "FORMAT")],
        &[(&opened, "FORMAT"), (&opened, "manifest")],
        &[(&opened, "FORMAT"), (&opened, "manifest"), (&upgraded, "device-table")],
        &[
            (&opened, "FORMAT"),
            (&opened, "manifest"),
            (&opened, "log"),
            (&upgraded, "device-table"),
            (&upgraded, "segments"),
        ],
        &["FORMAT", "manifest", "device-table", "segments", "catalog"]
            .map(|part| (&upgraded, part)),
    ];
    for parts in stages {
        let folder = tempfile::tempdir().unwrap();
        copy(old.path(), folder.path());
        for (from, part) in parts {
            match from.path().join(part) {
                file if file.is_file() => _ = fs::copy(file, folder.path().join(part)).unwrap(),
                parts => copy(&parts, &folder.path().join(part)),
            }
        }
        assert_eq!(verify(folder.path()).unwrap().faults, [""; 0]);
        for _ in ["resumed", "finished"] {
            let engine = Embedded::open(&folder, Options::default()).await.unwrap();
            assert_holds(&engine, &model).await;
            engine.close().await.unwrap();
        }
        assert!(!folder.path().join("devices").exists());
    }
}

#[tokio::test]
async fn damage_in_an_older_folder_is_a_named_loss_or_none() {
    let index_at = |bytes: &[u8]| bytes.len() - 30;
    type Place = fn(&[u8]) -> usize;
    let cases: [(&str, Place, bool); 4] = [
        ("segments", |_| 50, true),
        ("segments", index_at, false),
        ("segments", |bytes| bytes.len() - 1, false),
        ("devices", |_| 40, false),
    ];
    for (part, place, is_loss) in cases {
        let folder = tempfile::tempdir().unwrap();
        tar::Archive::new(FORMAT_2).unpack(&folder).unwrap();
        edit(&all_files(&folder.path().join(part))[0], |bytes| {
            let at = place(bytes);
            bytes[at] ^= 1;
        });
        assert_eq!(verify(folder.path()).unwrap().faults.len(), 1);
        let engine = Embedded::open(&folder, Options::default()).await.unwrap();
        assert_eq!(engine.damage().len(), 1);
        if is_loss {
            assert!(engine.losses()[0].extent(1).starts_with("\"meter\" from"));
        } else {
            assert_holds_points(&engine, &meter()).await;
        }
    }
}

#[tokio::test]
async fn a_large_segment_of_an_older_folder_is_cut_up() {
    let folder = tempfile::tempdir().unwrap();
    tar::Archive::new(FORMAT_2).unpack(&folder).unwrap();
    let old = files(&folder.path().join("segments")).remove(0);
    let engine = Embedded::open(&folder, Options { segment_bytes: 1000, ..Options::default() })
        .await
        .unwrap();
    eventually(async || !old.exists()).await;
    assert_holds(&engine, &meter()).await;
}

#[tokio::test]
async fn a_backup_of_format_1_restores() {
    let (folder, mut model) = (tempfile::tempdir().unwrap(), Model::default());
    writes(&mut model);
    restore(FORMAT_1, folder.path()).unwrap();
    assert_holds(&Embedded::open(&folder, Options::default()).await.unwrap(), &model).await;
}

/// Four hours of a meter that dips, drops out within an hour and across one's end, and is reset.
fn meter() -> Model {
    let mut model = Model::default();
    for second in 0..4 * 3600 {
        let hundredths = match second {
            5000..5002 | 7198..7203 => 0,
            12_000.. => second - 12_000,
            _ => 5_000_000 + second - if second % 1000 == 999 { 2 } else { 0 },
        };
        let metrics = [
            ("kwh", (hundredths as f64 / 100.0).into()),
            ("door", (second % 600 < 60).into()),
            ("wind", ((second % 5) as f64 / 3.0).into()),
        ];
        model.add(&mut Write::default(), "meter", MIDNIGHT + second * SECOND, &metrics);
    }
    model
}

#[tokio::test]
async fn summaries_of_format_2_give_every_figure_but_their_increase() {
    let (folder, model) = (tempfile::tempdir().unwrap(), meter());
    tar::Archive::new(FORMAT_2).unpack(&folder).unwrap();
    assert_eq!(verify(folder.path()).unwrap().faults, [""; 0]);
    assert_eq!(format_of(folder.path()), "saltline data format 2\n");
    let engine = Embedded::open(&folder, Options::default()).await.unwrap();
    assert_eq!(format_of(folder.path()), "saltline data format 5\n");
    assert_holds(&engine, &model).await;

    // For the first hour of `kwh`, the stored figure is 150095.93.
    let mut found = increases(aggregate_increase(&engine, "meter", 0..i64::MAX, HOUR).await);
    assert_eq!(found[&("kwh".into(), MIDNIGHT)], ("35.99".into(), 0));
    let mut expected = expected(&model_steps(&model, "meter"), &(0..i64::MAX), HOUR);
    // The model has no thirds.
    for all in [&mut found, &mut expected] {
        all.retain(|(name, _), _| name != "wind");
    }
    assert_eq!(found, expected);

    let whole = Aggregator::new(Arc::new(|_| 0..i64::MAX), BucketBudget::new(3));
    let scan = Scan { order: Order::Ascending, ..Scan::new("meter", 0..i64::MAX) };
    let aggregator = engine.aggregate(scan, whole).await.unwrap();
    // The upgrade wrote the latest values again, and they overlap the last hour until a merge.
    assert_eq!(aggregator.summarized_values(), 3 * 3 * 3600);
    let series = aggregator.finish();
    let [kwh, door, wind] = ["kwh", "door", "wind"].map(|name| &series[name][0].1);
    assert_eq!((kwh.count, kwh.max), (14_400, Number::Exact(5_011_998 * 10_i128.pow(16))));
    assert_eq!((door.mean(), wind.max), (0.1, Number::Float(4.0 / 3.0)));

    // Its summaries have no area. At 1 Hz, held values weigh alike.
    let held =
        crate::aggregates::aggregate_held(&engine, "meter", 24 * HOUR, SECOND).await.finish();
    for (name, summary) in [("kwh", kwh), ("door", door), ("wind", wind)] {
        let integral = held[name][0].1.held.as_ref().unwrap().integral();
        assert!((integral / 4.0 / summary.mean() - 1.0).abs() < 1e-14, "{name}: {integral}");
    }
}

#[tokio::test]
async fn a_folder_of_format_3_opens_whole_and_its_deletes_are_purged() {
    let (folder, mut model) = (tempfile::tempdir().unwrap(), meter());
    model.delete("meter", &(MIDNIGHT + 100 * SECOND..MIDNIGHT + 110 * SECOND));
    for (second, kwh) in [(105, 7), (4 * 3600 - 1, 8)] {
        let time = MIDNIGHT + second * SECOND;
        model.add(&mut Write::default(), "meter", time, &[("kwh", kwh.into())]);
    }
    assert_eq!(restore(FORMAT_3, folder.path()).unwrap().faults, [""; 0]);
    assert_eq!(format_of(folder.path()), "saltline data format 3\n");
    let has_deleted_device = || {
        // The gateway keeps a note of the delete in the catalog.
        let parts = ["segments", "devices", "manifest"].map(|part| folder.path().join(part));
        let mut contents = parts.iter().flat_map(|part| all_files(part)).flat_map(fs::read);
        contents.any(|bytes| bytes.windows(4).any(|text| text == b"gone"))
    };
    assert!(has_deleted_device());

    for stage in ["crashed", "purged", "opened again"] {
        let options = Options { bulk_prefixes: &["reject/"], ..Options::default() };
        let engine = Embedded::open(&folder, options).await.unwrap();
        assert_eq!(format_of(folder.path()), "saltline data format 5\n");
        assert_holds_points(&engine, &model).await;
        assert_eq!(read(&engine, &Scan::new("gone", 0..i64::MAX)).await, []);
        if stage == "purged" {
            eventually(async || !has_deleted_device()).await;
        }
        assert_eq!(engine.damage(), [""; 0]);
        engine.abandon().await.unwrap();
    }
}
