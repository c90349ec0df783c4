//! Data folders of earlier releases open whole.
//!
//! `format-1.tar` is what release 0.1.0 left after the three `writes`, with a checkpoint after the
//! first, `DELETED` deleted after the second, and a crash after the third.

use std::fs;
use std::ops::Range;
use std::path::Path;

use saltline_engine::embedded::{Embedded, Options, restore, verify};
use saltline_engine::{CatalogChange, Engine, Order, Scan, Write};
use saltline_sdk::Value;

use crate::model::{Model, SECOND, START, read};

const FORMAT_1: &[u8] = include_bytes!("format-1.tar");
const DELETED: Range<i64> = START + 100 * SECOND..START + 110 * SECOND;

/// Columns of every kind and codec, long enough to have summaries.
fn writes(model: &mut Model) -> [Write; 3] {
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

async fn assert_holds(engine: &Embedded, model: &Model) {
    for device in model.points.keys() {
        let scan = Scan::new(device.as_str(), 0..i64::MAX);
        assert_eq!(read(engine, &scan).await, model.scan(&scan));
        let latest = engine.latest(vec![scan.device]).await.unwrap().concat();
        let latest =
            latest.iter().map(|at| (at.metric.to_string(), (at.time, at.value.to_value())));
        assert_eq!(Vec::from_iter(latest), model.latest(device));
    }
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
    assert_eq!(format_of(folder.path()), "saltline data format 2\n");
    assert_holds(&engine, &model).await;

    for second in 0..4 {
        let mut write = Write { arrival: START + 3000 * SECOND, ..Write::default() };
        model.add(&mut write, "boiler", START + second * SECOND, &[("temp", 1.5.into())]);
        engine.write(write).await.unwrap();
        engine.checkpoint().await.unwrap();
    }
    let segments = || fs::read_dir(folder.path().join("segments")).unwrap().count();
    crate::embedded::eventually(async || segments() == 1).await;
    assert_holds(&engine, &model).await;
}

#[tokio::test]
async fn a_backup_of_format_1_restores() {
    let (folder, mut model) = (tempfile::tempdir().unwrap(), Model::default());
    writes(&mut model);
    restore(FORMAT_1, folder.path()).unwrap();
    assert_holds(&Embedded::open(&folder, Options::default()).await.unwrap(), &model).await;
}
