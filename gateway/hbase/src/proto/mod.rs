//! The part of HBase's protobuf schema that this client uses.
//!
//! Only field numbers and types must match the server's. A field is `required` here when it is
//! always sent, or when its absence in an answer means the same as zero.

mod admin;
mod data;
mod rpc;

pub use admin::*;
pub use data::*;
pub use rpc::*;
