//! The suite on a real HBase, whose address is in `SALTLINE_TEST_HBASE`, in both layouts.

#[macro_use]
mod shared;

mod packed;
mod plain;

use std::ops::RangeInclusive;

use saltline_engine::hbase::{HBase, Location};
use saltline_engine::{Admin, Engine, Points};
use saltline_hbase::{Client, Mutations};
use saltline_sdk::{RowKey, Timestamp, Value};

use crate::suite::Backend;

struct Cluster<const PACKED: bool> {
    engine: HBase,
    location: Location,
    client: Client,
}

/// Packed is what a new table gets by default.
fn fresh_location(namespace: &str, is_packed: bool) -> Location {
    let cluster = std::env::var("SALTLINE_TEST_HBASE")
        .expect("SALTLINE_TEST_HBASE holds what cluster.sh printed");
    let (table, layout) = (fastrand::u64(..), if is_packed { "" } else { "&layout=plain" });
    format!("{cluster}/{namespace}:contract_{table:x}?regions=3{layout}").parse().unwrap()
}

impl<const PACKED: bool> Backend for Cluster<PACKED> {
    async fn create() -> Self {
        let location = fresh_location("default", PACKED);
        let client = Client::new(&location.seeds, "outsider");
        Self { engine: HBase::open(&location).await.unwrap(), location, client }
    }

    fn engine(&self) -> &dyn Engine {
        &self.engine
    }

    async fn restart(&mut self, clean: bool) {
        if clean {
            self.engine.close().await.unwrap();
        }
        self.engine = HBase::open(&self.location).await.unwrap();
    }

    async fn checkpoint(&self) {
        for table in [&self.location.points, &self.location.catalog] {
            self.client.admin().flush(table).await.unwrap();
        }
    }
}

impl<const PACKED: bool> Cluster<PACKED> {
    /// All cells but those of the clocks, a line each.
    async fn cells(&self, admission: RangeInclusive<i64>) -> Vec<String> {
        let (points, catalog, mut lines) = (&self.location.points, &self.location.catalog, vec![]);
        let families = [
            (points, b"d"),
            (if PACKED { points } else { catalog }, if PACKED { b"c" } else { b"d" }),
        ];
        for (table, family) in families.into_iter().chain(PACKED.then_some((catalog, b"d"))) {
            let scanner = self.client.table(table).scan(saltline_hbase::Scan::family(family));
            let rows = scanner.collect().await.unwrap();
            for cell in
                rows.iter().flat_map(|row| row.cells()).filter(|it| it.qualifier != b"clock")
            {
                let is_admission =
                    [1, 1_000_000].iter().any(|it| admission.contains(&(cell.timestamp / it)));
                let stamp =
                    if is_admission { "admission".into() } else { cell.timestamp.to_string() };
                let [row, column, value] =
                    [cell.row, cell.qualifier, cell.value].map(<[u8]>::escape_ascii);
                lines.push(format!("{row} {column} @{stamp} ={value}"));
            }
        }
        lines
    }

    /// Changes the points table as another program would.
    async fn mutate(&self, change: impl FnOnce(&mut Mutations)) {
        let mut batch = Mutations::default();
        change(&mut batch);
        self.client
            .table(&self.location.points)
            .mutate(&batch)
            .await
            .into_iter()
            .for_each(Result::unwrap);
    }
}

fn key(device: &str, time: i64) -> Vec<u8> {
    RowKey::new(device, Timestamp::from_nanos(time)).unwrap().encode()
}

fn now_ms() -> i64 {
    Timestamp::now().as_nanos() / 1_000_000
}

async fn latest(engine: &HBase, device: &str) -> Vec<(i64, Value)> {
    let latest = engine.latest(vec![device.into()]).await.unwrap();
    latest[0].iter().map(|latest| (latest.time, latest.value.to_value())).collect()
}
