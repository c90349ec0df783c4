//! A WebSocket as a stream of bytes, for MQTT.

mod frames;
mod stream;

pub use self::frames::Frames;
pub use self::stream::WebSocket;
