//! The gateway's own MQTT broker: 3.1, 3.1.1 and 5, with acknowledgements that follow the sync.

mod client;
mod codec;
mod commands;
mod connection;
mod driver;
mod feed;
mod host;
mod hub;
mod login;
mod permissions;
mod reader;
mod service;
mod small_map;
mod subscriptions;

use std::sync::Arc;

use axum::serve::Listener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::commands::deliver_commands;
pub use self::connection::{Accepted, Event, Handshake};
pub use self::driver::run;
pub use self::host::Host;
pub use self::hub::{Hub, Options};
pub use self::service::Service;
pub use self::subscriptions::is_valid_filter;
use crate::net::acceptor::Acceptor;

/// Accepts clients until `stopping`, then tells them all to finish.
pub async fn serve(
    mut acceptor: Acceptor,
    service: Arc<Service>,
    tasks: TaskTracker,
    stopping: CancellationToken,
) {
    while let Some((stream, peer)) = stopping.run_until_cancelled(acceptor.accept()).await {
        tasks.spawn(driver::run(stream, peer, service.clone(), stopping.clone()));
    }
    service.hub.seats.close();
}
