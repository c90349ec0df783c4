//! The memory that all clients share.

mod contention;
mod pool;

use std::sync::Arc;

pub use self::contention::Contention;
pub use self::pool::{ALLOWANCE_BYTES, Held, Pool};
use crate::base::limits::QUERY_BYTES_MAX;

/// The shares of `max_buffers`. Running out of one leaves the others alone.
///
/// Nobody waits for a pool while holding part of it, and `decoded` empties whatever clients do, so no
/// wait can deadlock.
pub struct Pools {
    /// Packets and bodies, from their announcement until they are decoded.
    pub incoming: Arc<Pool>,
    /// Writes that wait for the engine.
    pub decoded: Arc<Pool>,
    /// What waits for subscribers and live streams.
    pub backlogs: Arc<Pool>,
    /// What a connection keeps: its CONNECT or headers, its read buffer, its topic filters.
    pub connections: Arc<Pool>,
}

impl Pools {
    pub fn split(bytes: usize) -> Self {
        let [incoming, decoded, backlogs, connections] =
            [3, 1, 2, 2].map(|eighths| Pool::new(bytes / 8 * eighths));
        Self { incoming, decoded, backlogs, connections }
    }
}

/// The shares of the memory for queries.
///
/// A query may wait for `steps` while it holds part of `plans`, and never the other way round. What
/// it keeps of a step leaves when its client has taken it, or has been cut off.
pub struct QueryPools {
    /// The work of one step, and then its result until that is sent.
    pub steps: Arc<Pool>,
    /// The groups of aggregates, and their devices.
    pub plans: Arc<Pool>,
}

impl Default for QueryPools {
    fn default() -> Self {
        let [steps, plans] = [3, 1].map(|quarters| Pool::new(QUERY_BYTES_MAX / 4 * quarters));
        Self { steps, plans }
    }
}
