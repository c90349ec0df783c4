//! Tests that need a cluster have `hbase` in their path, which is how CI selects them.

mod hbase;

use std::time::Duration;

use saltline_hbase::{Client, Remedy};

/// Bound, so that nothing else takes it, but not listening.
fn refusing_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

#[tokio::test]
async fn an_absent_cluster_is_named_at_the_timeout() {
    let (_port, address) = refusing_port();
    let client = Client::new(&[address.parse().unwrap()], "tester");
    let table = client.table(&"t".parse().unwrap()).with_timeout(Duration::ZERO);

    let error = table.get(b"d", &["row".into()]).await.unwrap_err();
    assert_eq!(error.remedy(), Remedy::Relocate);
    assert!(error.to_string().contains(&address), "{error}");
}
