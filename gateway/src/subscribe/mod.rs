//! Taking messages from brokers that the user already runs.

mod broker;
mod filters;
mod identity;
mod link;
mod subscriber;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::broker::Broker;
use self::identity::Identity;
use self::subscriber::Subscriber;
use crate::gateway::Gateway;

/// What is wrong with each broker that is not delivering.
#[derive(Default)]
pub struct BrokerHealth(Mutex<BTreeMap<usize, String>>);

impl BrokerHealth {
    pub fn fault(&self) -> Option<String> {
        let faults: Vec<_> = self.0.lock().values().cloned().collect();
        (!faults.is_empty()).then(|| faults.join("; "))
    }

    fn report(&self, index: usize, fault: Option<String>) {
        let Some(fault) = fault else { return drop(self.0.lock().remove(&index)) };
        if self.0.lock().insert(index, fault.clone()).as_ref() != Some(&fault) {
            tracing::warn!("{fault}");
        }
    }
}

/// Starts a subscriber for each configured broker. A broker that is away does not keep the gateway from starting.
pub async fn start(
    gateway: &Arc<Gateway>,
    tasks: &TaskTracker,
    stopping: &CancellationToken,
) -> anyhow::Result<()> {
    let brokers = &gateway.settings.subscribe;
    let identity = if brokers.iter().any(|broker| broker.client_id.is_none()) {
        let folder = gateway.settings.data.clone();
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
            gateway.settings.allow_plaintext || !broker.exposes_credentials(),
            "the credentials for {broker} would cross the network unencrypted; \
             use mqtts://, or accept that with --allow-plaintext"
        );
        broker.load_tls().await.with_context(|| format!("TLS for {broker}"))?;
    }
    for (index, broker) in brokers.iter().enumerate() {
        gateway.brokers.0.lock().insert(index, format!("the broker {broker} has not answered yet"));
        let subscriber =
            Subscriber::new(gateway.clone(), index, client_id(broker).unwrap_or_default());
        let (stopping, identity) = (stopping.clone(), identity.clone());
        tasks.spawn(async move {
            subscriber.run(stopping).await;
            drop(identity);
        });
    }
    Ok(())
}
