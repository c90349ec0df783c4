//! The bytes of a segment.

/// The newest segment format that this release reads, and the one it writes.
pub const VERSION: u32 = 1;
/// Bytes before a segment's first record.
pub const HEADER_BYTES: u64 = 16;
/// Bytes that a record takes besides its payload.
pub const RECORD_OVERHEAD_BYTES: u64 = FRAME_BYTES as u64;

pub(crate) const FRAME_BYTES: usize = 12;
const MAGIC: &[u8; 8] = b"SALTLOG\n";

pub(crate) fn header(version: u32) -> Vec<u8> {
    let mut header = [&MAGIC[..], &version.to_le_bytes()].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    header
}

/// The version in an intact header. The checksum keeps a flipped bit from passing for a newer format.
pub(crate) fn header_version(segment: &[u8]) -> Option<u32> {
    let version = u32_at(segment, MAGIC.len())?;
    segment.starts_with(&header(version)).then_some(version)
}

/// What precedes a payload.
pub(crate) struct Frame {
    pub(crate) length: u32,
    pub(crate) checksum: u32,
}

impl Frame {
    pub(crate) fn encode(&self, offset: u64) -> [u8; FRAME_BYTES] {
        let mut bytes = [0; FRAME_BYTES];
        bytes[..4].copy_from_slice(&self.length.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.checksum.to_le_bytes());
        bytes[8..].copy_from_slice(&self.seal(offset).to_le_bytes());
        bytes
    }

    pub(crate) fn decode(bytes: &[u8], offset: u64) -> Option<Self> {
        let frame = Self { length: u32_at(bytes, 0)?, checksum: u32_at(bytes, 4)? };
        (u32_at(bytes, 8)? == frame.seal(offset)).then_some(frame)
    }

    /// Covers the offset, so that a copy of a record inside a payload never passes for a record.
    fn seal(&self, offset: u64) -> u32 {
        let mut sealed = [0; 16];
        sealed[..4].copy_from_slice(&self.length.to_le_bytes());
        sealed[4..8].copy_from_slice(&self.checksum.to_le_bytes());
        sealed[8..].copy_from_slice(&offset.to_le_bytes());
        crc32fast::hash(&sealed)
    }
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
}
