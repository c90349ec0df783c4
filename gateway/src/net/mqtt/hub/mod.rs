//! The broker: who is connected, the sessions and their subscriptions, and what waits for each.
//!
//! A write's messages are routed as it is submitted, so that it also holds their retained values and queue entries.
//! Subscribers get them once it is stored. One that keeps up takes them from memory, and any other from the store.

mod leftovers;
mod lifecycle;
mod mailbox;
mod offer;
mod peers;
mod retaining;
mod routing;
mod seat;
mod session;
mod space;
mod state;
mod subscribing;
mod sweep;

pub use self::lifecycle::{AttachError, Attached, Terms};
pub use self::mailbox::merge;
pub use self::routing::Post;
pub use self::seat::Seat;
pub use self::session::Session;
pub use self::state::{Hub, Options};
