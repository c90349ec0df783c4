//! The messages between the SDK and the gateway: batches of points, and their receipts.
//!
//! Programs that write and read points do not need this module. `docs/wire-and-spool.md` has the bytes.
//!
//! ```
//! use saltline_sdk::Timestamp;
//! use saltline_sdk::wire::{Batch, BatchBuilder, Reading, Receipt};
//!
//! let mut builder = BatchBuilder::new(false);
//! builder.push("boiler-1", Timestamp::now(), &["temp"], &[Reading::Float(71.5)]);
//! let payload = builder.encode(1);
//!
//! let batch = Batch::decode(&payload)?;
//! batch.for_each_point(|point| assert_eq!(batch.shapes()[point.shape], ["temp"]));
//! let receipt = Receipt::new(&payload, []).encode();
//! assert!(Receipt::decode(&receipt)?.answers(&payload));
//! # Ok::<(), saltline_sdk::wire::WireError>(())
//! ```

mod batch;
mod builder;
mod column;
mod fields;
mod interner;
mod message;
mod receipt;
mod stream;
#[cfg(test)]
mod tests;
mod topics;
#[doc(hidden)]
pub mod varint;

pub use batch::{Batch, Point};
pub use builder::BatchBuilder;
pub(crate) use builder::ShapeKey;
pub use column::Reading;
pub use message::*;
pub use receipt::{Digest, RECEIPT_BYTES_MAX, Receipt, Refusal};
pub use stream::{StreamWriter, take_batch};
pub use topics::*;

pub use crate::model::Cell;
#[cfg(feature = "json")]
pub use crate::model::NumberError;
