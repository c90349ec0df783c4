//! The bytes that the spool keeps.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use crate::Error;
use crate::wire::{Batch, BatchBuilder};

const VERSION: u8 = 1;

/// A compressed batch, and the numbers of its points.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) first: u64,
    pub(crate) points: u32,
    pub(crate) compressed: Vec<u8>,
}

impl Record {
    pub(crate) fn new(first: u64, batch: &BatchBuilder) -> Self {
        let mut compressed = batch.compress();
        compressed.shrink_to_fit();
        Self { first, points: batch.len() as u32, compressed }
    }

    pub(crate) fn end(&self) -> u64 {
        self.first.saturating_add(self.points.into())
    }

    pub(crate) fn batch(&self) -> Result<Batch, Error> {
        Batch::decompress(&self.compressed).map_err(|error| Error::Disk(Arc::new(error)))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.push(VERSION);
        out.extend(self.first.to_le_bytes());
        out.extend(self.points.to_le_bytes());
        out.extend_from_slice(&self.compressed);
    }

    /// `None` if the bytes, which were read from `path`, are no record.
    pub(super) fn decode(bytes: &[u8], path: &Path) -> Result<Option<Self>, Error> {
        if let Some(&found) = bytes.first().filter(|&&found| found > VERSION) {
            return Err(Error::NewerSpool { path: path.to_owned(), found: found.into() });
        }
        Ok(bytes.strip_prefix(&[VERSION]).and_then(|rest| {
            let (first, rest) = rest.split_first_chunk()?;
            let (points, compressed) = rest.split_first_chunk()?;
            let (first, points) = (u64::from_le_bytes(*first), u32::from_le_bytes(*points));
            Some(Self { first, points, compressed: compressed.to_vec() })
        }))
    }

    /// The contents of a file that holds this record alone.
    pub(super) fn to_file(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// `None` if the file is missing or damaged.
    pub(super) fn from_file(path: &Path) -> Result<Option<Self>, Error> {
        let contents = match fs::read(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(saltline_log::Error::at(path))?,
        };
        match contents.split_last_chunk() {
            Some((bytes, checksum)) if crc32fast::hash(bytes).to_le_bytes() == *checksum => {
                Self::decode(bytes, path)
            }
            _ => Ok(None),
        }
    }
}
