//! A sensor's steps from one reading to the next, as one or two bytes each.
//!
//! zstd makes those bytes about as small as pco makes the numbers, in a fifth of the time.

use std::cell::RefCell;

use saltline_sdk::wire::varint::{unzigzag, zigzag};
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::CParameter;

use crate::model::steps::greatest_common_divisor;
use crate::model::{Malformed, Put, Reader};

/// Set on a step's low byte if it has a high one.
const WIDE: u8 = 0x80;
const LOW_BITS: u32 = 7;
const STEP_BITS: u32 = LOW_BITS + u8::BITS;

thread_local! {
    /// Setting one up costs more than a column does.
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = RefCell::new(compressor().ok());
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

fn compressor() -> std::io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(1)?;
    // Shorter matches among so few symbols are chance, and cost more than they save.
    compressor.set_parameter(CParameter::MinMatch(7))?;
    compressor.set_parameter(CParameter::ContentSizeFlag(false))?;
    Ok(compressor)
}

/// `None` if a step is too large. All lie within `least..=most`, which differ.
pub fn encode(values: &[i64], least: i64, most: i64) -> Option<Vec<u8>> {
    let base = 0.clamp(least, most);
    let steps = || values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) - base);
    let farthest = (most - base).max((least - base).checked_abs()?);
    // A reading converted to another unit moves in multiples, such as 0.18 °F.
    let mut unit = farthest;
    for step in steps() {
        unit = greatest_common_divisor(step.abs(), unit);
        if unit == 1 {
            break;
        }
    }
    if zigzag(farthest / unit) >> STEP_BITS > 0 {
        return None;
    }
    let codes: Vec<u16> = match unit {
        1 => steps().map(|step| zigzag(step) as u16).collect(),
        _ => steps().map(|step| zigzag(step / unit) as u16).collect(),
    };
    let low_byte = |&code: &u16| code as u8 & !WIDE | if code >> LOW_BITS > 0 { WIDE } else { 0 };
    let low: Vec<u8> = codes.iter().map(low_byte).collect();
    let high: Vec<u8> =
        codes.iter().map(|code| (code >> LOW_BITS) as u8).filter(|&byte| byte > 0).collect();

    let mut out = Vec::with_capacity(values.len());
    out.put_signed(*values.first()?);
    out.put_signed(base);
    out.put_varint(unit as u64);
    put_bytes(&low, &mut out);
    put_bytes(&high, &mut out);
    Some(out)
}

/// `count` is at least one.
pub fn decode(mut reader: Reader<'_>, count: usize) -> Result<Vec<i64>, Malformed> {
    let (mut value, base, unit) = (reader.signed()?, reader.signed()?, reader.varint()? as i64);
    let low = read_bytes(&mut reader, count - 1)?;
    let high = read_bytes(&mut reader, low.iter().filter(|&byte| byte & WIDE > 0).count())?;
    let (mut values, mut wide_steps) = (Vec::with_capacity(count), 0);
    values.push(value);
    values.extend(low.into_iter().map(move |low| {
        // With no branch, which would be wrong half the time.
        let is_wide = low >> LOW_BITS;
        let high = high.get(wide_steps).copied().unwrap_or(0) * is_wide;
        wide_steps += usize::from(is_wide);
        let step = unzigzag(u64::from(low & !WIDE) | u64::from(high) << LOW_BITS);
        value = value.wrapping_add(step.wrapping_mul(unit).wrapping_add(base));
        value
    }));
    Ok(values)
}

/// As a zstd frame if that is shorter, and else as they are.
fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    let frame = COMPRESSOR.with_borrow_mut(|zstd| zstd.as_mut()?.compress(bytes).ok());
    out.put_sized(frame.as_deref().filter(|frame| frame.len() < bytes.len()).unwrap_or(bytes));
}

fn read_bytes(reader: &mut Reader<'_>, count: usize) -> Result<Vec<u8>, Malformed> {
    let stored = reader.sized()?;
    if stored.len() == count {
        return Ok(stored.to_vec());
    }
    let mut bytes = Vec::with_capacity(count);
    let written =
        DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(stored, &mut bytes));
    if written.is_ok_and(|written| written == count) { Ok(bytes) } else { Err(Malformed) }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn steps_are_read_as_the_format_says() {
        // From 10, with a base of 1 and a unit of 5: the codes 2, 1 and 128 + 4.
        let plain = [20, 2, 5, 3, 2, 1, 0x84, 1, 1];
        assert_eq!(decode(Reader(&plain), 4), Ok(vec![10, 16, 12, 343]));
        // A zstd frame that repeats the code 2 for 199 bytes.
        let framed = [20, 0, 1, 10, 0x28, 0xb5, 0x2f, 0xfd, 0, 0, 0x3b, 0x06, 0, 2, 0];
        assert_eq!(decode(Reader(&framed), 200), Ok((10..210).collect()));
        assert_eq!(decode(Reader(&framed), 199), Err(Malformed));
        assert_eq!(decode(Reader(&framed), 201), Err(Malformed));
    }

    #[test]
    fn any_base_and_unit_come_back_or_are_declined() {
        let mut random = fastrand::Rng::with_seed(4);
        let bases = [0, 1000, -1000, i64::MAX, i64::MIN];
        let reaches = [1, 63, 64, 16_383, 16_384];
        for (base, unit, reach) in itertools::iproduct!(bases, [1, 18, 1 << 49, i64::MIN], reaches)
        {
            let multiples =
                (0..200).map(|_| random.i64(-reach..=reach)).chain([-reach, 0, 1, reach]);
            let steps =
                multiples.map(|times| times.wrapping_mul(unit).wrapping_add(base)).collect_vec();
            let mut values = vec![7_i64];
            steps.iter().for_each(|&step| values.push(values[values.len() - 1].wrapping_add(step)));
            let (least, most) = steps.into_iter().minmax().into_option().unwrap();
            match encode(&values, least, most) {
                Some(bytes) => assert_eq!(decode(Reader(&bytes), values.len()), Ok(values)),
                None => assert!(base != 0 || unit < 0 || reach > 16_383, "{unit} {reach}"),
            }
        }
    }
}
