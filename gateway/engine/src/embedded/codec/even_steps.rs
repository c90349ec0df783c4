//! Noise: steps of a few sizes, each about as likely as the others. They are packed two at a time.
//!
//! A compressor finds nothing in those, and its tables and its whole bits for each step cost more than this does.

use super::noise::is_noise;
use crate::model::{Malformed, Put, Reader};

/// So that a pair fits a byte.
const SIZES_MAX: u64 = 16;

/// `None` unless that is as short as a compressor would get. The steps lie within `least..=most`, which differ.
pub fn encode(values: &[i64], least: i64, most: i64) -> Option<Vec<u8>> {
    let sizes = (most.abs_diff(least) < SIZES_MAX).then(|| most.abs_diff(least) as u8 + 1)?;
    let step = |from: i64, to: i64| to.wrapping_sub(from).wrapping_sub(least) as u8;
    let (first, rest) = values.split_first()?;
    let ((starts, _), (ends, odd)) = (values.as_chunks(), rest.as_chunks());
    let pair = |(&[from, _], &[over, to]): (&[i64; 2], &[i64; 2])| {
        step(from, over) + sizes * step(over, to)
    };
    let mut pairs = Vec::with_capacity(values.len() / 2);
    pairs.extend(starts.iter().zip(ends).map(pair));
    pairs.extend(odd.first().map(|&last| step(values[values.len() - 2], last)));
    let width = width(sizes);
    if !is_noise(&pairs, width) {
        return None;
    }

    let mut out = Vec::with_capacity(pairs.len() + 32);
    out.put_signed(*first);
    out.put_signed(least);
    out.push(sizes);
    let end = out.len() + (width * pairs.len()).div_ceil(8);
    pairs.resize(pairs.len().next_multiple_of(8), 0);
    for eight in pairs.as_chunks::<8>().0 {
        let word = eight.iter().rfold(0, |word, &pair| word << width | u64::from(pair));
        out.extend_from_slice(&word.to_le_bytes());
        out.truncate(out.len() - 8 + width);
    }
    out.truncate(end);
    Some(out)
}

/// `count` is at least one.
pub fn decode(mut reader: Reader<'_>, count: usize) -> Result<Vec<i64>, Malformed> {
    let (mut value, least) = (reader.signed()?, reader.signed()?);
    let sizes = Some(reader.byte()?).filter(|&it| (2..=SIZES_MAX).contains(&it.into()));
    let (sizes, width) = sizes.map(|sizes| (sizes, width(sizes))).ok_or(Malformed)?;
    let mut packed = reader.bytes((width * (count / 2)).div_ceil(8))?.to_vec();
    packed.extend([0; 8]);
    let mut steps = [[0; 2]; 256];
    let all = (0..sizes).flat_map(|second| (0..sizes).map(move |first| [first, second]));
    for (steps, pair) in steps.iter_mut().zip(all) {
        *steps = pair.map(|step| least.wrapping_add(step.into()));
    }

    let mut values = vec![value; 1 + (count - 1).next_multiple_of(16)];
    let words = packed.windows(8).step_by(width).filter_map(|it| it.try_into().ok());
    for (sixteen, word) in values[1..].as_chunks_mut::<16>().0.iter_mut().zip(words) {
        let mut word = u64::from_le_bytes(word);
        for two in sixteen.as_chunks_mut::<2>().0 {
            *two = steps[usize::from(word as u8 & u8::MAX >> (8 - width))].map(|step| {
                value = value.wrapping_add(step);
                value
            });
            word >>= width;
        }
    }
    values.truncate(count);
    Ok(values)
}

/// The bits of a pair.
fn width(sizes: u8) -> usize {
    (usize::from(sizes).pow(2) - 1).ilog2() as usize + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(steps: impl Iterator<Item = i64>) -> Vec<i64> {
        let mut values = vec![i64::MAX - 9];
        steps.for_each(|step| values.push(values[values.len() - 1].wrapping_add(step)));
        values
    }

    #[test]
    fn pairs_are_read_as_the_format_says() {
        // From 10, with three sizes from -1 on: the pairs 2 + 3 * 0 and 1 + 3 * 2, and then a lone 2.
        let bytes = [20, 1, 3, 0x72, 0x02];
        assert_eq!(decode(Reader(&bytes), 6), Ok(vec![10, 11, 10, 10, 11, 12]));
        assert_eq!(decode(Reader(&bytes), 10), Err(Malformed));
    }

    #[test]
    fn noise_of_any_reach_and_length_comes_back() {
        let mut random = fastrand::Rng::with_seed(7);
        for (most, count) in itertools::iproduct!(-4..=10, 2..40) {
            let values = walk((1..count).map(|_| random.i64(-5..=most)));
            if let Some(bytes) = encode(&values, -5, most) {
                assert_eq!(decode(Reader(&bytes), count), Ok(values));
            } else {
                assert!(count < 4, "{most} {count}");
            }
        }
    }

    #[test]
    fn what_a_compressor_would_shorten_is_left_to_it() {
        let mut random = fastrand::Rng::with_seed(8);
        let noise = walk((0..1000).map(|_| random.i64(-5..=5)));
        assert!(encode(&noise, -5, 5).is_some_and(|bytes| bytes.len() < 455));
        let bell = walk((0..1000).map(|_| random.i64(-2..=2) + random.i64(-3..=3) / 2));
        let cycle = walk((0..1000).map(|step| step % 11 - 5));
        let runs = walk((0..1000).map(|step| step / 100 - 5));
        assert!([bell, cycle, runs].iter().all(|values| encode(values, -5, 5).is_none()));
    }
}
