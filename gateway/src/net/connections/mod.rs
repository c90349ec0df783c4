//! Clients' sockets, and the limits on their number.

mod limiter;
mod shares;
mod socket;

pub use self::limiter::{ActiveGuard, ConnectionLimiter, LimitReached, Protocol, Slot};
pub use self::socket::{Socket, SocketLimits};
