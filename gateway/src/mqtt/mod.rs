//! The gateway's own MQTT listener: 3.1, 3.1.1 and 5, with acknowledgements that follow the sync.

mod audience;
mod codec;
mod connection;
mod handshake;
mod hub;
mod inbox;
mod mailbox;
mod session;
mod subscriptions;

use std::sync::Arc;

use axum::serve::Listener;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::hub::Hub;
pub use self::subscriptions::{FilterTree, is_valid_filter};
use crate::capacity::{Protocol, Socket};
use crate::gateway::Gateway;
use crate::tls::{Certificates, Stream};

/// Accepts clients until `stopping`, then tells them all to finish.
pub async fn serve(
    mut listener: TcpListener,
    tls: Option<Arc<Certificates>>,
    gateway: Arc<Gateway>,
    tasks: TaskTracker,
    stopping: CancellationToken,
) {
    if tls.is_none() {
        let _ = listener.local_addr().map(|address| gateway.mqtt_address.set(address));
    }
    // This `accept` logs and waits out errors, such as running out of file descriptors.
    while let Some((stream, _)) =
        stopping.run_until_cancelled(Listener::accept(&mut listener)).await
    {
        let _ = stream.set_nodelay(true);
        let Some(stream) = Socket::admit(stream, Protocol::Mqtt, &gateway) else { continue };
        let stream = Stream::new(stream, tls.as_deref());
        tasks.spawn(connection::run(stream, gateway.clone(), stopping.clone()));
    }
    gateway.hub.close();
}
