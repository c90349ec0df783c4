//! A stretch of one device's points, decoded only if someone needs its values.

use crate::embedded::codec::Block;
use crate::model::{Chunk, Error, Scan};

/// Chunks of one device that do not overlap, in the order of the scan.
pub trait Cursor: Iterator<Item = Result<LazyChunk, Error>> + Send {}

impl<T: Iterator<Item = Result<LazyChunk, Error>> + Send> Cursor for T {}

pub enum LazyChunk {
    Encoded(Block),
    /// Never empty, and already cut down to what the scan wants.
    Decoded(Chunk),
}

impl LazyChunk {
    pub fn oldest(&self) -> i64 {
        match self {
            Self::Encoded(block) => block.oldest,
            Self::Decoded(chunk) => chunk.times[0],
        }
    }

    pub fn newest(&self) -> i64 {
        match self {
            Self::Encoded(block) => block.newest,
            Self::Decoded(chunk) => chunk.times[chunk.len() - 1],
        }
    }

    pub fn from_chunk(chunk: Chunk) -> Option<Self> {
        (!chunk.is_empty()).then_some(Self::Decoded(chunk))
    }

    /// Without the points outside the times of `scan`. A block that has none there stays encoded.
    pub fn within(self, scan: &Scan) -> Result<Option<Self>, Error> {
        if scan.times.contains(&self.oldest()) && scan.times.contains(&self.newest()) {
            return Ok(Some(self));
        }
        Ok(Self::from_chunk(self.into_chunk(scan)?.within(&scan.times)))
    }

    /// The points that `scan` wants, which may be none.
    pub fn into_chunk(self, scan: &Scan) -> Result<Chunk, Error> {
        match self {
            Self::Encoded(block) => block.decode(scan),
            Self::Decoded(chunk) => Ok(chunk),
        }
    }
}
