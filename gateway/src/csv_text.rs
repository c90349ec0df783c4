//! Text in CSV. What could pass for a formula, a number, a boolean or an empty cell gets a leading `'`.

/// Words that a reader of CSV takes for something other than text, in any letter case.
const SPECIAL_WORDS: [&str; 11] =
    ["true", "false", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "inf", "infinity"];

pub fn needs_apostrophe(text: &str) -> bool {
    let is_numeric = |character: char| {
        character.is_ascii_digit() || ".,'_eE+- \u{a0}\u{202f}".contains(character)
    };
    text.is_empty()
        || text.starts_with(['=', '+', '-', '@', '\''])
        || text.trim() != text
        || (text.chars().all(is_numeric)
            && text.contains(|character: char| character.is_ascii_digit()))
        || SPECIAL_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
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
