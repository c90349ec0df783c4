//! A change, as a record of the log.

use crate::model::{Batch, CatalogChange, Deletion, Malformed, Put, Reader, Write};

const KIND_WRITE: u8 = 1;
const KIND_HISTORY: u8 = 2;
const KIND_DELETE: u8 = 3;
const KIND_EXPIRE: u8 = 4;
/// The whole of a record that only starts a group, and so shows that all before it was synced.
pub const SYNC_MARK: &[u8] = &[5];
/// Set on the kind of a record that shares its sync with the one before.
const SAME_GROUP: u8 = 0x80;

#[derive(Debug)]
pub enum Change {
    Write(Write),
    Delete(Vec<Deletion>),
    Expire { before: i64 },
}

impl Change {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Write(write) if write.is_empty())
    }

    /// Whether it is let through when the disk is nearly full.
    pub fn is_upkeep(&self) -> bool {
        !matches!(self, Self::Write(write) if !write.is_upkeep)
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Write(write) => write.bytes(),
            Self::Delete(deletions) => deletions.iter().map(|one| 48 + one.device.len()).sum(),
            Self::Expire { .. } => 0,
        }
    }
}

pub fn encode(change: &Change, starts_group: bool, out: &mut Vec<u8>) {
    let flag = if starts_group { 0 } else { SAME_GROUP };
    match change {
        Change::Write(write) => {
            out.push(flag | if write.is_history { KIND_HISTORY } else { KIND_WRITE });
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
        Change::Delete(deletions) => {
            out.push(flag | KIND_DELETE);
            for Deletion { device, times } in deletions {
                out.put_sized(device.as_bytes());
                out.put_signed(times.start);
                out.put_signed(times.end);
            }
        }
        Change::Expire { before } => {
            out.push(flag | KIND_EXPIRE);
            out.put_signed(*before);
        }
    }
}

/// Also tells whether it starts a group.
pub fn decode(record: &[u8]) -> Result<(Change, bool), Malformed> {
    let mut reader = Reader(record);
    let kind = reader.byte()?;
    let change = match kind & !SAME_GROUP {
        KIND_WRITE => Change::Write(decode_write(reader, false)?),
        KIND_HISTORY => Change::Write(decode_write(reader, true)?),
        KIND_DELETE => {
            let mut deletions = Vec::new();
            while !reader.is_empty() {
                let device = reader.text()?.into();
                deletions.push(Deletion { device, times: reader.signed()?..reader.signed()? });
            }
            Change::Delete(deletions)
        }
        KIND_EXPIRE => Change::Expire { before: reader.signed()? },
        _ => return Err(Malformed),
    };
    Ok((change, kind & SAME_GROUP == 0))
}

fn decode_write(mut reader: Reader<'_>, is_history: bool) -> Result<Write, Malformed> {
    let arrival = i64::from_le_bytes(reader.array()?);
    let mut write =
        Write { points: Batch::decode(&mut reader)?, arrival, is_history, ..Write::default() };
    while !reader.is_empty() {
        let key = reader.sized()?.to_vec();
        let value = if reader.byte()? == 0 { None } else { Some(reader.sized()?.to_vec()) };
        write.catalog.push(CatalogChange { key, value });
    }
    Ok(write)
}
