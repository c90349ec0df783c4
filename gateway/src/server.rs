//! Starting a gateway, and stopping it without losing what it has taken in.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use saltline_engine::Engine;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::gateway::Gateway;
use crate::retention::Retention;
use crate::settings::Settings;
use crate::{engine_choice, http, mqtt, subscribe};

/// A whole fleet reconnects at once after a restart.
const LISTEN_BACKLOG: u32 = 4096;
/// How long a stop waits for connections and requests to finish.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(10);

/// A running gateway.
pub struct Server {
    /// `None` while the gateway's own listener is off.
    pub mqtt: Option<SocketAddr>,
    pub http: SocketAddr,
    gateway: Arc<Gateway>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    /// Listens, and opens the engine that `settings` name.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        Self::start_with(settings, engine_choice::open).await
    }

    /// Like [`start`](Self::start), with an engine of the caller's.
    pub async fn start_with(
        settings: Settings,
        open: impl AsyncFnOnce(&Settings) -> anyhow::Result<Arc<dyn Engine>>,
    ) -> anyhow::Result<Self> {
        settings.check()?;
        let mqtt_listener = match settings.mqtt_listener() {
            Some(address) => Some(listen("MQTT", address).await?),
            None => None,
        };
        let http_listener = listen("HTTP", &settings.http).await?;
        let engine = open(&settings).await?;
        let retention =
            Retention::open(engine, settings.retention, settings.confirm_retention).await?;
        let gateway = Arc::new(Gateway::new(settings, retention.clone()));
        let server = Self {
            mqtt: mqtt_listener.as_ref().map(TcpListener::local_addr).transpose()?,
            http: http_listener.local_addr()?,
            stopping: gateway.stopping.clone(),
            gateway,
            tasks: TaskTracker::new(),
        };
        let Self { gateway, stopping, tasks, .. } = &server;
        subscribe::start(gateway, tasks, stopping).await?;
        if let Some(listener) = mqtt_listener {
            tasks.spawn(mqtt::serve(listener, gateway.clone(), tasks.clone(), stopping.clone()));
        }
        tasks.spawn(http::serve(http_listener, gateway.clone(), stopping.clone()));
        tasks.spawn(
            stopping.clone().run_until_cancelled_owned(async move { retention.enforce().await }),
        );
        let gateway = gateway.clone();
        tasks.spawn(
            stopping
                .clone()
                .run_until_cancelled_owned(async move { gateway.rejects.make_room().await }),
        );
        Ok(server)
    }

    /// Stops accepting, stores and acknowledges what has arrived, and closes the engine.
    pub async fn stop(self) -> anyhow::Result<()> {
        self.stopping.cancel();
        self.tasks.close();
        if tokio::time::timeout(DRAIN_TIME_MAX, self.tasks.wait()).await.is_err() {
            tracing::warn!(
                "cutting off the connections that did not finish within {DRAIN_TIME_MAX:?}"
            );
        }
        Ok(self.gateway.engine.close().await?)
    }
}

async fn listen(protocol: &str, address: &str) -> anyhow::Result<TcpListener> {
    let bind = async {
        let resolved = tokio::net::lookup_host(address).await.context("expected HOST:PORT")?;
        let address =
            resolved.min_by_key(SocketAddr::is_ipv6).context("the host has no address")?;
        check_exposure(address)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        anyhow::Ok(socket.listen(LISTEN_BACKLOG)?)
    };
    bind.await.with_context(|| format!("cannot listen for {protocol} on {address}"))
}

fn check_exposure(address: SocketAddr) -> anyhow::Result<()> {
    ensure!(
        address.ip().to_canonical().is_loopback(),
        "Saltline has no access control, so it listens on loopback only"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_allowed() {
        let allowed = |address: &str| check_exposure(address.parse().unwrap()).is_ok();
        assert!(["127.0.0.1:1", "127.8.0.1:1", "[::1]:1"].into_iter().all(allowed));
        assert!(!["0.0.0.0:1", "[::]:1", "192.0.2.1:1"].into_iter().any(allowed));
    }
}
