//! Aggregates of a device whose points never end, which only their client can stop.

use std::io::Write as _;
use std::net::TcpStream;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use saltline::{Server, Settings};
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::{
    Admin, Backup, Catalog, CatalogChange, CatalogEntry, Cell, Chunk, ChunkStream, Column, Commit,
    Deletion, Device, Engine, Error, Latest, LatestScan, Order, Points, Scan, Write,
};
use saltline_sdk::{Aggregate, Reader, Selection};
use tokio::runtime::Runtime;

use crate::harness::{http_client, wait_until};

/// The embedded engine, but for its scans. Each holds a share of `scans` while it lasts.
struct Endless {
    real: Embedded,
    scans: Arc<()>,
}

#[async_trait]
impl Points for Endless {
    fn scan(&self, _: Scan) -> ChunkStream {
        let share = self.scans.clone();
        let chunk = move |number: i64| {
            let _ = &share;
            let values = std::iter::repeat_n(Cell::Bool(true), 1000).collect();
            let column = Column { name: "on".into(), rows: (0..1000).collect(), values };
            Ok(Chunk { times: (number * 1000..).take(1000).collect(), columns: vec![column] })
        };
        let slowly = async |number| {
            tokio::time::sleep(Duration::from_micros(100)).await;
            number
        };
        stream::iter(0..).then(slowly).map(chunk).boxed()
    }

    async fn submit(&self, write: Write) -> Commit {
        self.real.submit(write).await
    }

    async fn read_latest(&self, scan: LatestScan) -> Result<Vec<Vec<Latest>>, Error> {
        self.real.read_latest(scan).await
    }

    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error> {
        self.real.metric_names(devices).await
    }

    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        self.real.devices(prefix, after, limit).await
    }

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        self.real.devices_by_id(ids).await
    }
}

#[async_trait]
impl Catalog for Endless {
    async fn catalog_write(&self, changes: Vec<CatalogChange>) -> Result<(), Error> {
        self.real.catalog_write(changes).await
    }

    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        self.real.catalog_scan(keys, order, limit).await
    }
}

#[async_trait]
impl Admin for Endless {
    async fn delete_each(&self, deletions: Vec<Deletion>) -> Result<(), Error> {
        self.real.delete_each(deletions).await
    }

    async fn expire(&self, before: i64) -> Result<(), Error> {
        self.real.expire(before).await
    }

    async fn backup(&self) -> Result<Box<dyn Backup>, Error> {
        self.real.backup().await
    }

    async fn ready(&self) -> Result<(), Error> {
        self.real.ready().await
    }

    async fn close(&self) -> Result<(), Error> {
        self.real.close().await
    }
}

fn endless_server(runtime: &Runtime, folder: &Path, scans: &Arc<()>) -> Server {
    let free = || "127.0.0.1:0".to_owned();
    let settings =
        Settings { mqtt: Some(free()), http: free(), data: folder.into(), ..Settings::default() };
    let open = async |settings: &Settings| {
        let real = Embedded::open(&settings.data, Options::default()).await?;
        Ok(Arc::new(Endless { real, scans: scans.clone() }) as Arc<dyn Engine>)
    };
    runtime.block_on(Server::start_with(settings, open)).unwrap()
}

#[test]
fn the_reader_waits_past_its_timeout_for_a_gateway_at_work() {
    let (runtime, folder) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let server = endless_server(&runtime, folder.path(), &Arc::new(()));
    let url = format!("http://{}", server.http);
    http_client().post(format!("{url}/write")).body("a on=t").send().unwrap();
    let reader = Reader::new(url).unwrap().with_timeout(Duration::from_secs(3));
    let query = Aggregate::of(Selection::all());
    let waiting =
        async { tokio::time::timeout(Duration::from_secs(5), reader.aggregate(&query)).await };
    let outcome = runtime.block_on(waiting);
    assert!(outcome.is_err(), "{outcome:?}");
    runtime.block_on(server.stop()).unwrap();
}

#[test]
fn a_query_stops_when_its_client_goes() {
    let (runtime, folder, scans) =
        (Runtime::new().unwrap(), tempfile::tempdir().unwrap(), Arc::new(()));
    let server = endless_server(&runtime, folder.path(), &scans);
    let client = http_client();
    let api = format!("http://{}/api/v1", server.http);
    client.post(format!("{api}/devices/a/points")).body(r#"{"on":true}"#).send().unwrap();
    // The test and the engine hold a share each.
    let running = || Arc::strong_count(&scans) - 2;

    let ask = |_| {
        let mut connection = TcpStream::connect(server.http).unwrap();
        let request =
            format!("GET /api/v1/aggregate?from=0 HTTP/1.1\r\nHost: {}\r\n\r\n", server.http);
        connection.write_all(request.as_bytes()).unwrap();
        connection
    };
    let mut connections = Vec::from_iter((0..300).map(ask));
    wait_until("queries beyond the limit are refused", || {
        // The probe itself may have held a place while the others were refused.
        connections.push(ask(0));
        client.get(format!("{api}/aggregate?device=b")).send().unwrap().status() == 503
    });
    wait_until("eight of them compute", || running() == 8);
    drop(connections);
    wait_until("they have all stopped", || running() == 0);
    runtime.block_on(server.stop()).unwrap();
}
