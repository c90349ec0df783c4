//! What earlier messages have shown, and later ones are read by. Each part is bounded in size.

mod arrivals;
mod cache;
mod claims;
mod clocks;
mod copies;
mod databases;
mod device_clock;
mod events;
mod repeated_hour;
mod sparkplug;

pub use self::arrivals::ArrivalTimes;
use self::claims::Owners;
pub use self::claims::StagedClaims;
use self::clocks::Clocks;
pub use self::clocks::StagedClocks;
pub use self::copies::COPY_WINDOW_NANOS;
use self::copies::RecentValues;
pub use self::databases::Databases;
pub use self::device_clock::{Arrival, Delivery};
use self::events::EventTimes;
pub use self::events::{Events, SPAN_NANOS as EVENT_SPAN_NANOS, time_by_values};
pub use self::repeated_hour::RepeatedHours;
use self::sparkplug::Nodes;
pub use self::sparkplug::{Link, StagedNodes};

pub struct DeviceMemory {
    pub owners: Owners,
    pub clocks: Clocks,
    pub recent: RecentValues,
    pub events: EventTimes,
    pub nodes: Nodes,
}

impl DeviceMemory {
    pub fn new(store_is_shared: bool) -> Self {
        Self {
            owners: Owners::new(store_is_shared),
            clocks: Clocks::default(),
            recent: RecentValues::default(),
            events: EventTimes::default(),
            nodes: Nodes::new(store_is_shared),
        }
    }
}
