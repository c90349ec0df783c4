//! The gateway as the primary host of the Sparkplug nodes on its own listeners.
//!
//! Its STATE is made for each subscriber and never stored, so it cannot outlast the gateway or the setting.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use saltline_engine::{CatalogChange, Engine, Error};

use super::hub::Hub;
use crate::base::time;
use crate::decode::sparkplug::{HostId, State};
use crate::store::access::Visibility;
use crate::store::broker::{Message, QoS};
use crate::store::keys;

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Host {
    pub(super) topic: String,
    is_online: AtomicBool,
}

impl Host {
    pub async fn new(id: &HostId, engine: &dyn Engine) -> Self {
        let host = Self { topic: id.state_topic.clone(), is_online: AtomicBool::new(false) };
        host.is_online.store(host.prepare(engine).await.is_ok(), Ordering::Relaxed);
        host
    }

    /// Stamped with the present, since a node may come from another gateway and ignores an older one.
    pub(super) fn state(&self) -> Message {
        let online = self.is_online.load(Ordering::Relaxed);
        let payload = State { online, ..State::online_at(time::now()) }.payload();
        let message =
            Message::new(self.topic.clone(), payload, QoS::AtLeastOnce, Visibility::Everyone);
        Message { retain: true, ..message }
    }

    /// Is offline while nothing can be stored, so that nodes keep their data. Runs until it is dropped.
    pub(super) async fn watch(&self, hub: &Hub) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let is_online = self.prepare(&*hub.engine).await.is_ok();
            if self.is_online.swap(is_online, Ordering::Relaxed) != is_online {
                hub.offer(self.state(), |_, _, _| true);
            }
        }
    }

    /// Fails unless the engine can store. Removes what an earlier host with this id has retained.
    async fn prepare(&self, engine: &dyn Engine) -> Result<(), Error> {
        engine.ready().await?;
        let key = keys::retained(&self.topic);
        if !self.is_online.load(Ordering::Relaxed) && engine.catalog_get(&key).await?.is_some() {
            engine.catalog_write(vec![CatalogChange::remove(key)]).await?;
        }
        Ok(())
    }
}
