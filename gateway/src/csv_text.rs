//! Text in CSV. What could pass for a formula, a number, a boolean or an empty cell gets a leading `'`.

/// What programs write for a missing value, in any letter case.
const NO_READING_WORDS: [&str; 18] = [
    "na",
    "n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "\\n",
    "inf",
    "+inf",
    "-inf",
    "infinity",
    "-infinity",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#name?",
    "#num!",
];
/// These mean a missing value among numbers, but are ordinary among words.
const PLACEHOLDERS: [&str; 8] = ["none", "nil", "-", "--", "---", "–", "—", "?"];

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub fn is_no_reading(text: &str) -> bool {
    is_among(text, &NO_READING_WORDS)
}

pub fn is_placeholder(text: &str) -> bool {
    is_among(text, &PLACEHOLDERS)
}

pub fn needs_apostrophe(text: &str) -> bool {
    let is_numeric = |character: char| {
        character.is_numeric() || ".,'’_eE+-−－．() \u{a0}\u{202f}\u{2009}".contains(character)
    };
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
    unmarked(field).filter(|text| needs_apostrophe(text)).unwrap_or(field)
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
