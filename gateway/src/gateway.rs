//! What every listener and request shares.

use std::sync::Arc;

use saltline_engine::Engine;

use crate::clock::ArrivalClock;
use crate::mqtt::Hub;
use crate::rejects::RejectLog;
use crate::settings::Settings;

pub struct Gateway {
    pub settings: Settings,
    pub engine: Arc<dyn Engine>,
    pub clock: ArrivalClock,
    pub rejects: RejectLog,
    pub hub: Hub,
}

impl Gateway {
    pub fn new(settings: Settings, engine: Arc<dyn Engine>) -> Self {
        let rejects = RejectLog::new(engine.clone(), settings.max_rejects.as_u64());
        Self { settings, engine, clock: ArrivalClock::default(), rejects, hub: Hub::default() }
    }
}
