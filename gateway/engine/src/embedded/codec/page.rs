//! A page: the blocks that a segment reads and checksums as one. It names its own devices and metrics.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use saltline_sdk::{RowKey, Timestamp};

use super::block::{BLOCK_POINTS_MAX, Block};
use crate::model::{Malformed, Put, Reader, ShapeTable};

/// The first byte of a segment's records.
const KIND_PAGE: u8 = 1;

/// A block's key is that of its oldest point.
pub fn row_key(device: &str, time: i64) -> Result<Vec<u8>, Malformed> {
    Ok(RowKey::new(device, Timestamp::from_nanos(time)).map_err(|_| Malformed)?.encode())
}

#[derive(Default)]
pub struct PageBuilder {
    shapes: ShapeTable,
    entries: Vec<u8>,
    last: Option<Block>,
}

impl PageBuilder {
    /// Blocks come in key order.
    pub fn push(&mut self, block: Block) {
        let same_device = self.last.as_ref().is_some_and(|last| last.device == block.device);
        self.entries.put_sized(if same_device { b"" } else { block.device.as_bytes() });
        self.entries.put_signed(block.oldest - self.last.as_ref().map_or(0, |last| last.oldest));
        self.entries.put_varint((block.newest - block.oldest) as u64);
        self.entries.put_varint(block.points as u64);
        self.entries.put_varint(self.shapes.number(&block.shape) as u64);
        self.entries.put_sized(&block.body);
        self.last = Some(block);
    }

    pub fn bytes(&self) -> usize {
        self.entries.len()
    }

    pub fn last(&self) -> Option<&Block> {
        self.last.as_ref()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(KIND_PAGE);
        self.shapes.encode(out);
        out.extend_from_slice(&self.entries);
    }
}

/// A page that has been read, and where its blocks are.
pub struct Page {
    bytes: Bytes,
    shapes: ShapeTable,
    entries: Vec<Entry>,
}

struct Entry {
    device: Range<u32>,
    oldest: i64,
    newest: i64,
    points: u32,
    shape: u32,
    body: Range<u32>,
}

impl Page {
    pub fn is_one(record: &[u8]) -> bool {
        record.first() == Some(&KIND_PAGE)
    }

    pub fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes.strip_prefix(&[KIND_PAGE]).ok_or(Malformed)?);
        let shapes = ShapeTable::decode(&mut reader)?;
        let sized = |reader: &mut Reader<'_>| {
            let length = reader.sized()?.len();
            let end = bytes.len() - reader.0.len();
            Ok((end - length) as u32..end as u32)
        };
        let (mut entries, mut device, mut oldest) = (Vec::new(), 0..0, 0_i64);
        while !reader.is_empty() {
            device = Some(sized(&mut reader)?).filter(|id| !id.is_empty()).unwrap_or(device);
            oldest = oldest.checked_add(reader.signed()?).ok_or(Malformed)?;
            let newest = oldest.checked_add_unsigned(reader.varint()?).ok_or(Malformed)?;
            let (points, shape, body) = (reader.count()?, reader.count()?, sized(&mut reader)?);
            shapes.get(shape)?;
            if device.is_empty() || oldest < 0 || newest == i64::MAX || points > BLOCK_POINTS_MAX {
                return Err(Malformed);
            }
            let (device, points, shape) = (device.clone(), points as u32, shape as u32);
            entries.push(Entry { device, oldest, newest, points, shape, body });
        }
        Ok(Self { bytes, shapes, entries })
    }

    /// How many blocks it has.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.shapes.bytes() + self.entries.capacity() * size_of::<Entry>()
    }

    /// In key order.
    pub fn blocks(&self) -> Result<Vec<Block>, Malformed> {
        let mut blocks = Vec::with_capacity(self.len());
        for entries in self.entries.chunk_by(|one, next| one.device == next.device) {
            let id = str::from_utf8(self.slice(&entries[0].device)).map_err(|_| Malformed)?;
            let device = Arc::<str>::from(id);
            for entry in entries {
                blocks.push(self.block(entry, &device)?);
            }
        }
        Ok(blocks)
    }

    /// Those of one device that touch `times`, in key order.
    pub fn blocks_of(&self, id: &Arc<str>, times: &Range<i64>) -> Result<Vec<Block>, Malformed> {
        let is_other = |entry: &&Entry| {
            // Neighbours' ids mostly differ at their ends.
            let other = self.slice(&entry.device);
            other.last_chunk::<4>() != id.as_bytes().last_chunk() || other != id.as_bytes()
        };
        let ours = self.entries.iter().skip_while(is_other).take_while(|entry| !is_other(entry));
        let wanted = ours.filter(|entry| entry.newest >= times.start && entry.oldest < times.end);
        wanted.map(|entry| self.block(entry, id)).collect()
    }

    fn block(&self, entry: &Entry, device: &Arc<str>) -> Result<Block, Malformed> {
        Ok(Block {
            device: device.clone(),
            oldest: entry.oldest,
            newest: entry.newest,
            points: entry.points as usize,
            shape: self.shapes.get(entry.shape as usize)?.clone(),
            body: self.bytes.slice(entry.body.start as usize..entry.body.end as usize),
        })
    }

    fn slice(&self, place: &Range<u32>) -> &[u8] {
        &self.bytes[place.start as usize..place.end as usize]
    }
}
