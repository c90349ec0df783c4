//! What every listener and request shares.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use saltline_engine::Engine;
use tokio_util::sync::CancellationToken;

use crate::access::{Access, Mode};
use crate::capacity::{Capacity, Doors};
use crate::clock::ArrivalClock;
use crate::fleet::QuerySlots;
use crate::live::Live;
use crate::metrics::Metrics;
use crate::mqtt::Hub;
use crate::quota::Quotas;
use crate::rejects::RejectLog;
use crate::retention::Retention;
use crate::settings::Settings;
use crate::tags::KnownTags;

pub struct Gateway {
    pub settings: Settings,
    pub engine: Arc<dyn Engine>,
    pub access: Access,
    pub capacity: Capacity,
    pub doors: Arc<Doors>,
    pub quotas: Quotas,
    pub clock: ArrivalClock,
    pub rejects: RejectLog,
    pub retention: Arc<Retention>,
    pub hub: Hub,
    pub tags: KnownTags,
    pub queries: QuerySlots,
    pub brokers: crate::subscribe::BrokerHealth,
    pub live: Arc<Live>,
    pub metrics: Arc<Metrics>,
    pub started: Instant,
    /// Set while the gateway's own MQTT listener is on.
    pub mqtt_address: OnceLock<SocketAddr>,
    pub stopping: CancellationToken,
    pub first_database: crate::ingest::line::FirstDatabase,
}

impl Gateway {
    pub fn new(settings: Settings, retention: Arc<Retention>, mode: Mode) -> Self {
        let engine = retention.hiding_engine();
        let rejects = RejectLog::new(engine.clone(), settings.max_rejects.as_u64());
        Self {
            access: Access::new(mode, engine.clone()),
            tags: KnownTags::new(engine.is_shared()),
            capacity: Capacity::new(&settings),
            doors: Arc::new(Doors::new(&settings)),
            quotas: Quotas::new(&settings),
            settings,
            engine,
            clock: ArrivalClock::default(),
            rejects,
            retention,
            hub: Hub::default(),
            queries: QuerySlots::default(),
            brokers: Default::default(),
            live: Arc::default(),
            metrics: Arc::default(),
            started: Instant::now(),
            mqtt_address: OnceLock::new(),
            stopping: CancellationToken::new(),
            first_database: Default::default(),
        }
    }
}
