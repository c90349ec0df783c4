//! TLS for the listeners, and for the connections that the gateway and its commands make.

mod certificates;
mod handshake;

pub use self::certificates::{Certificates, Options, client};
pub use self::handshake::{Peer, Stream, handshake};
