//! The server's side of one MQTT connection, with no I/O.
//!
//! A [`Handshake`] becomes a [`Connection`]. They take bytes, the time and the outcomes of writes, and give
//! bytes, events and a deadline, so that `tests` can run them on virtual time. `driver` runs them on a socket.

mod handshake;
mod machine;
#[cfg(test)]
mod tests;
mod timer;

pub use self::handshake::{ConnectError, Handshake};
pub use self::machine::{Connection, End, Event};
