//! What batches and receipts share: the version, the header, the limits and the errors.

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

/// The version byte and the nonce.
pub(crate) const HEADER_BYTES: usize = 9;

/// Why bytes are not a batch or a receipt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// A later release wrote them, with this version. They may well be valid.
    #[error("wire format version {0} is newer than version {VERSION}, which this release reads")]
    NewerVersion(u8),
    /// They exceed one of the format's limits.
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
pub(super) fn after_version(message: &[u8]) -> Result<&[u8], WireError> {
    match message.split_first() {
        Some((&VERSION, rest)) => Ok(rest),
        Some((&found, _)) if found > VERSION => Err(WireError::NewerVersion(found)),
        _ => Err(WireError::Malformed("no version byte")),
    }
}

pub(super) fn within(count: usize, limit: usize, what: &'static str) -> Result<usize, WireError> {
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
