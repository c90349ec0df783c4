//! LEB128 and zigzag, for the wire format and the gateway's stored formats.

/// Interleaves the signs, so that a number near zero is small.
#[inline(always)]
pub fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline(always)]
pub fn unzigzag(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    if (0x80..0x4000).contains(&number) {
        return out.extend_from_slice(&[number as u8 | 0x80, (number >> 7) as u8]);
    }
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Reads one from the start of `input`, and moves past it.
#[inline(always)]
pub fn take_varint(input: &mut &[u8]) -> Option<u64> {
    let (number, rest) = match **input {
        [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => long_varint(input)?,
    };
    *input = rest;
    Some(number)
}

/// By value, so that a caller's slice can stay in registers.
#[inline]
fn long_varint(mut input: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut shift) = (0, 0);
    while shift < u64::BITS {
        let byte = *input.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((number, input));
        }
        shift += 7;
    }
    None
}
