//! The text of a token: making it, hashing it, and keeping it out of what is stored or shown.

use std::borrow::Cow;

use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate as random};

const START: &str = "slt_";
const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
/// 140 bits, in a token of 32 characters: some firmware has no room for a longer password.
const SYMBOLS: usize = 28;
const ID_DIGITS: usize = 16;

/// `None` if the system has no randomness to give.
pub fn generate() -> Option<String> {
    let bytes: [u8; SYMBOLS] = random(&SystemRandom::new()).ok()?.expose();
    let symbols = bytes.map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]));
    Some(START.chars().chain(symbols).collect())
}

pub fn is_token(text: &str) -> bool {
    text.len() == START.len() + SYMBOLS && starts_with_token(text)
}

fn starts_with_token(text: &str) -> bool {
    let symbols = text.strip_prefix(START).and_then(|rest| rest.get(..SYMBOLS));
    symbols.is_some_and(|symbols| symbols.bytes().all(|symbol| ALPHABET.contains(&symbol)))
}

/// SHA-256, in hexadecimal. A token is too random to be guessed, so it needs no slow hash.
pub fn hash(token: &str) -> String {
    digest(&SHA256, token.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What names a token in lists and logs.
pub fn id(token: &str) -> String {
    hash(token)[..ID_DIGITS].into()
}

pub fn is_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Whether `text` may hold a token, or the start of one that was cut short.
pub fn may_be_in(text: &str) -> bool {
    text.contains(START)
}

/// `text`, with stars for the symbols of anything that has a token's form.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut masked = Cow::Borrowed(text);
    for (at, _) in text.match_indices(START).filter(|(at, _)| starts_with_token(&text[*at..])) {
        let symbols = at + START.len();
        masked.to_mut().replace_range(symbols..symbols + SYMBOLS, &"*".repeat(SYMBOLS));
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_differ_and_are_masked_wherever_they_stand() {
        let (one, two) = (generate().unwrap(), generate().unwrap());
        assert!(one != two && is_token(&one) && is_id(&id(&one)));
        let stars = format!("slt_{}", "*".repeat(SYMBOLS));
        assert_eq!(mask(&format!("é/{one}{two}x slt_é")), format!("é/{stars}{stars}x slt_é"));
        assert_eq!(id("abc"), "ba7816bf8f01cfea");
    }
}
