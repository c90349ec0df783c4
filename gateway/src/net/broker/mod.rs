//! Taking messages from brokers that the user already runs.

mod config;
mod events;
mod fault;
mod filters;
mod health;
mod host;
mod identity;
mod link;
mod subscriber;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use saltline_engine::Engine;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::config::Broker;
pub use self::health::BrokerHealth;
use self::host::Host;
use self::identity::Identity;
use self::subscriber::{Shared, Subscriber};
use crate::base::metrics::ByCause;
use crate::decode::sparkplug::HostId;
use crate::ingest::Ingest;

pub struct Options<'a> {
    pub brokers: &'a [Broker],
    pub sparkplug_host: Option<&'a HostId>,
    /// Where the client ids are kept.
    pub folder: &'a Path,
    pub allow_plaintext: bool,
    pub max_message_bytes: usize,
    pub warnings: ByCause,
}

/// Starts a subscriber for each configured broker. A broker that is away does not keep the gateway from starting.
pub async fn start(
    options: Options<'_>,
    ingest: &Arc<Ingest>,
    engine: &Arc<dyn Engine>,
    tasks: &TaskTracker,
    stopping: &CancellationToken,
) -> anyhow::Result<Arc<BrokerHealth>> {
    let Options { brokers, sparkplug_host, folder, allow_plaintext, max_message_bytes, warnings } =
        options;
    let identity = if brokers.iter().any(|broker| broker.client_id.is_none()) {
        let folder = folder.to_owned();
        let identity = tokio::task::spawn_blocking(move || Identity::open(&folder)).await?;
        Some(Arc::new(
            identity.context("cannot keep a client id in the data folder; set client_id")?,
        ))
    } else {
        None
    };
    let client_id = |broker: &Broker| {
        broker.client_id.clone().or_else(|| Some(identity.as_ref()?.client_id(broker)))
    };
    let mut sessions = BTreeSet::new();
    for broker in brokers {
        let is_new = sessions.insert((broker.to_string(), client_id(broker)));
        ensure!(is_new, "{broker} is subscribed to twice; list all its topics in one entry");
        ensure!(
            allow_plaintext || !broker.exposes_credentials(),
            "the credentials for {broker} would cross the network unencrypted; \
             use mqtts://, or accept that with --allow-plaintext"
        );
        broker.load_tls().await.with_context(|| format!("TLS for {broker}"))?;
    }
    let health = Arc::new(BrokerHealth::new(warnings));
    let (ingest, engine) = (ingest.clone(), engine.clone());
    let shared = Shared { ingest, engine, health: health.clone(), max_message_bytes };
    for (index, broker) in brokers.iter().enumerate() {
        let client_id = client_id(broker).unwrap_or_default();
        let host = sparkplug_host.map(Host::new);
        let subscriber = Subscriber::new(shared.clone(), index, broker.clone(), client_id, host);
        let (stopping, identity) = (stopping.clone(), identity.clone());
        tasks.spawn(async move {
            subscriber.run(stopping).await;
            drop(identity);
        });
    }
    Ok(health)
}
