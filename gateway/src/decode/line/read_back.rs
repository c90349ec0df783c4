//! From device ids and metric names back to the parts of the lines that made them.

use std::borrow::Cow;

/// Ends the name of a claim that records which tag named the device in a measurement. No metric has it.
pub const DEVICE_KEY_MARK: char = '\u{2}';

pub type TagSet<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// `measurement.field`, and the labels with their braces, if it has any.
pub fn split_labels(name: &str) -> (&str, &str) {
    let brace = name.find('.').and_then(|dot| Some(dot + name[dot..].find('{')?));
    name.split_at(brace.filter(|&at| read_labels(&name[at..]).is_some()).unwrap_or(name.len()))
}

/// Each measurement and field that would spell `stem`.
pub fn splits(stem: &str) -> impl Iterator<Item = (&str, &str)> {
    let all = stem.match_indices('.').map(move |(at, _)| (&stem[..at], &stem[at + 1..]));
    all.filter(|(measurement, field)| !measurement.is_empty() && !field.is_empty())
}

/// Reads `{key=value,…}`.
pub fn read_labels(labels: &str) -> Option<TagSet<'_>> {
    read_tag_set(labels.strip_prefix('{')?.strip_suffix('}')?)
}

/// Reads `key=value,…`, in which other commas and equals signs have a backslash.
pub fn read_tag_set(mut text: &str) -> Option<TagSet<'_>> {
    let mut tags = Vec::new();
    loop {
        let (tag, rest) = split_at_bare(text, ',').unzip();
        let (key, value) = split_at_bare(tag.unwrap_or(text), '=')?;
        if key.is_empty() || value.is_empty() {
            return None;
        }
        tags.push((plain(key), plain(value)));
        let Some(rest) = rest else { return Some(tags) };
        text = rest;
    }
}

fn split_at_bare(text: &str, mark: char) -> Option<(&str, &str)> {
    let (at, _) = text.match_indices(mark).find(|(at, _)| !text[..*at].ends_with('\\'))?;
    Some((&text[..at], &text[at + 1..]))
}

fn plain(text: &str) -> Cow<'_, str> {
    if text.contains('\\') {
        text.replace("\\,", ",").replace("\\=", "=").into()
    } else {
        text.into()
    }
}
