//! Compressing runs of numbers. The reader knows how many there are.

use std::cell::RefCell;

use pco::ChunkConfig;
use pco::data_types::Number;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::CParameter;

use crate::encoding::{Malformed, Put, Reader};

/// Codec bytes up to 64 are the width of bit-packed steps.
const CODEC_PCO: u8 = 0x80;
const CODEC_ZSTD_STEPS: u8 = 0x81;
/// Below this many values, a compressor's header and set-up cost more than it saves.
pub(super) const COMPRESSED_VALUES_MIN: usize = 128;
/// Steps this narrow are a slow-moving sensor. As bytes, zstd makes them as small as pco does, much sooner.
const SMOOTH_STEP_BITS_MAX: u32 = 8;

thread_local! {
    /// Setting one up costs more than a column does.
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = RefCell::new(step_compressor().ok());
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

fn step_compressor() -> std::io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(1)?;
    // Shorter matches among so few symbols are chance, and cost more than they save.
    compressor.set_parameter(CParameter::MinMatch(7))?;
    compressor.set_parameter(CParameter::ContentSizeFlag(false))?;
    Ok(compressor)
}

pub(super) fn encode(values: &[i64], out: &mut Vec<u8>) {
    let steps = || values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
    let (least, most) =
        steps().fold((i64::MAX, i64::MIN), |(least, most), step| (least.min(step), most.max(step)));
    let [first, _, ..] = *values else {
        return values.iter().for_each(|&only| out.put_signed(only));
    };
    let width = u64::BITS - most.wrapping_sub(least).leading_zeros();

    if values.len() >= COMPRESSED_VALUES_MIN && width > 0 {
        let smaller = |bytes: &Vec<u8>| bytes.len() < values.len() * width as usize / 8;
        if width <= SMOOTH_STEP_BITS_MAX {
            let steps: Vec<u8> = steps().map(|step| step.wrapping_sub(least) as u8).collect();
            if let Some(frame) = compress_steps(&steps).filter(smaller) {
                out.push(CODEC_ZSTD_STEPS);
                out.put_signed(first);
                out.put_signed(least);
                return out.put_sized(&frame);
            }
        } else if let Some(bytes) =
            compress(values, &ChunkConfig::default().with_compression_level(5), i64::eq)
                .filter(smaller)
        {
            out.push(CODEC_PCO);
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

pub(super) fn decode(reader: &mut Reader<'_>, count: usize) -> Result<Vec<i64>, Malformed> {
    if count < 2 {
        return (0..count).map(|_| reader.signed()).collect();
    }
    let width = match reader.byte()? {
        CODEC_PCO => return decompress(reader.sized()?, count),
        CODEC_ZSTD_STEPS => {
            let (first, least) = (reader.signed()?, reader.signed()?);
            let steps = decompress_steps(reader.sized()?, count - 1)?;
            let (mut values, mut value) = (Vec::with_capacity(count), first);
            values.push(first);
            values.extend(steps.into_iter().map(move |step| {
                value = value.wrapping_add(least.wrapping_add(step.into()));
                value
            }));
            return Ok(values);
        }
        width @ 0..=64 => u32::from(width),
        _ => return Err(Malformed),
    };
    let (mut value, least) = (reader.signed()?, reader.signed()?);
    let mut bytes = reader.bytes(((count - 1) * width as usize).div_ceil(8))?.iter();
    let (mut bits, mut held) = (0_u128, 0);
    let mut values = Vec::with_capacity(count);
    values.push(value);
    values.extend((1..count).map(|_| {
        while held < width {
            bits |= u128::from(bytes.next().copied().unwrap_or(0)) << held;
            held += 8;
        }
        value = value.wrapping_add(least).wrapping_add((bits & ((1 << width) - 1)) as i64);
        (bits, held) = (bits >> width, held - width);
        value
    }));
    Ok(values)
}

/// Moves past two or more numbers without decoding them.
pub(super) fn skip(reader: &mut Reader<'_>, count: usize) -> Result<(), Malformed> {
    let codec = reader.byte()?;
    if codec != CODEC_PCO {
        reader.signed()?;
        reader.signed()?;
    }
    match codec {
        CODEC_PCO | CODEC_ZSTD_STEPS => reader.sized().map(drop),
        width => reader.bytes((count - 1).saturating_mul(width.into()).div_ceil(8)).map(drop),
    }
}

fn compress_steps(steps: &[u8]) -> Option<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| compressor.as_mut()?.compress(steps).ok())
}

fn decompress_steps(frame: &[u8], count: usize) -> Result<Vec<u8>, Malformed> {
    let mut steps = Vec::with_capacity(count);
    let written = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(frame, &mut steps));
    if written.is_ok_and(|written| written == count) { Ok(steps) } else { Err(Malformed) }
}

/// `None` unless the result decodes to the same numbers: the source is about to be deleted.
pub(super) fn compress<T: Number + Default>(
    values: &[T],
    config: &ChunkConfig,
    same: impl Fn(&T, &T) -> bool,
) -> Option<Vec<u8>> {
    let bytes = pco::standalone::simple_compress(values, config).ok()?;
    let decoded = decompress::<T>(&bytes, values.len()).ok()?;
    decoded.iter().zip(values).all(|(decoded, value)| same(decoded, value)).then_some(bytes)
}

pub(super) fn decompress<T: Number + Default>(
    bytes: &[u8],
    count: usize,
) -> Result<Vec<T>, Malformed> {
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

    /// The frame is a run of 199 bytes of 3, which is not how the encoder would put it, but is easy to read.
    #[test]
    fn compressed_steps_are_read_as_the_format_says() {
        let frame = [0x28, 0xb5, 0x2f, 0xfd, 0, 0, 0x3b, 0x06, 0, 3];
        let bytes = [&[0x81, 20, 1, frame.len() as u8][..], &frame].concat();
        let expected: Vec<i64> = (0..200).map(|index| 10 + 2 * index).collect();
        assert_eq!(decode(&mut Reader(&bytes), 200), Ok(expected));
        assert_eq!(decode(&mut Reader(&bytes), 199), Err(Malformed));
        assert_eq!(decode(&mut Reader(&bytes), 201), Err(Malformed));

        let mut slow = Vec::new();
        encode(&Vec::from_iter((0..2000).map(|index| index / 50)), &mut slow);
        assert_eq!(slow[0], CODEC_ZSTD_STEPS);
    }
}
