//! Telling the operator of a broker that does not deliver, or that may lose messages.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Broker;
use crate::base::metrics::ByCause;

/// The labels of the metric.
pub const SESSION_LOST: &str = "session_lost";
pub const SESSION_SHORT: &str = "session_short";
pub const QOS_0: &str = "qos_0";

pub struct BrokerHealth {
    /// By each broker's place among the gateway's.
    pub(super) faults: Mutex<BTreeMap<usize, String>>,
    warnings: ByCause,
}

impl BrokerHealth {
    pub(super) fn new(warnings: ByCause) -> Self {
        // An alert on a rise would miss the first of a series that did not start at 0.
        for cause in [SESSION_LOST, SESSION_SHORT, QOS_0] {
            drop(warnings.get_or_create(&[("cause", cause)]));
        }
        Self { faults: Mutex::default(), warnings }
    }

    /// What is wrong with the brokers that are not delivering.
    pub fn fault(&self) -> Option<String> {
        let faults: Vec<_> = self.faults.lock().values().cloned().collect();
        (!faults.is_empty()).then(|| faults.join("; "))
    }

    pub(super) fn report(&self, index: usize, broker: &Broker, fault: Option<String>) {
        let Some(fault) = fault else { return drop(self.faults.lock().remove(&index)) };
        let fault = format!("the broker {broker} {fault}");
        if self.faults.lock().insert(index, fault.clone()).as_ref() != Some(&fault) {
            tracing::warn!("{fault}");
        }
    }

    /// For what loses messages, though the broker delivers.
    pub(super) fn warn(&self, broker: &Broker, cause: &'static str, words: &str) {
        self.warnings.get_or_create(&[("cause", cause)]).inc();
        tracing::warn!(cause, "the broker {broker} {words}");
    }
}
