//! Compressing runs of numbers. The reader knows how many there are.

use pco::ChunkConfig;
use pco::data_types::Number;

use super::small_steps;
use crate::model::{Malformed, Put, Reader};

/// Codec bytes up to 64 are the width of bit-packed steps.
const CODEC_PCO: u8 = 0x80;
const CODEC_SMALL_STEPS: u8 = 0x81;
/// Below this many values, a compressor's header and set-up cost more than it saves.
pub const COMPRESSED_VALUES_MIN: usize = 128;

pub fn encode(values: &[i64], out: &mut Vec<u8>) {
    let steps = || values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
    let (least, most) =
        steps().fold((i64::MAX, i64::MIN), |(least, most), step| (least.min(step), most.max(step)));
    let [first, _, ..] = *values else {
        return values.iter().for_each(|&only| out.put_signed(only));
    };
    let width = u64::BITS - most.wrapping_sub(least).leading_zeros();

    if values.len() >= COMPRESSED_VALUES_MIN && width > 0 {
        let by_pco =
            || compress(values, &ChunkConfig::default().with_compression_level(5), i64::eq);
        let (codec, bytes) = match small_steps::encode(values, least, most) {
            Some(bytes) => (CODEC_SMALL_STEPS, Some(bytes)),
            None => (CODEC_PCO, by_pco()),
        };
        if let Some(bytes) = bytes.filter(|bytes| bytes.len() < values.len() * width as usize / 8) {
            out.push(codec);
            return out.put_sized(&bytes);
        }
    }
    out.push(width as u8);
    out.put_signed(first);
    out.put_signed(least);
    let (mut bits, mut held) = (0_u128, 0);
    for step in steps() {
        bits |= u128::from(step.wrapping_sub(least) as u64) << held;
        held += width;
        if held >= 64 {
            out.extend((bits as u64).to_le_bytes());
            (bits, held) = (bits >> 64, held - 64);
        }
    }
    out.extend(&bits.to_le_bytes()[..held.div_ceil(8) as usize]);
}

pub fn decode(reader: &mut Reader<'_>, count: usize) -> Result<Vec<i64>, Malformed> {
    if count < 2 {
        return (0..count).map(|_| reader.signed()).collect();
    }
    let width = match reader.byte()? {
        CODEC_PCO => return decompress(reader.sized()?, count),
        CODEC_SMALL_STEPS => return small_steps::decode(Reader(reader.sized()?), count),
        width @ 0..=64 => u32::from(width),
        _ => return Err(Malformed),
    };
    let (mut value, least) = (reader.signed()?, reader.signed()?);
    if width == 0 {
        // The times of a steady clock.
        let nth = |steps: usize| value.wrapping_add(least.wrapping_mul(steps as i64));
        return Ok((0..count).map(nth).collect());
    }
    let mut words = reader.bytes(((count - 1) * width as usize).div_ceil(8))?.chunks(8);
    let (mut bits, mut held) = (0_u128, 0);
    let mut values = Vec::with_capacity(count);
    values.push(value);
    values.extend((1..count).map(|_| {
        if held < width {
            let word = words
                .next()
                .unwrap_or_default()
                .iter()
                .rfold(0, |word, &byte| word << 8 | u64::from(byte));
            (bits, held) = (bits | u128::from(word) << held, held + u64::BITS);
        }
        value = value.wrapping_add(least).wrapping_add((bits & ((1 << width) - 1)) as i64);
        (bits, held) = (bits >> width, held - width);
        value
    }));
    Ok(values)
}

/// Moves past numbers without decoding them.
pub fn skip(reader: &mut Reader<'_>, count: usize) -> Result<(), Malformed> {
    if count < 2 {
        return (0..count).try_for_each(|_| reader.signed().map(drop));
    }
    match reader.byte()? {
        CODEC_PCO | CODEC_SMALL_STEPS => reader.sized().map(drop),
        width => {
            reader.signed()?;
            reader.signed()?;
            reader.bytes((count - 1).saturating_mul(width.into()).div_ceil(8)).map(drop)
        }
    }
}

/// `None` unless the result decodes to the same numbers: the source is about to be deleted.
pub fn compress<T: Number + Default>(
    values: &[T],
    config: &ChunkConfig,
    same: impl Fn(&T, &T) -> bool,
) -> Option<Vec<u8>> {
    let bytes = pco::standalone::simple_compress(values, config).ok()?;
    let decoded = decompress::<T>(&bytes, values.len()).ok()?;
    decoded.iter().zip(values).all(|(decoded, value)| same(decoded, value)).then_some(bytes)
}

pub fn decompress<T: Number + Default>(bytes: &[u8], count: usize) -> Result<Vec<T>, Malformed> {
    let mut values = vec![T::default(); count];
    let progress =
        pco::standalone::simple_decompress_into(bytes, &mut values).map_err(|_| Malformed)?;
    if progress.n_processed == count { Ok(values) } else { Err(Malformed) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_and_length_comes_back() {
        let mut random = fastrand::Rng::with_seed(3);
        for shift in 0..64 {
            for count in [0, 1, 2, 9, 300] {
                let mut value = random.i64(..);
                let mut step = || {
                    value = value.wrapping_add(random.i64(..) >> shift);
                    value
                };
                let values: Vec<i64> = (0..count).map(|_| step()).collect();
                let mut bytes = Vec::new();
                encode(&values, &mut bytes);
                let mut reader = Reader(&bytes);
                assert_eq!(decode(&mut reader, count).unwrap(), values, "shift {shift}");
                assert!(reader.is_empty());
            }
        }
    }
}
