//! The bytes that the spool keeps.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use crate::wire::{Batch, BatchBuilder};
use crate::{BootId, Error};

/// Only a record with uptimes needs it, and the others can be read by older releases.
pub(super) const VERSION: u8 = 2;
const FIRST_VERSION: u8 = 1;

/// A compressed batch, and the numbers of its points.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) first: u64,
    pub(crate) points: u32,
    /// Its boot and its latest uptime, if it has points that wait for their real times.
    pub(crate) uptime: Option<(BootId, i64)>,
    pub(crate) compressed: Vec<u8>,
}

impl Record {
    pub(crate) fn new(first: u64, batch: &BatchBuilder) -> Self {
        let mut compressed = batch.compress();
        compressed.shrink_to_fit();
        Self { first, points: batch.len() as u32, uptime: batch.latest_uptime(), compressed }
    }

    pub(crate) fn end(&self) -> u64 {
        self.first.saturating_add(self.points.into())
    }

    pub(crate) fn boot(&self) -> Option<BootId> {
        self.uptime.map(|(boot, _)| boot)
    }

    /// What it takes in a message, after the nonce.
    pub(crate) fn bytes(&self) -> usize {
        self.compressed.len() + self.boot().map_or(0, |boot| size_of_val(&boot))
    }

    pub(crate) fn batch(&self) -> Result<Batch, Error> {
        Batch::decompress(self.boot(), &self.compressed)
            .map_err(|error| Error::Disk(Arc::new(error)))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.push(if self.uptime.is_some() { VERSION } else { FIRST_VERSION });
        out.extend(self.first.to_le_bytes());
        out.extend(self.points.to_le_bytes());
        if let Some((boot, latest)) = self.uptime {
            out.extend([boot.0.to_le_bytes(), latest.to_le_bytes()].as_flattened());
        }
        out.extend_from_slice(&self.compressed);
    }

    /// `None` if the bytes, which were read from `path`, are no record.
    pub(super) fn decode(bytes: &[u8], path: &Path) -> Result<Option<Self>, Error> {
        check_version(bytes, path)?;
        Ok(bytes.split_first().filter(|(version, _)| **version > 0).and_then(|(&version, rest)| {
            let (first, rest) = rest.split_first_chunk()?;
            let (points, mut rest) = rest.split_first_chunk()?;
            let (first, points) = (u64::from_le_bytes(*first), u32::from_le_bytes(*points));
            let mut uptime = None;
            if version > FIRST_VERSION {
                let ([boot, latest], _) = rest.split_off(..16)?.as_chunks() else { return None };
                uptime = Some((BootId(u64::from_le_bytes(*boot)), i64::from_le_bytes(*latest)));
            }
            Some(Self { first, points, uptime, compressed: rest.to_vec() })
        }))
    }

    /// The contents of a file that holds this record alone.
    pub(super) fn to_file(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes);
        with_checksum(bytes)
    }

    /// `None` if the file is missing or damaged.
    pub(super) fn from_file(path: &Path) -> Result<Option<Self>, Error> {
        checked(&read_file(path)?).map_or(Ok(None), |bytes| Self::decode(bytes, path))
    }
}

/// For bytes that start with a version, and were read from `path`.
pub(super) fn check_version(bytes: &[u8], path: &Path) -> Result<(), Error> {
    match bytes.first() {
        Some(&found) if found > VERSION => {
            Err(Error::NewerSpool { path: path.to_owned(), found: found.into() })
        }
        _ => Ok(()),
    }
}

pub(super) fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// What comes before a checksum, if that is right.
pub(super) fn checked(contents: &[u8]) -> Option<&[u8]> {
    let (bytes, checksum) = contents.split_last_chunk().filter(|(bytes, _)| !bytes.is_empty())?;
    (crc32fast::hash(bytes).to_le_bytes() == *checksum).then_some(bytes)
}

/// Nothing if it is missing.
pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        other => Ok(other.map_err(saltline_log::Error::at(path))?),
    }
}
