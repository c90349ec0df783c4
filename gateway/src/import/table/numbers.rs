//! Numbers as spreadsheets of any country write them.

use saltline_engine::{Cell, NumberError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    #[value(alias = ".")]
    Point,
    /// 1.234,5
    #[value(alias = ",")]
    Comma,
}

pub type Number = Cell<&'static str>;

/// What `text` is with a decimal point, and with a decimal comma.
#[inline]
pub fn meanings(text: &str, scratch: &mut String) -> [Option<Number>; 2] {
    match Cell::parse_number(text.as_bytes()) {
        Ok(number) => match text.bytes().rposition(|byte| byte == b'.') {
            None => [Some(number); 2],
            Some(point) if text.len() - point == 4 => [Some(number), spelled(text, ',', scratch)],
            Some(_) => [Some(number), None],
        },
        Err(_) if text.starts_with(|first: char| first.is_ascii_alphabetic()) => [None; 2],
        Err(_) => ['.', ','].map(|mark| spelled(text, mark, scratch)),
    }
}

/// Digits that a number would not keep, such as `0042`.
#[inline]
pub fn is_padded(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) && is_digits(text)
}

/// Digits that no number holds, such as a SIM card's twenty.
#[inline]
pub fn is_too_long(text: &str) -> bool {
    text.len() >= 20
        && is_digits(text)
        && Number::parse_number(text.as_bytes()) == Err(NumberError::IntegerRange)
}

#[inline]
pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a number has a mark or a sign, as no id has.
pub fn is_quantity(text: &str) -> bool {
    text.contains(['.', ',']) || text.starts_with(['-', '+', '−'])
}

/// Reads a number with the decimal `mark`, thousands separators and any kind of minus.
fn spelled(text: &str, mark: char, plain: &mut String) -> Option<Number> {
    let negated = (text.strip_prefix(['-', '−', '－']))
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negated.or(text.strip_prefix('+')).unwrap_or(text);
    let (whole, fraction) =
        unsigned.split_once(mark).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let separator =
        whole.chars().find(|&character| ".,'’ \u{a0}\u{202f}\u{2009}".contains(character));
    if unsigned.starts_with(['-', '+'])
        || separator.is_some_and(|separator| !is_grouped(whole, separator))
    {
        return None;
    }
    let narrow = |character| match character {
        '０'..='９' | '．' => char::from((u32::from(character) - 0xfee0) as u8),
        other => other,
    };
    plain.clear();
    plain.extend(negated.map(|_| '-'));
    plain.extend(whole.chars().filter(|&character| Some(character) != separator).map(narrow));
    if let Some(fraction) = fraction {
        plain.push('.');
        plain.extend(fraction.chars().map(narrow));
    }
    Cell::parse_number(plain.as_bytes()).ok()
}

fn is_grouped(whole: &str, separator: char) -> bool {
    let mut groups = whole.split(separator);
    let first = groups.next().unwrap_or_default();
    let is_ip_address = separator == '.' && groups.clone().count() == 3;
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && !is_ip_address
        && whole.chars().all(|character| character.is_ascii_digit() || character == separator)
        && groups.all(|group| group.len() == 3)
}
