//! Processes, sockets and numbers. Nothing here knows what is measured.

pub mod build;
pub mod figure;
pub mod http;
pub mod mqtt;
pub mod process;
pub mod proxy;
pub mod tls;
