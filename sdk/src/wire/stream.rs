//! A device's points as a query answers with them: batches, each after its length.

use super::batch::Batch;
use super::builder::{BatchBuilder, ShapeKey};
use super::column::Reading;
use super::message::{BODY_BYTES_MAX, POINTS_MAX, WireError, within};
use crate::model::Timestamp;

/// With the part of a point that follows, this keeps a batch within every limit.
const FULL_BYTES: usize = 256 << 10;
const PART_VALUES_MAX: usize = 4096;

/// Writes points in order. One that is too large for a batch becomes several, at the same time.
#[derive(Debug)]
pub struct StreamWriter {
    device: String,
    batch: BatchBuilder,
    key: ShapeKey,
}

impl StreamWriter {
    /// For the points of this device.
    pub fn new(device: &str) -> Self {
        Self { device: device.into(), batch: BatchBuilder::new(true), key: ShapeKey::default() }
    }

    /// Adds a point, and appends to `out` each batch that it fills.
    #[inline]
    pub fn push(&mut self, time: i64, names: &[&str], values: &[Reading<'_>], out: &mut Vec<u8>) {
        let has_text =
            values.iter().any(|it| matches!(it, Reading::Text(text) if text.len() > 255));
        let part = if has_text { 4 } else { PART_VALUES_MAX };
        for (names, values) in names.chunks(part).zip(values.chunks(part)) {
            self.key.clear();
            names.iter().for_each(|name| self.key.push(name));
            let time = Timestamp::from_nanos(time);
            self.batch.push_keyed(&self.device, time, &self.key, values.iter().copied());
            if self.batch.len() == POINTS_MAX || self.batch.size() >= FULL_BYTES {
                self.flush(out);
            }
        }
    }

    /// Appends the batch that it has begun.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        if !self.batch.is_empty() {
            let payload = self.batch.encode(0);
            out.extend((payload.len() as u32).to_le_bytes());
            out.extend(payload);
            self.batch.clear();
        }
    }
}

/// Takes a batch from the start of `input`, if all of it is there.
pub fn take_batch(input: &mut &[u8]) -> Result<Option<Batch>, WireError> {
    let Some((length, rest)) = input.split_first_chunk() else { return Ok(None) };
    let length =
        within(u32::from_le_bytes(*length) as usize, 2 * BODY_BYTES_MAX, "bytes in a batch")?;
    let Some((payload, rest)) = rest.split_at_checked(length) else { return Ok(None) };
    *input = rest;
    Batch::decode(payload).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_over_every_limit_of_a_batch_comes_whole() {
        let (names, text) =
            (Vec::from_iter((0..70_000).map(|it| it.to_string())), "x".repeat(1 << 20));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let (mut writer, mut out) = (StreamWriter::new("a"), Vec::new());
        writer.push(1, &names, &vec![Reading::Bool(true); names.len()], &mut out);
        writer.push(2, &names[..9], &[Reading::Text(&text); 9], &mut out);
        writer.flush(&mut out);
        let mut rest = &out[..];
        let batches = std::iter::from_fn(|| take_batch(&mut rest).unwrap());
        assert_eq!(batches.map(|batch| batch.value_count()).sum::<usize>(), 70_009);
        assert!(take_batch(&mut &out[..20]).unwrap().is_none());
    }
}
