//! Reading segments back, past any damage.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::format::{self, FRAME_BYTES, Frame};

/// An intact record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Where it starts in its segment, for [`read_record`].
    pub offset: u64,
    /// What was appended.
    pub payload: &'a [u8],
}

/// A stretch of a segment that fails its checksums.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The segment.
    pub path: PathBuf,
    /// Where the stretch starts.
    pub offset: u64,
    /// How long it is.
    pub bytes: u64,
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} bytes of {} are damaged at byte {}",
            self.bytes,
            self.path.display(),
            self.offset
        )
    }
}

/// What [`recover`] could not read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    /// Bytes at the end that are an unfinished write: a cut-off record, or zeros. No sync covered them.
    pub torn_bytes: u64,
    /// Everything else. It may have held synced records, so keep the file with [`crate::set_aside`].
    pub damage: Vec<Damage>,
}

/// Calls `visit` with every intact record of a segment, in order, those after damage included.
pub fn recover<E: From<Error>>(
    path: &Path,
    mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
) -> Result<Recovery, E> {
    let segment = std::fs::read(path).map_err(Error::at(path))?;
    let mut at = match format::header_version(&segment) {
        Some(found) if found > format::VERSION => {
            return Err(Error::NewerVersion { path: path.to_owned(), found }.into());
        }
        Some(_) => format::HEADER_BYTES as usize,
        None => 0,
    };
    let mut recovery = Recovery::default();
    while at < segment.len() {
        if let Some(payload) = payload_at(&segment, at) {
            visit(Record { offset: at as u64, payload })?;
            at += FRAME_BYTES + payload.len();
            continue;
        }
        let next = (at + 1..segment.len()).find(|&next| payload_at(&segment, next).is_some());
        let end = next.unwrap_or(segment.len());
        let bytes = (end - at) as u64;
        if next.is_none() && is_unfinished(&segment, at) {
            recovery.torn_bytes = bytes;
        } else {
            recovery.damage.push(Damage { path: path.to_owned(), offset: at as u64, bytes });
        }
        at = end;
    }
    Ok(recovery)
}

/// Reads the payload of the record at `offset`, and checks it.
pub fn read_record(path: &Path, offset: u64) -> Result<Vec<u8>, Error> {
    let damaged = || Error::Checksum { path: path.to_owned(), offset };
    let mut file = File::open(path).map_err(Error::at(path))?;
    let mut frame = [0; FRAME_BYTES];
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.read_exact(&mut frame))
        .map_err(Error::at(path))?;
    let frame = Frame::decode(&frame, offset).ok_or_else(damaged)?;
    let mut payload = vec![0; frame.length as usize];
    file.read_exact(&mut payload).map_err(Error::at(path))?;
    if crc32fast::hash(&payload) == frame.checksum { Ok(payload) } else { Err(damaged()) }
}

fn payload_at(segment: &[u8], at: usize) -> Option<&[u8]> {
    check_record(&segment[at..], at as u64)
}

/// The payload of the record that `bytes` start with, if it is intact. They were read at `offset`.
pub fn check_record(bytes: &[u8], offset: u64) -> Option<&[u8]> {
    let frame = Frame::decode(bytes, offset)?;
    let payload = bytes[FRAME_BYTES..].get(..frame.length as usize)?;
    (crc32fast::hash(payload) == frame.checksum).then_some(payload)
}

fn is_unfinished(segment: &[u8], at: usize) -> bool {
    let tail = &segment[at..];
    let shortest = if at == 0 { format::HEADER_BYTES as usize } else { FRAME_BYTES };
    tail.len() < shortest
        || tail.iter().all(|&byte| byte == 0)
        || Frame::decode(tail, at as u64)
            .is_some_and(|frame| frame.length as usize > tail.len() - FRAME_BYTES)
}
