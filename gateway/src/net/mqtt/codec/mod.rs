//! The packets of MQTT 3.1, 3.1.1 and 5, as a server reads and writes them.
//!
//! Reading checks every rule that needs no state. A message's properties stay the bytes that they came as.

mod connect;
mod decode;
mod encode;
mod fields;
mod output;
mod packet;

pub use self::connect::{Connect, Greeting};
pub use self::decode::{decode, is_subscription, packet_bytes, publish_head};
pub use self::encode::{ConnectAck, Encoder, Sending};
pub use self::output::Output;
pub use self::packet::{
    AckKind, Packet, Publish, Reason, RetainHandling, Subscribe, Unsubscribe, Version, Violation,
};
