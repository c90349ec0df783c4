//! A spool of an earlier release opens whole.
//!
//! `0.2.0/` is what that release left when its process ended without closing the client. It had
//! written 20 points that a gateway stored, 3 that it refused for now, and 25 that were never sent.

use std::fs;
use std::path::Path;

use saltline_log::Syncer;

use super::Spool;
use crate::wire::Batch;
use crate::{Recovery, Timestamp, UnsentPoint, metrics};

const FILES: [&str; 3] = ["0000000000000023.log", "cursor", "refused/0000000000000000.batch"];

fn written(device: &str, start: i64, count: i64) -> Vec<UnsentPoint> {
    let point = |n: i64| {
        let metrics = metrics! {
            "temp" => 20.25 + n as f64,
            "count" => n,
            "door" => n % 2 == 0,
            "note" => format!("né {n}"),
            "total" => u64::MAX,
            "wind" => n as f64 / 3.0,
        };
        let metrics = metrics.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        UnsentPoint { device: device.into(), time: Timestamp::from_secs(start + n), metrics }
    };
    (0..count).map(point).collect()
}

fn points_of(batch: &Batch) -> Vec<UnsentPoint> {
    let mut points = Vec::new();
    batch.for_each_point(|point| points.push(UnsentPoint::new(batch, point)));
    points
}

#[test]
fn a_spool_of_0_2_0_has_its_queued_and_refused_points() {
    let original = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/spool/released/0.2.0");
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("refused")).unwrap();
    for name in FILES {
        fs::copy(original.join(name), folder.path().join(name)).unwrap();
    }
    let (mut spool, recovery) = Spool::open(folder.path(), 1 << 20, Syncer::default()).unwrap();
    assert_eq!(recovery, Recovery { points: 28, ..Recovery::default() });
    assert_eq!((spool.head(), spool.end()), (23, 48));

    let (mut queued, mut next) = (Vec::new(), spool.head());
    while let Some(record) = spool.read(next).unwrap() {
        queued.extend(points_of(&record.batch().unwrap()));
        next = record.end();
    }
    assert_eq!(queued, written("queued", 1_700_000_000, 25));
    let refused = spool.refused.read(0).unwrap().unwrap();
    assert_eq!(points_of(&refused), written("early", 4_000_000_000, 3));
}
