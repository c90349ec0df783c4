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

use std::time::Duration;

pub use self::filter::Filter;
pub use self::rule::{Configured, Rule};
pub use self::service::{AlertError, Alerts, Options};
pub use self::trial::try_on_history;

impl Alerts {
    /// Runs until it is dropped.
    pub async fn maintain(self: std::sync::Arc<Self>) {
        const TICK: Duration = Duration::from_millis(250);
        let tick = async {
            loop {
                self.filter.uptime.note(true);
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
