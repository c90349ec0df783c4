//! JSON as firmware prints it: perhaps with a byte order mark, or with `printf`'s `nan` and `inf`.

use jiter::{Jiter, JiterError};

use super::cause::{Cause, Code};
use crate::limits::{JSON_DEPTH_MAX, RULE_JSON_VALUES_MAX};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub enum Unreadable {
    Syntax(JiterError),
    TooDeep,
    TooManyValues,
}

impl From<JiterError> for Unreadable {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

/// Runs `decode` over the payload. If it meets a `nan`, it is run a second time, on a mended copy.
#[inline]
pub fn read<T>(
    payload: &[u8],
    mut decode: impl FnMut(Jiter<'_>) -> Result<T, Unreadable>,
) -> Result<T, Cause> {
    let payload = payload.strip_prefix(BYTE_ORDER_MARK).unwrap_or(payload);
    let mut mended = None;
    loop {
        let error =
            match decode(Jiter::new(mended.as_deref().unwrap_or(payload)).with_allow_inf_nan()) {
                Ok(decoded) => return Ok(decoded),
                Err(error) => error,
            };
        mended = if mended.is_none() { respell_non_numbers(payload) } else { None };
        if mended.is_none() {
            return Err(cause(error, payload));
        }
    }
}

#[cold]
fn cause(error: Unreadable, payload: &[u8]) -> Cause {
    let too_large = |reason| Cause::new(Code::TooLarge, reason);
    match error {
        Unreadable::Syntax(error) => {
            let place = jiter::LinePosition::find(payload, error.index);
            Cause::new(Code::InvalidJson, format!("not JSON: {} at {place}", error.error_type))
        }
        Unreadable::TooDeep => too_large(format!("JSON is nested over {JSON_DEPTH_MAX} deep")),
        Unreadable::TooManyValues => {
            too_large(format!("JSON has over {RULE_JSON_VALUES_MAX} values"))
        }
    }
}

/// Whether `word` is NaN or an infinity, in any letter case and with any sign.
pub fn is_no_reading(word: &[u8]) -> bool {
    let word = word.strip_prefix(b"-").or(word.strip_prefix(b"+")).unwrap_or(word);
    ["nan", "inf", "infinity"].iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

/// A copy in which each such word outside a string reads `NaN`, with every position kept. `None` if there is none.
#[cold]
fn respell_non_numbers(payload: &[u8]) -> Option<Vec<u8>> {
    let (mut mended, mut at, mut in_string) = (None::<Vec<u8>>, 0, false);
    while let Some(&byte) = payload.get(at) {
        let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let length = if in_string { 0 } else { payload[at..].iter().take_while(is_letter).count() };
        if is_no_reading(&payload[at..at + length]) {
            let word = &mut mended.get_or_insert_with(|| payload.to_vec())[at..at + length];
            word.fill(b' ');
            word[..3].copy_from_slice(b"NaN");
        }
        in_string ^= byte == b'"';
        at += if in_string && byte == b'\\' { 2 } else { length.max(1) };
    }
    mended
}
