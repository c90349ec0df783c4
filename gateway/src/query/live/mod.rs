//! Handing points to those who follow a device, once they are stored.

mod backlog;
mod readers;

pub use self::backlog::{Entry, Gap};
pub use self::readers::{Live, Subscription};
