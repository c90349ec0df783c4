//! Reading segments back, past any damage.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::format::{self, FRAME_BYTES, Frame};

const SECTOR_BYTES: u64 = 512;
/// So few zeros are common in intact records, and every other value for them can be tried.
const FEW_ZEROS_MAX: usize = 2;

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
    /// Whether zeros to the end of some sector can account for it, as when a power cut kept that sector from the disk.
    pub has_blank_sector: bool,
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
///
/// It holds one record in memory at a time, and the rest of the file once it has met damage.
pub fn recover<E: From<Error>>(
    path: &Path,
    mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
) -> Result<Recovery, E> {
    let mut file = BufReader::new(File::open(path).map_err(Error::at(path))?);
    let mut read = |length: u64, bytes: &mut Vec<u8>| {
        file.by_ref().take(length).read_to_end(bytes).map_err(Error::at(path))
    };
    let (mut offset, mut bytes) = (0, Vec::new());
    read(format::HEADER_BYTES, &mut bytes)?;
    if let Some(found) = format::header_version(&bytes) {
        if found > format::VERSION {
            return Err(Error::NewerVersion { path: path.to_owned(), found }.into());
        }
        loop {
            offset += bytes.len() as u64;
            bytes.clear();
            read(FRAME_BYTES as u64, &mut bytes)?;
            let Some(frame) = Frame::decode(&bytes, offset) else { break };
            read(frame.length.into(), &mut bytes)?;
            let Some(payload) = check_record(&bytes, offset) else { break };
            visit(Record { offset, payload })?;
        }
    }
    read(u64::MAX, &mut bytes)?;
    search(path, offset, &bytes, visit)
}

/// Finds the intact records in `rest`, the end of a segment from `start` on.
fn search<E>(
    path: &Path,
    start: u64,
    rest: &[u8],
    mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
) -> Result<Recovery, E> {
    let payload_at = |at: usize| check_record(&rest[at..], start + at as u64);
    let (mut recovery, mut at) = (Recovery::default(), 0);
    while at < rest.len() {
        let offset = start + at as u64;
        if let Some(payload) = payload_at(at) {
            visit(Record { offset, payload })?;
            at += FRAME_BYTES + payload.len();
            continue;
        }
        let next = (at + 1..rest.len()).find(|&next| payload_at(next).is_some());
        let stretch = &rest[at..next.unwrap_or(rest.len())];
        let bytes = stretch.len() as u64;
        if next.is_none() && is_unfinished(stretch, offset) {
            recovery.torn_bytes = bytes;
        } else {
            let has_blank_sector = has_blank_sector(&rest[at..], stretch.len(), offset);
            recovery.damage.push(Damage { path: path.to_owned(), offset, bytes, has_blank_sector });
        }
        at += stretch.len();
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

/// Whether `bytes` start with a segment's header, intact.
pub fn is_header(bytes: &[u8]) -> bool {
    format::header_version(bytes).is_some()
}

/// The payload of the record that `bytes` start with, if it is intact. They were read at `offset`.
pub fn check_record(bytes: &[u8], offset: u64) -> Option<&[u8]> {
    let frame = Frame::decode(bytes, offset)?;
    let payload = bytes[FRAME_BYTES..].get(..frame.length as usize)?;
    (crc32fast::hash(payload) == frame.checksum).then_some(payload)
}

fn is_unfinished(tail: &[u8], offset: u64) -> bool {
    let shortest = if offset == 0 { format::HEADER_BYTES as usize } else { FRAME_BYTES };
    tail.len() < shortest
        || is_blank(tail)
        || Frame::decode(tail, offset)
            .is_some_and(|frame| frame.length as usize > tail.len() - FRAME_BYTES)
}

/// `rest` is the file from `offset` on, and its first `damaged` bytes are in no intact record.
fn has_blank_sector(rest: &[u8], damaged: usize, offset: u64) -> bool {
    let in_first = (SECTOR_BYTES - offset % SECTOR_BYTES) as usize;
    let later = (in_first..damaged).step_by(SECTOR_BYTES as usize);
    std::iter::once(0).chain(later).any(|start| {
        let end = if start == 0 { in_first } else { start + SECTOR_BYTES as usize };
        let piece = start..end.min(rest.len());
        is_blank(&rest[piece.clone()])
            && (piece.len() > FEW_ZEROS_MAX || can_be_filled(rest, piece, offset))
    })
}

/// Whether other bytes in a short `piece` at either end of the first record would satisfy its checksum.
fn can_be_filled(rest: &[u8], piece: Range<usize>, offset: u64) -> bool {
    let fillings = |count: usize| (1..1_u32 << (8 * count)).map(u32::to_le_bytes);
    let Some(mut frame) = rest.first_chunk::<FRAME_BYTES>().copied() else { return true };
    if piece.start == 0 {
        return fillings(piece.len()).any(|filling| {
            frame[piece.clone()].copy_from_slice(&filling[piece.clone()]);
            Frame::decode(&frame, offset).is_some()
        });
    }
    let Some(known) = rest.get(FRAME_BYTES..piece.start) else { return true };
    let Some(Frame { length, checksum }) = Frame::decode(&frame, offset) else { return false };
    let missing = (length as usize).saturating_sub(known.len()).min(piece.len());
    let mut start = crc32fast::Hasher::new();
    start.update(known);
    fillings(missing).any(|filling| {
        let mut whole = start.clone();
        whole.update(&filling[..missing]);
        whole.finalize() == checksum
    })
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
