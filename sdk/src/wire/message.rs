//! What batches and receipts share: the version, the header, the limits and the errors.

use crate::model::BootId;

/// The newest format of batches and receipts. It adds a boot to a batch, and the gateway's time to its receipt.
pub const VERSION: u8 = 2;
/// That of all other messages, which older gateways and devices read too.
pub(super) const FIRST_VERSION: u8 = 1;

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
/// The last bytes of the nonce of a batch whose points have been refused before. Older gateways ignore them.
const RETRY_MARK: [u8; 4] = *b"RTRY";
/// Those of a batch that has been refused before as it is.
const REPEAT_MARK: [u8; 4] = *b"SAME";

/// How the times of a batch are meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// Whether the sender vouches for times before 2000.
    pub backfill: bool,
    /// With one, a negative time `t` is `t + 2^63` nanoseconds after this boot.
    pub boot: Option<BootId>,
}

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

/// The version, and what follows it.
pub(super) fn split_version(message: &[u8]) -> Result<(u8, &[u8]), WireError> {
    match message.split_first() {
        Some((&version @ FIRST_VERSION..=VERSION, rest)) => Ok((version, rest)),
        Some((&found, _)) if found > VERSION => Err(WireError::NewerVersion(found)),
        _ => Err(WireError::Malformed("no version byte")),
    }
}

/// A published batch's boot and compressed body.
pub(super) fn split_batch(payload: &[u8]) -> Result<(Option<BootId>, &[u8]), WireError> {
    let (version, _) = split_version(payload)?;
    let rest = payload.get(HEADER_BYTES..).ok_or(WireError::Malformed("no nonce"))?;
    if version == FIRST_VERSION {
        return Ok((None, rest));
    }
    let (boot, rest) = rest.split_first_chunk().ok_or(WireError::Malformed("no boot id"))?;
    Ok((Some(BootId(u64::from_le_bytes(*boot))), rest))
}

pub(super) fn within(count: usize, limit: usize, what: &'static str) -> Result<usize, WireError> {
    if count <= limit { Ok(count) } else { Err(WireError::TooLarge { what, limit }) }
}

/// The message for one attempt to send a compressed body.
pub(crate) fn payload(nonce: u64, boot: Option<BootId>, compressed: &[u8]) -> Vec<u8> {
    let nonce = nonce.to_le_bytes();
    match boot {
        None => [&[FIRST_VERSION][..], &nonce, compressed].concat(),
        Some(boot) => [&[VERSION][..], &nonce, &boot.0.to_le_bytes(), compressed].concat(),
    }
}

/// Makes a nonce say that its batch's points have been refused before.
pub(crate) fn retry_nonce(nonce: u64) -> u64 {
    u64::from(u32::from_le_bytes(RETRY_MARK)) << 32 | u64::from(nonce as u32)
}

/// Whether the points of a published batch have been refused before.
pub fn is_retry(payload: &[u8]) -> bool {
    payload.get(..HEADER_BYTES).is_some_and(|header| header.ends_with(&RETRY_MARK))
}

/// Whether a published batch has been refused before as it is.
pub fn is_repeat(payload: &[u8]) -> bool {
    payload.get(..HEADER_BYTES).is_some_and(|header| header.ends_with(&REPEAT_MARK))
}

/// The boot that a published batch names.
pub fn boot_of(payload: &[u8]) -> Option<BootId> {
    split_batch(payload).ok()?.0
}

/// The most that decoding a published batch decompresses.
pub fn decompressed_bytes(payload: &[u8]) -> usize {
    let bytes = split_batch(payload).ok().and_then(|(_, compressed)| body_bytes(compressed));
    bytes.map_or(0, |bytes| bytes.min(BODY_BYTES_MAX))
}

/// The size that a compressed body declares.
pub(crate) fn body_bytes(compressed: &[u8]) -> Option<usize> {
    zstd::zstd_safe::get_frame_content_size(compressed).ok()??.try_into().ok()
}
