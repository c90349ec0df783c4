//! A run of integers as the steps between them, each in as few bits as the widest needs.
//!
//! ```text
//! one number:  signed
//! more:        u8 width | signed first | signed least step | each step less the least, low bits first
//! ```

use super::encoding::{Malformed, Put, Reader};

/// The least and the greatest step.
pub fn bounds(values: &[i64]) -> (i64, i64) {
    steps(values)
        .fold((i64::MAX, i64::MIN), |(least, most), step| (least.min(step), most.max(step)))
}

pub fn width((least, most): (i64, i64)) -> u32 {
    u64::BITS - most.wrapping_sub(least).leading_zeros()
}

fn steps(values: &[i64]) -> impl Iterator<Item = i64> {
    values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]))
}

pub fn encode(values: &[i64], out: &mut Vec<u8>) {
    encode_within(values, bounds(values), out);
}

/// For a caller that has their [`bounds`] already.
pub fn encode_within(values: &[i64], (least, most): (i64, i64), out: &mut Vec<u8>) {
    let [first, _, ..] = *values else {
        return values.iter().for_each(|&only| out.put_signed(only));
    };
    let width = width((least, most));
    out.push(width as u8);
    out.put_signed(first);
    out.put_signed(least);
    let (mut bits, mut held) = (0_u128, 0);
    for step in steps(values) {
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
    let width = Some(reader.byte()?.into()).filter(|&width| width <= u64::BITS).ok_or(Malformed)?;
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

/// Of two numbers that are not negative.
pub fn greatest_common_divisor(mut a: i64, mut b: i64) -> i64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
