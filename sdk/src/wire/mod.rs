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
mod receipt;
#[cfg(test)]
mod tests;

pub use batch::{Batch, Point};
pub use builder::BatchBuilder;
pub(crate) use builder::ShapeKey;
pub use column::Reading;
pub use receipt::{Digest, RECEIPT_BYTES_MAX, Receipt, Refusal};

/// The format of batches and receipts that this release writes, and the newest that it reads.
pub const VERSION: u8 = 1;

/// The most bytes in a batch once it is decompressed, and in its shapes once they are spelled out.
pub const BODY_BYTES_MAX: usize = 8 << 20;
/// The most points in a batch.
pub const POINTS_MAX: usize = 1 << 14;
/// The most values in a batch.
pub const VALUES_MAX: usize = 1 << 20;
/// The most names in all of a batch's shapes together.
pub const SHAPE_NAMES_MAX: usize = 1 << 16;

/// A client publishes its batches on this, followed by its id.
pub const BATCH_TOPIC_PREFIX: &str = "saltline/v1/batch/";
/// The gateway publishes receipts on this, followed by the client's id.
pub const RECEIPT_TOPIC_PREFIX: &str = "saltline/v1/receipt/";
/// The filter that matches every client's batches.
pub const BATCH_TOPIC_FILTER: &str = "saltline/v1/batch/+";

/// The version byte and the nonce.
pub(crate) const HEADER_BYTES: usize = 9;

/// The topic of a client's batches.
pub fn batch_topic(client: &str) -> String {
    [BATCH_TOPIC_PREFIX, client].concat()
}

/// The topic of a client's receipts.
pub fn receipt_topic(client: &str) -> String {
    [RECEIPT_TOPIC_PREFIX, client].concat()
}

/// The client whose batch topic this is, if it is one.
pub fn batch_topic_client(topic: &str) -> Option<&str> {
    topic.strip_prefix(BATCH_TOPIC_PREFIX).filter(|client| is_client_id(client))
}

/// Whether `client` can be the last level of a topic.
pub fn is_client_id(client: &str) -> bool {
    !client.is_empty() && !client.contains(['/', '+', '#', '\0'])
}

/// Why bytes are not a batch or a receipt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// A later release wrote them, with this version. They may well be valid.
    #[error("wire format version {0} is newer than version {VERSION}, which this release reads")]
    NewerVersion(u8),
    /// They exceed one of this module's limits.
    #[error("over the limit of {limit} {what}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// How many are allowed.
        limit: usize,
    },
    /// They are cut short, or do not follow the format.
    #[error("malformed: {0}")]
    Malformed(&'static str),
}

/// What follows the version byte.
fn after_version(message: &[u8]) -> Result<&[u8], WireError> {
    match message.split_first() {
        Some((&VERSION, rest)) => Ok(rest),
        Some((&found, _)) if found > VERSION => Err(WireError::NewerVersion(found)),
        _ => Err(WireError::Malformed("no version byte")),
    }
}

fn within(count: usize, limit: usize, what: &'static str) -> Result<usize, WireError> {
    if count <= limit { Ok(count) } else { Err(WireError::TooLarge { what, limit }) }
}

/// The message for one attempt to send a compressed body.
pub(crate) fn payload(nonce: u64, compressed: &[u8]) -> Vec<u8> {
    [&[VERSION][..], &nonce.to_le_bytes(), compressed].concat()
}

/// The most that decoding a published batch decompresses.
pub fn decompressed_bytes(payload: &[u8]) -> usize {
    payload.get(HEADER_BYTES..).and_then(body_bytes).map_or(0, |bytes| bytes.min(BODY_BYTES_MAX))
}

/// The size that a compressed body declares.
pub(crate) fn body_bytes(compressed: &[u8]) -> Option<usize> {
    zstd::zstd_safe::get_frame_content_size(compressed).ok()??.try_into().ok()
}
