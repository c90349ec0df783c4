//! A stretch of one device's points, decoded only if someone needs its values.

use super::block::Block;
use crate::{Chunk, Error, Scan};

pub(super) enum Piece {
    Encoded(Block),
    /// Never empty, and already cut down to what the scan wants.
    Decoded(Chunk),
}

impl Piece {
    pub(super) fn oldest(&self) -> i64 {
        match self {
            Self::Encoded(block) => block.oldest,
            Self::Decoded(chunk) => chunk.times[0],
        }
    }

    pub(super) fn newest(&self) -> i64 {
        match self {
            Self::Encoded(block) => block.newest,
            Self::Decoded(chunk) => chunk.times[chunk.len() - 1],
        }
    }

    pub(super) fn from_chunk(chunk: Chunk) -> Option<Self> {
        (!chunk.is_empty()).then_some(Self::Decoded(chunk))
    }

    /// The points that `scan` wants, which may be none.
    pub(super) fn into_chunk(self, scan: &Scan) -> Result<Chunk, Error> {
        match self {
            Self::Encoded(block) => block.decode(scan),
            Self::Decoded(chunk) => Ok(chunk),
        }
    }
}
