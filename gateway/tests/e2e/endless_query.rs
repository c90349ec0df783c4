//! Aggregates of a device whose points never end, which only their client or a limit can stop.

use std::io::Write as _;
use std::net::TcpStream;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use saltline::{Server, Settings};
use saltline_engine::embedded::{Backup, Embedded, Options};
use saltline_engine::{
    CatalogEntry, Cell, Chunk, ChunkStream, Column, Commit, Device, Engine, Error, Latest, Order,
    Scan, Write,
};
use tokio::runtime::Runtime;

use crate::harness::{http_client, wait_until};

/// The embedded engine, but for its scans. Each holds a share of `scans` while it lasts.
struct Endless {
    real: Embedded,
    scans: Arc<()>,
}

#[async_trait]
impl Engine for Endless {
    fn scan(&self, _: Scan) -> ChunkStream {
        let share = self.scans.clone();
        let chunk = move |number: i64| {
            let _ = &share;
            let values = std::iter::repeat_n(Cell::Bool(true), 1000).collect();
            let column = Column { name: "on".into(), rows: (0..1000).collect(), values };
            Ok(Chunk { times: (number * 1000..).take(1000).collect(), columns: vec![column] })
        };
        let slowly = async |number| {
            tokio::time::sleep(std::time::Duration::from_micros(100)).await;
            number
        };
        stream::iter(0..).then(slowly).map(chunk).boxed()
    }

    async fn submit(&self, write: Write) -> Commit {
        self.real.submit(write).await
    }

    async fn latest(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Latest>>, Error> {
        self.real.latest(devices).await
    }

    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        self.real.devices(prefix, after, limit).await
    }

    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        self.real.catalog_scan(keys, order, limit).await
    }

    async fn delete(&self, device: &str, times: Range<i64>) -> Result<(), Error> {
        self.real.delete(device, times).await
    }

    async fn expire(&self, before: i64) -> Result<(), Error> {
        self.real.expire(before).await
    }

    async fn backup(&self) -> Result<Backup, Error> {
        self.real.backup().await
    }

    async fn ready(&self) -> Result<(), Error> {
        self.real.ready().await
    }

    async fn close(&self) -> Result<(), Error> {
        self.real.close().await
    }
}

#[test]
fn a_query_stops_when_its_client_goes_or_at_a_limit() {
    let (runtime, folder, scans) =
        (Runtime::new().unwrap(), tempfile::tempdir().unwrap(), Arc::new(()));
    let free = || "127.0.0.1:0".to_owned();
    let settings = Settings {
        mqtt: Some(free()),
        http: free(),
        data: folder.path().into(),
        ..Settings::default()
    };
    let open = async |settings: &Settings| {
        let real = Embedded::open(&settings.data, Options::default()).await?;
        Ok(Arc::new(Endless { real, scans: scans.clone() }) as Arc<dyn Engine>)
    };
    let server = runtime.block_on(Server::start_with(settings, open)).unwrap();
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

    let refusal = client.get(format!("{api}/aggregate?from=0&every=1ns")).send().unwrap();
    assert_eq!(refusal.status(), 400);
    assert!(refusal.text().unwrap().contains("over 1000000 buckets"));
    assert_eq!(running(), 0);
    runtime.block_on(server.stop()).unwrap();
}
