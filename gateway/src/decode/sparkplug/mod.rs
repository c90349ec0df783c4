//! Sparkplug B 3.0. `docs/sparkplug.md` says what becomes of each part of a message.

mod cut;
mod host;
mod message;
mod points;
mod readings;
mod topic;
mod values;
mod wire;

pub use self::cut::{Cut, without_times};
pub use self::host::{HostId, State, rebirth_request};
pub use self::message::{decode, narrowed, set_offline};
pub use self::topic::{STATE_PREFIX, Topic};
