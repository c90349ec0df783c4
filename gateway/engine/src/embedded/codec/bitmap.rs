//! Ascending numbers as a bit for each that could be among them. It suits the points of a metric that comes and goes by chance.

use super::noise::is_noise;
use crate::model::{Malformed, Put, Reader};

/// With longer steps, most of its bytes would be empty.
const STEP_MAX: i64 = 64;

/// `None` unless that is as short as a compressor would get. The steps lie within `least..=most`.
pub fn encode(values: &[i64], least: i64, most: i64) -> Option<Vec<u8>> {
    let (&first, last) =
        values.first().zip(values.last()).filter(|_| least > 0 && most <= STEP_MAX)?;
    let mut out = Vec::new();
    out.put_signed(first);
    let start = out.len();
    out.resize(start + last.wrapping_sub(first) as usize / 8 + 1, 0);
    let bits = &mut out[start..];
    for offset in values.iter().map(|value| value.wrapping_sub(first) as usize) {
        bits[offset / 8] |= 1 << (offset % 8);
    }
    is_noise(bits, 8).then_some(out)
}

pub fn decode(mut reader: Reader<'_>, count: usize) -> Result<Vec<i64>, Malformed> {
    let (mut start, mut values) = (reader.signed()?, Vec::with_capacity(count));
    for eight in reader.0.chunks(8) {
        let mut word = eight.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        while word != 0 && values.len() <= count {
            values.push(start.wrapping_add(word.trailing_zeros().into()));
            word &= word - 1;
        }
        start = start.wrapping_add(64);
    }
    if values.len() == count { Ok(values) } else { Err(Malformed) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_read_as_the_format_says() {
        let bytes = [20, 0b101, 0b10];
        assert_eq!(decode(Reader(&bytes), 3), Ok(vec![10, 12, 19]));
        assert_eq!(
            [2, 4].map(|count| decode(Reader(&bytes), count)),
            [Err(Malformed), Err(Malformed)]
        );
    }

    #[test]
    fn chance_comes_back_and_a_pattern_is_left_to_a_compressor() {
        let mut random = fastrand::Rng::with_seed(10);
        for (first, length) in itertools::iproduct!([0, -70, i64::MAX - 99], [300, 1001, 4096]) {
            let all = (0..length).map(|offset| first.wrapping_add(offset));
            let chance = Vec::from_iter(all.clone().filter(|_| random.bool()));
            let bytes = encode(&chance, 1, STEP_MAX).unwrap();
            assert_eq!(decode(Reader(&bytes), chance.len()), Ok(chance));
            let pattern = Vec::from_iter(all.filter(|value| value % 3 != 0));
            assert!(length < 1000 || encode(&pattern, 1, 3).is_none());
        }
    }
}
