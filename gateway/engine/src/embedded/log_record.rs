//! A write, as a record of the log.

use crate::encoding::{Malformed, Put, Reader};
use crate::{Batch, CatalogChange, Write};

const KIND_WRITE: u8 = 1;

pub(super) fn encode(write: &Write, out: &mut Vec<u8>) {
    out.push(KIND_WRITE);
    out.extend(write.arrival.to_le_bytes());
    write.points.encode(out);
    for change in &write.catalog {
        out.put_sized(&change.key);
        out.push(change.value.is_some().into());
        if let Some(value) = &change.value {
            out.put_sized(value);
        }
    }
}

pub(super) fn decode(record: &[u8]) -> Result<Write, Malformed> {
    let mut reader = Reader(record);
    if reader.byte()? != KIND_WRITE {
        return Err(Malformed);
    }
    let arrival = i64::from_le_bytes(reader.array()?);
    let mut write = Write { points: Batch::decode(&mut reader)?, arrival, ..Write::default() };
    while !reader.is_empty() {
        let key = reader.sized()?.to_vec();
        let value = if reader.byte()? == 0 { None } else { Some(reader.sized()?.to_vec()) };
        write.catalog.push(CatalogChange { key, value });
    }
    Ok(write)
}
