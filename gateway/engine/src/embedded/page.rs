//! A page: the blocks that a segment reads and checksums as one. It names its own devices and metrics.

use std::sync::Arc;

use bytes::Bytes;
use saltline_sdk::{RowKey, Timestamp};

use super::block::Block;
use crate::encoding::{Malformed, Put, Reader};
use crate::shape::ShapeTable;

/// The first byte of a segment's records.
pub(super) const KIND_PAGE: u8 = 1;

/// A block's key: the row key of its oldest point.
pub(super) fn key_of(block: &Block) -> Result<Vec<u8>, Malformed> {
    Ok(RowKey::new(&block.device, Timestamp::from_nanos(block.oldest))
        .map_err(|_| Malformed)?
        .encode())
}

#[derive(Default)]
pub(super) struct PageBuilder {
    shapes: ShapeTable,
    entries: Vec<u8>,
    last: Option<Block>,
}

impl PageBuilder {
    /// Blocks come in key order.
    pub(super) fn push(&mut self, block: Block) {
        let same_device = self.last.as_ref().is_some_and(|last| last.device == block.device);
        self.entries.put_sized(if same_device { b"" } else { block.device.as_bytes() });
        self.entries.put_signed(block.oldest - self.last.as_ref().map_or(0, |last| last.oldest));
        self.entries.put_varint((block.newest - block.oldest) as u64);
        self.entries.put_varint(block.points as u64);
        self.entries.put_varint(self.shapes.number(&block.shape) as u64);
        self.entries.put_sized(&block.body);
        self.last = Some(block);
    }

    pub(super) fn bytes(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn last(&self) -> Option<&Block> {
        self.last.as_ref()
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.push(KIND_PAGE);
        self.shapes.encode(out);
        out.extend_from_slice(&self.entries);
    }
}

/// The page's blocks in key order: all of them, or only one device's.
pub(super) fn decode(page: &Bytes, only: Option<&Arc<str>>) -> Result<Vec<Block>, Malformed> {
    let mut reader = Reader(page);
    if reader.byte()? != KIND_PAGE {
        return Err(Malformed);
    }
    let shapes = ShapeTable::decode(&mut reader)?;
    let (mut blocks, mut device, mut oldest) = (Vec::new(), None, 0_i64);
    while !reader.is_empty() {
        let id = reader.text()?;
        if !id.is_empty() {
            device = only.map_or_else(
                || Some(id.into()),
                |wanted| (**wanted == *id).then(|| wanted.clone()),
            );
        }
        oldest =
            oldest.checked_add(reader.signed()?).filter(|&oldest| oldest >= 0).ok_or(Malformed)?;
        let newest = oldest
            .checked_add_unsigned(reader.varint()?)
            .filter(|&time| time < i64::MAX)
            .ok_or(Malformed)?;
        let (points, shape, body) =
            (reader.count()?, shapes.get(reader.count()?)?, reader.sized()?);
        if let Some(device) = device.clone() {
            blocks.push(Block {
                device,
                oldest,
                newest,
                points,
                shape: shape.clone(),
                body: page.slice_ref(body),
            });
        }
    }
    Ok(blocks)
}
