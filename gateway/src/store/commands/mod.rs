//! Commands for devices. Each has an id and a state, and waits whether or not its device has a session.

mod news;
mod record;
mod service;
mod waiting;

pub use self::record::{Command, Id, State, removal};
pub use self::service::{Commands, SendError};
