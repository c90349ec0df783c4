//! Alerts: finding incidents in stored points, and queueing their notices. `docs/architecture.md` has the outline.

mod filter;
mod judge;
mod leader;
mod look;
mod monitor;
mod round;
mod rule;
mod service;
mod survey;
mod trial;
mod uptime;
mod values;

use std::time::{Duration, Instant};

pub use self::filter::Filter;
pub use self::rule::{Configured, Rule};
pub use self::service::{AlertError, Alerts, Options};
pub use self::trial::try_on_history;

impl Alerts {
    /// Runs until it is dropped. `lacks_broker` tells whether one that the gateway subscribes to is away.
    pub async fn maintain(self: std::sync::Arc<Self>, lacks_broker: impl Fn() -> bool + Sync) {
        const TICK: Duration = Duration::from_millis(250);
        /// Time for a broker's restart. After that, someone should hear that its devices are silent.
        const BROKER_EXCUSED_FOR: Duration = Duration::from_secs(600);
        let tick = async {
            let mut whole = Instant::now();
            loop {
                let is_lacking = lacks_broker();
                if !is_lacking {
                    whole = Instant::now();
                }
                self.filter.uptime.note(!is_lacking || whole.elapsed() > BROKER_EXCUSED_FOR);
                tokio::time::sleep(TICK).await;
            }
        };
        tokio::join!(
            tick,
            leader::take_part(&self),
            self.while_leading("judged", || monitor::run(&self)),
            self.while_leading("applied to the values that hold", || survey::new_rules(&self)),
            self.while_leading("applied to silent devices", || survey::silences(&self)),
            self.while_leading("tidied", || self.tidy()),
        );
    }
}
