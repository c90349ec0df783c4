//! What the MQTT listener keeps as a broker: retained messages, sessions and their queues.

pub mod deletions;
pub mod gateways;
mod message;
pub mod progress;
pub mod queue;
pub mod retained;
pub mod sessions;
mod stamp;
pub mod value;

pub use self::message::{Delivery, Message, QoS};
pub use self::stamp::{Clock, Stamp};
