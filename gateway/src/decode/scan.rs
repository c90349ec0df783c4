//! Searching and comparing short texts sixteen bytes at a time. A call to memchr or memcmp would cost more than that.

use wide::u8x16;

const HEAD_BYTES: usize = size_of::<u128>();

/// How many bytes come before the first that is one of `ends` or no greater than `least`.
#[inline(always)]
pub fn length_before<const COUNT: usize>(text: &[u8], least: u8, ends: [u8; COUNT]) -> usize {
    let mut rest = text;
    while let Some((&sixteen, later)) = rest.split_first_chunk() {
        let bytes = u8x16::from_array(sixteen);
        let low = bytes.min(u8x16::splat(least)).simd_eq(bytes);
        let found = ends.iter().fold(low, |any, &end| any | bytes.simd_eq(u8x16::splat(end)));
        if let places @ 1.. = found.to_bitmask() {
            return text.len() - rest.len() + places.trailing_zeros() as usize;
        }
        rest = later;
    }
    let is_end = |byte: &u8| *byte <= least || ends.iter().any(|end| end == byte);
    text.len() - rest.len() + rest.iter().position(is_end).unwrap_or(rest.len())
}

/// Like [`str::split_once`], for an ASCII character.
#[inline]
pub fn split_at(text: &str, separator: u8) -> Option<(&str, &str)> {
    let at = text.bytes().position(|byte| byte == separator)?;
    Some((text.get(..at)?, text.get(at + 1..)?))
}

/// Some text, with its first bytes as a number.
#[derive(Clone, Copy, Default)]
pub struct Word<'a> {
    pub text: &'a [u8],
    pub head: u128,
}

impl<'a> Word<'a> {
    /// The first `length` bytes of `text`. It is quickest if more follow.
    #[inline(always)]
    pub fn new(text: &'a [u8], length: usize) -> Self {
        Self { text: &text[..length], head: head(text, length) }
    }

    #[inline(always)]
    pub fn is_start_of(&self, text: &[u8]) -> bool {
        let length = self.text.len();
        length <= text.len()
            && head(text, length) == self.head
            && (self.is_short() || text.starts_with(self.text))
    }

    /// Whether its head has all of it.
    #[inline(always)]
    pub fn is_short(&self) -> bool {
        self.text.len() <= HEAD_BYTES
    }
}

impl PartialEq for Word<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        (self.head, self.text.len()) == (other.head, other.text.len())
            && (self.is_short() || self.text == other.text)
    }
}

#[inline(always)]
fn head(text: &[u8], length: usize) -> u128 {
    static MASKS: [u128; HEAD_BYTES + 1] = {
        let (mut masks, mut bytes) = ([0; HEAD_BYTES + 1], 1);
        while bytes <= HEAD_BYTES {
            (masks[bytes], bytes) = (u128::MAX >> (8 * (HEAD_BYTES - bytes)), bytes + 1);
        }
        masks
    };
    let all = text.first_chunk().map_or_else(|| padded(text), |&all| u128::from_le_bytes(all));
    all & MASKS[length.min(HEAD_BYTES)]
}

#[inline(never)]
fn padded(text: &[u8]) -> u128 {
    text.iter().rfold(0, |later, &byte| later << 8 | u128::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_is_searched_and_compared_as_byte_by_byte() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..20_000 {
            let mut byte = |_| if random.u8(..20) == 0 { random.u8(..) } else { b'a' };
            let [one, other] = [(); 2].map(|()| Vec::from_iter((0..40).map(&mut byte)));
            let (one, other) = (&one[..random.usize(..=40)], &other[..random.usize(..=40)]);
            let is_end = |byte: &u8| *byte <= b' ' || b"=\xff".contains(byte);
            let end = one.iter().position(is_end).unwrap_or(one.len());
            assert_eq!(length_before(one, b' ', *b"=\xff"), end);

            let lengths = [one, other].map(|text| random.usize(..=text.len()));
            let [word, theirs] = [Word::new(one, lengths[0]), Word::new(other, lengths[1])];
            assert_eq!(word.is_start_of(other), other.starts_with(word.text));
            assert_eq!(word == theirs, word.text == theirs.text);
        }
    }
}
