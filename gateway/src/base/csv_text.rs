//! Text in CSV. What could pass for a formula, a number, a boolean or an empty cell gets a leading `'`.

/// What programs write for a missing value, in any letter case.
const NO_READING_WORDS: [&str; 7] = ["na", "n/a", "<na>", "nan", "-nan", "null", "\\n"];
const INFINITIES: [&str; 5] = ["inf", "+inf", "-inf", "infinity", "-infinity"];
const SPREADSHEET_ERRORS: [&str; 6] = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"];
/// These mean a missing value among numbers, but are ordinary among words.
const PLACEHOLDERS: [&str; 8] = ["none", "nil", "-", "--", "---", "–", "—", "?"];

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub fn is_no_reading(text: &str) -> bool {
    [&NO_READING_WORDS[..], &INFINITIES, &SPREADSHEET_ERRORS]
        .iter()
        .any(|words| is_among(text, words))
}

pub fn is_placeholder(text: &str) -> bool {
    is_among(text, &PLACEHOLDERS)
}

fn is_numeric(character: char) -> bool {
    character.is_numeric() || ".,'’_eE+-−－．() \u{a0}\u{202f}\u{2009}".contains(character)
}

/// Splits what may be a number and its unit, such as `21.5 °C`, `45%` or `$12`.
pub fn split_unit(text: &str) -> Option<(&str, &str)> {
    const UNIT_BYTES_MAX: usize = 16;
    const CURRENCIES: [char; 4] = ['$', '€', '£', '¥'];
    let (number, unit) = match text.strip_prefix(CURRENCIES) {
        Some(number) => (number.trim_start(), &text[..text.len() - number.len()]),
        None => {
            let number = &text[..text.find(|next| !is_numeric(next)).unwrap_or(text.len())];
            // The `E` of `3 EUR` is no exponent.
            let number = number.trim_end_matches(|last: char| !last.is_ascii_digit());
            (number, text[number.len()..].trim_start())
        }
    };
    let is_symbol =
        |next: char| next.is_alphabetic() || "°º%‰℃℉".contains(next) || CURRENCIES.contains(&next);
    let is_unit = unit.len() <= UNIT_BYTES_MAX
        && unit.starts_with(is_symbol)
        && unit.chars().all(|next| is_symbol(next) || next.is_numeric() || "/·^-".contains(next));
    (is_unit && number.ends_with(|last: char| last.is_ascii_digit())).then_some((number, unit))
}

/// Of a metric's value, which could also pass for a number with its unit.
pub fn value_needs_apostrophe(text: &str) -> bool {
    needs_apostrophe(text) || split_unit(text).is_some()
}

pub fn needs_apostrophe(text: &str) -> bool {
    text.is_empty()
        || text.starts_with(['=', '+', '-', '@', '\''])
        || text.trim() != text
        || (text.chars().all(is_numeric) && text.contains(char::is_numeric))
        || is_among(text, &["true", "false"])
        || is_no_reading(text)
        || is_placeholder(text)
}

/// Appends `text` as one field.
pub fn write_field(text: &str, out: &mut Vec<u8>) {
    write_marked(text, needs_apostrophe(text), out);
}

/// Appends a tag's value. That is always text, so only what could pass for a formula or for no value is marked.
pub fn write_tag(text: &str, out: &mut Vec<u8>) {
    let is_number = text.trim_start_matches('-').bytes().all(|byte| b"0123456789.".contains(&byte));
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '\'']) && !is_number;
    write_marked(text, is_formula || text.is_empty(), out);
}

/// Appends `text` as one field, with the apostrophe if `marked`.
pub fn write_marked(text: &str, marked: bool, out: &mut Vec<u8>) {
    // Semicolons and tabs too: a spreadsheet set to split on them would start a new cell there.
    let quoted = text.contains([',', ';', '\t', '"', '\n', '\r']);
    out.extend(quoted.then_some(b'"'));
    out.extend(marked.then_some(b'\''));
    out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
    out.extend(quoted.then_some(b'"'));
}

/// The text of a field that has the apostrophe.
pub fn unmarked(field: &str) -> Option<&str> {
    field.strip_prefix('\'')
}

/// The text of a field in anyone's file. An apostrophe that protects nothing is text: `'s-Hertogenbosch`.
pub fn plain(field: &str) -> &str {
    unmarked(field).filter(|text| value_needs_apostrophe(text)).unwrap_or(field)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let field = |text| {
            let mut out = Vec::new();
            write_field(text, &mut out);
            String::from_utf8(out).unwrap()
        };
        for text in ["=1+1", "@x", "-", "0042", "1e3", "", " a", "TRUE", "NA", "'"] {
            assert_eq!(field(text), format!("'{text}"));
        }
        for text in ["eco", "3T04:11:09", "°C", "e"] {
            assert_eq!(field(text), text);
        }
        assert_eq!(field("=a,\"b\""), "\"'=a,\"\"b\"\"\"");
    }
}
