//! Short decimals to and from text, in as few steps as they take: nearly every value comes and goes this way.

/// The digits of each number below 10,000, and of each count of thousandths with its point. Each has its length.
static WHOLES: [([u8; 4], u8); 10_000] = spelled(false);
static FRACTIONS: [([u8; 4], u8); 1000] = spelled(true);

const fn spelled<const COUNT: usize>(is_fraction: bool) -> [([u8; 4], u8); COUNT] {
    let (mut all, mut number) = ([([0; 4], 0); COUNT], 0);
    while number < COUNT {
        let digits = [number / 1000, number / 100 % 10, number / 10 % 10, number % 10];
        let digits = (digits[0] | digits[1] << 8 | digits[2] << 16 | digits[3] << 24) as u32;
        let text = digits | u32::from_le_bytes([b'0'; 4]);
        let text = match (is_fraction, number) {
            (true, 0) => 0,
            (true, _) => (text & !0xff | b'.' as u32) & u32::MAX >> (digits.leading_zeros() & !7),
            (false, 0) => b'0' as u32,
            (false, _) => text >> (digits.trailing_zeros() & !7),
        };
        all[number] = (text.to_le_bytes(), 4 - text.leading_zeros() as u8 / 8);
        number += 1;
    }
    all
}

/// The mantissa, the scale and the length of the digits and the point that `text` starts with.
/// `None` if there is no digit, or there are more than the 18 that cannot overflow.
#[inline(always)]
pub fn read(text: &[u8]) -> Option<(i64, u8, usize)> {
    // With a known length, the compiler unrolls the loops and checks no bound.
    let (mantissa, scale, end) = if let Some(eight) = text.first_chunk::<8>()
        && let short @ (_, _, ..8) = read_all(eight)
    {
        short
    } else {
        read_long(text)
    };
    let digits = end - usize::from(scale.is_some());
    (1..=18).contains(&digits).then_some((mantissa, scale.unwrap_or(0) as u8, end))
}

#[inline(never)]
fn read_long(text: &[u8]) -> (i64, Option<usize>, usize) {
    read_all(text)
}

/// It has a scale if it has a point.
#[inline(always)]
fn read_all(text: &[u8]) -> (i64, Option<usize>, usize) {
    let mut mantissa = 0_i64;
    let mut take = |byte: u8| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| mantissa = mantissa.wrapping_mul(10).wrapping_add(digit.into()))
    };
    for (point, &byte) in text.iter().enumerate() {
        if take(byte).is_some() {
            continue;
        }
        if byte != b'.' {
            return (mantissa, None, point);
        }
        let scale = text[point + 1..].iter().map_while(|&byte| take(byte)).count();
        return (mantissa, Some(scale), point + 1 + scale);
    }
    (mantissa, None, text.len())
}

/// Appends `mantissa / 10^scale` with no needless zero.
#[inline(always)]
pub fn write(mantissa: u64, scale: u8, out: &mut Vec<u8>) {
    let unit = [1000, 100, 10, 1].get(usize::from(scale));
    let Some(thousandths @ ..10_000_000) = unit.map(|&unit| mantissa.saturating_mul(unit)) else {
        return write_long(mantissa, scale.into(), out);
    };
    let (whole, before) = WHOLES[(thousandths as u32 / 1000) as usize];
    let (fraction, after) = FRACTIONS[(thousandths as u32 % 1000) as usize];
    let [whole, fraction] = [whole, fraction].map(|text| u64::from(u32::from_le_bytes(text)));
    let (text, end) = (whole | fraction << (8 * before), out.len() + usize::from(before + after));
    out.extend_from_slice(&text.to_le_bytes());
    out.truncate(end);
}

fn write_long(mantissa: u64, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(mantissa).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if let Some(last) = fraction.iter().rposition(|&digit| digit != b'0') {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(&fraction[..=last]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_group_of_digits_is_written_at_every_scale_and_read_back() {
        for (group, scale) in (0..10_000).flat_map(|group| (0..6).map(move |scale| (group, scale)))
        {
            for mantissa in [group, group * 1000, group * 1001] {
                let mut out = b"x".to_vec();
                write(mantissa, scale, &mut out);
                let float = mantissa as f64 / 10_f64.powi(scale.into());
                assert_eq!(String::from_utf8_lossy(&out), format!("x{float}"));

                let (alone, length) = (read(&out[1..]), out.len() - 1);
                out.extend(b",1234567");
                let (digits, scale, end) = read(&out[1..]).unwrap();
                assert_eq!((digits as f64 / 10_f64.powi(scale.into()), end), (float, length));
                assert_eq!(alone, Some((digits, scale, end)));
            }
        }
    }
}
