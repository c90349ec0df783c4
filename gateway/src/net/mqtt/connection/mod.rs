//! The server's side of one MQTT connection, with no I/O.
//!
//! A [`Handshake`] becomes a [`Connection`]. They take bytes, messages, the time and the outcomes of writes, and give
//! bytes, events, progress to store and a deadline, so that `tests` can run them on virtual time. `driver` runs
//! them on a socket.

mod aliases;
mod handshake;
mod inbox;
mod machine;
mod outbox;
#[cfg(test)]
mod tests;
mod timer;

pub use self::handshake::{Accepted, ConnectError, Handshake};
pub use self::inbox::Event;
pub use self::machine::{Connection, End};
pub use self::outbox::Outbox;
