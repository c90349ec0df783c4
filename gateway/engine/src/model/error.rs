//! How an engine fails.

use super::loss::Gap;

/// What went wrong, sorted by remedy.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Trying again later may work.
    #[error("storage is unavailable: {0}")]
    Unavailable(String),
    /// Stored bytes fail their checksum or make no sense.
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    /// The answer would lack points that damage has cost. Ask for a partial one, or accept the loss.
    #[error("damage may have cost points of {0}")]
    Lost(Gap),
    /// The store is locked, of another layout, or from a later release. An operator must act.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }

    /// Of a decompressor, which also fails when there is no memory for its result.
    pub(crate) fn of_decompressing(cause: std::io::Error) -> Self {
        match cause.kind() {
            std::io::ErrorKind::OutOfMemory => Self::unavailable(cause),
            _ => Self::Damaged(format!("a record cannot be decompressed: {cause}")),
        }
    }
}

impl From<saltline_log::Error> for Error {
    fn from(error: saltline_log::Error) -> Self {
        use saltline_log::Error::{Checksum, Io, Locked, NewerVersion};
        match error {
            Io { .. } => Self::Unavailable(error.to_string()),
            Checksum { .. } => Self::Damaged(error.to_string()),
            Locked(_) | NewerVersion { .. } => Self::Refused(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decompressor_without_memory_has_met_no_damage() {
        // A frame that says it holds 2^62 bytes, and has one empty block.
        let frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0xe0][..], &(1_u64 << 62).to_le_bytes(), &[1, 0, 0]]
            .concat();
        let error =
            |bytes| Error::of_decompressing(zstd::bulk::decompress(bytes, usize::MAX).unwrap_err());
        assert!(matches!(error(&frame), Error::Unavailable(_)));
        let cut = zstd::bulk::decompress(&frame[..7], 100).unwrap_err();
        assert!(matches!(Error::of_decompressing(cut), Error::Damaged(_)));
    }
}
