//! Compressing runs of numbers. The reader knows how many there are.

use pco::ChunkConfig;
use pco::data_types::Number;

use super::{bitmap, even_steps, small_steps};
use crate::model::{Malformed, Put, Reader, steps};

/// Codec bytes up to 64 are the width of bit-packed steps.
const CODEC_PCO: u8 = 0x80;
const CODEC_SMALL_STEPS: u8 = 0x81;
const CODEC_EVEN_STEPS: u8 = 0x82;
const CODEC_BITMAP: u8 = 0x83;
/// Below this many values, a compressor's header and set-up cost more than it saves.
pub const COMPRESSED_VALUES_MIN: usize = 128;

pub fn encode(values: &[i64], out: &mut Vec<u8>) {
    let (least, most) = steps::bounds(values);
    let width = steps::width((least, most));
    if values.len() >= COMPRESSED_VALUES_MIN && width > 0 {
        let with = |codec| move |bytes| (codec, bytes);
        let by_pco =
            || compress(values, &ChunkConfig::default().with_compression_level(5), i64::eq);
        let encoded = (even_steps::encode(values, least, most).map(with(CODEC_EVEN_STEPS)))
            .or_else(|| bitmap::encode(values, least, most).map(with(CODEC_BITMAP)))
            .or_else(|| small_steps::encode(values, least, most).map(with(CODEC_SMALL_STEPS)))
            .or_else(|| by_pco().map(with(CODEC_PCO)));
        if let Some((codec, bytes)) =
            encoded.filter(|(_, bytes)| bytes.len() < values.len() * width as usize / 8)
        {
            out.push(codec);
            return out.put_sized(&bytes);
        }
    }
    steps::encode_within(values, (least, most), out);
}

pub fn decode(reader: &mut Reader<'_>, count: usize) -> Result<Vec<i64>, Malformed> {
    let Some(CODEC_PCO..=CODEC_BITMAP) = reader.0.first().filter(|_| count >= 2) else {
        return steps::decode(reader, count);
    };
    match (reader.byte()?, reader.sized()?) {
        (CODEC_PCO, bytes) => decompress(bytes, count),
        (CODEC_SMALL_STEPS, bytes) => small_steps::decode(Reader(bytes), count),
        (CODEC_EVEN_STEPS, bytes) => even_steps::decode(Reader(bytes), count),
        (_, bytes) => bitmap::decode(Reader(bytes), count),
    }
}

/// Moves past numbers without decoding them.
pub fn skip(reader: &mut Reader<'_>, count: usize) -> Result<(), Malformed> {
    if count < 2 {
        return (0..count).try_for_each(|_| reader.signed().map(drop));
    }
    match reader.byte()? {
        CODEC_PCO..=CODEC_BITMAP => reader.sized().map(drop),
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
