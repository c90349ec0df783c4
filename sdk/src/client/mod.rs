//! The writing side of the SDK.

#[cfg(test)]
mod broker_test;
mod buffer;
mod builder;
mod connector;
mod handle;
mod point;
#[cfg(test)]
mod tests;
mod waiter;
mod worker;

pub use buffer::WhenFull;
pub use builder::ClientBuilder;
pub use handle::Client;
pub use point::Metric;
