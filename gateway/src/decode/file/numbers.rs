//! Numbers as spreadsheets of any country write them, perhaps with their unit.

use saltline_engine::{Cell, NumberError};

use crate::base::csv_text;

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

/// Digits that a number would not keep, such as `0042` or a telephone's `+4915112345678`.
#[inline]
pub fn is_padded(text: &str) -> bool {
    (matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) && is_digits(text)) || is_telephone(text)
}

#[inline]
fn is_telephone(text: &str) -> bool {
    matches!(text.as_bytes(), [b'+', b'1'..=b'9', ..]) && text.len() > 11 && is_digits(&text[1..])
}

/// Among ids, `12e3` is one too.
#[inline]
pub fn is_like_id(text: &str) -> bool {
    let (start, end) = text.split_once(['e', 'E']).unwrap_or((text, ""));
    (!start.is_empty() && is_digits(start) && is_digits(end)) || is_telephone(text)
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
    text.contains(['.', ',']) || (text.starts_with(['-', '+', '−']) && !is_telephone(text))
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

pub fn is_number(text: &str) -> bool {
    meanings(text, &mut String::new()).iter().any(Option::is_some)
}

/// The groups of a text such as `255,128,0` or `1.2.3`, which has nothing else.
pub fn digit_groups(text: &str) -> Option<impl Iterator<Item = &str> + Clone> {
    let separator = text.chars().find(|character| ",. ".contains(*character))?;
    let groups = text.split(separator).map(|group| group.trim_start_matches([' ', '-']));
    groups.clone().all(|group| !group.is_empty() && is_digits(group)).then_some(groups)
}

/// Also with one of [`PREFIXES`].
const SI_UNITS: &str =
    "W Wh VA VAh var varh VAr Wp V A Ah Hz Pa bar J N g m s l L Ω ohm S B iB bit bps";
const PREFIXES: [&str; 10] = ["k", "K", "M", "G", "T", "h", "c", "m", "µ", "u"];
const OTHER_UNITS: &str = "% ‰ C F °C °F ºC ºF ℃ ℉ ° deg degC degF ppm ppb lx lux dB dBm dBA rpm psi inHg \
                      mmHg in ft mph kmh kph kn kt lb lbs oz gal min h d day days hour hours $ € £ ¥";

/// The number and the unit of `21.5 °C`. A word that is joined to the digits must be a known unit: `5G` has none.
pub fn split_unit(text: &str) -> Option<(&str, &str)> {
    let (number, unit) = csv_text::split_unit(text)?;
    let is_apart = number.len() + unit.len() < text.len();
    let is_half_day = ["am", "pm"].iter().any(|half| unit.eq_ignore_ascii_case(half));
    (!is_half_day && (is_apart || is_known_unit(unit))).then_some((number, unit))
}

pub fn is_known_unit(unit: &str) -> bool {
    let is_among = |word, words: &str| words.split(' ').any(|known| known == word);
    // In `µg/m³` and `km/h`, the first part says enough. A lone `B` or `S` is rather a name's end.
    let base = unit.split('/').next().unwrap_or(unit).trim_end_matches(['²', '³', '2', '3']);
    let mut unprefixed = PREFIXES.iter().filter_map(|prefix| base.strip_prefix(prefix));
    is_among(base, OTHER_UNITS)
        || unit.starts_with(['°', '%'])
        || (is_among(base, SI_UNITS) && !is_among(unit, "B S N J"))
        || unprefixed.any(|base| is_among(base, SI_UNITS))
}
