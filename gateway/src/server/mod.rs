//! Starting a gateway, and stopping it without losing what it has taken in.

pub mod engine_choice;

pub mod settings;
mod wiring;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use saltline_engine::Engine;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::net::listeners::Listeners;
use crate::server::settings::Settings;
use crate::store::access::Mode;

/// How long a stop waits for connections and requests to finish.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(10);

/// A running gateway.
pub struct Server {
    /// `None` while the gateway's own listener is off.
    pub mqtt: Option<SocketAddr>,
    pub http: SocketAddr,
    pub mqtts: Option<SocketAddr>,
    pub https: Option<SocketAddr>,
    /// The folder with its admin token, if it asks for tokens.
    pub(crate) admin_token_folder: Option<PathBuf>,
    engine: Arc<dyn Engine>,
    parts: wiring::Parts,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    /// Listens, and opens the engine that `settings` name.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        Self::start_with(settings, wiring::open_engine).await
    }

    /// Like [`start`](Self::start), with an engine of the caller's.
    pub async fn start_with(
        settings: Settings,
        open: impl AsyncFnOnce(&Settings) -> anyhow::Result<Arc<dyn Engine>>,
    ) -> anyhow::Result<Self> {
        settings.check()?;
        let listeners = Listeners::bind(wiring::listener_options(&settings)).await?;
        let engine = open(&settings).await?;
        let address = |listener: &Option<TcpListener>| {
            listener.as_ref().map(TcpListener::local_addr).transpose()
        };
        let (mqtt, http) = (address(&listeners.mqtt)?, listeners.http.local_addr()?);
        let (mqtts, https) = (address(&listeners.mqtts)?, address(&listeners.https)?);
        let admin_token_folder = (listeners.mode == Mode::Tokens).then(|| settings.data.clone());
        let (stopping, tasks) = (CancellationToken::new(), TaskTracker::new());
        let parts = wiring::start(&settings, listeners, engine.clone(), &tasks, &stopping).await?;
        Ok(Self { mqtt, http, mqtts, https, admin_token_folder, engine, parts, stopping, tasks })
    }

    /// Takes the rules and alerts of `settings`. If those could not be read, or are refused, the old ones stay.
    pub async fn reload(&self, settings: anyhow::Result<Settings>) {
        let reload = async {
            let settings = settings?;
            self.parts.alerts.configure(settings.alert.clone()).await?;
            self.parts.ingest.replace_rules(settings.decoder()).await;
            anyhow::Ok((
                settings.rule.len() + settings.line_protocol.rules.len(),
                settings.alert.len(),
            ))
        };
        let outcome = reload.await;
        self.parts.metrics.reload_failed.set(outcome.is_err().into());
        match outcome {
            Ok((rules, alerts)) => tracing::info!(
                rules,
                alerts,
                "reloaded the rules and alerts; other settings take a restart"
            ),
            Err(error) => tracing::error!(
                "the old rules and alerts stay: {}",
                crate::base::secret::mask(&format!("{error:#}"))
            ),
        }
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
        if let Some(backup) = self.parts.backup {
            backup.stop().await;
        }
        Ok(self.engine.close().await?)
    }
}
