//! Starting a gateway, and stopping it without losing what it has taken in.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use saltline_engine::Engine;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::{Mode, admin_file};
use crate::gateway::Gateway;
use crate::listeners::Listeners;
use crate::retention::Retention;
use crate::settings::Settings;
use crate::{engine_choice, http, mqtt, subscribe};

/// How long a stop waits for connections and requests to finish.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(10);

/// A running gateway.
pub struct Server {
    /// `None` while the gateway's own listener is off.
    pub mqtt: Option<SocketAddr>,
    pub http: SocketAddr,
    pub mqtts: Option<SocketAddr>,
    pub https: Option<SocketAddr>,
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
        let Listeners { mqtt, http, mqtts, https, certificates, mode } =
            Listeners::bind(&settings).await?;
        let engine = open(&settings).await?;
        let retention =
            Retention::open(engine, settings.retention, settings.confirm_retention).await?;
        let gateway = Arc::new(Gateway::new(settings, retention.clone(), mode));
        if mode == Mode::Tokens {
            admin_file::ensure(&gateway.settings.data, &gateway.access.tokens).await?;
        }
        let address = |listener: &Option<TcpListener>| {
            listener.as_ref().map(TcpListener::local_addr).transpose()
        };
        let server = Self {
            mqtt: address(&mqtt)?,
            http: http.local_addr()?,
            mqtts: address(&mqtts)?,
            https: address(&https)?,
            stopping: gateway.stopping.clone(),
            gateway,
            tasks: TaskTracker::new(),
        };
        let Self { gateway, stopping, tasks, .. } = &server;
        let (watched, until_stopped) = (gateway.clone(), stopping.clone());
        tasks.spawn(until_stopped.run_until_cancelled_owned(async move {
            tokio::join!(watched.doors.sweep(), watched.quotas.follow(&*watched.engine))
        }));
        gateway.quotas.give_the_survey_a_start().await;
        subscribe::start(gateway, tasks, stopping).await?;
        for (listener, tls) in [(mqtt, None), (mqtts, certificates.clone())] {
            if let Some(listener) = listener {
                tasks.spawn(mqtt::serve(
                    listener,
                    tls,
                    gateway.clone(),
                    tasks.clone(),
                    stopping.clone(),
                ));
            }
        }
        for (listener, tls) in [(Some(http), None), (https, certificates.clone())] {
            if let Some(listener) = listener {
                tasks.spawn(http::serve(listener, tls, gateway.clone(), stopping.clone()));
            }
        }
        if let Some(certificates) = certificates {
            tasks.spawn(stopping.clone().run_until_cancelled_owned(certificates.watch()));
        }
        if mode == Mode::Tokens {
            let gateway = gateway.clone();
            tasks.spawn(
                stopping
                    .clone()
                    .run_until_cancelled_owned(async move { gateway.access.tokens.watch().await }),
            );
        }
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

    /// The folder with its admin token, if it asks for tokens.
    pub(crate) fn admin_token_folder(&self) -> Option<&Path> {
        (self.gateway.access.mode == Mode::Tokens).then_some(&self.gateway.settings.data)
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
