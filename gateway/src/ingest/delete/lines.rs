//! The device and time of each line of line protocol, also of one that is not valid.

use itertools::Itertools;

use crate::decode::line::{self, LineSettings, Options};
use crate::decode::{Cause, Code, PointSink};

/// Gives `sink` one point or failure for each line.
pub fn read(text: &[u8], settings: &LineSettings, options: &Options<'_>, sink: &mut dyn PointSink) {
    line::decode_each(text, settings, options.clone(), sink, |sink, bad| {
        let mended = mended(&String::from_utf8_lossy(bad.text), settings);
        line::decode(mended.as_bytes(), settings, options.clone(), sink);
    });
}

/// The lines, each with the breaks within its texts, and without the comments that number them.
pub fn split<'a>(
    text: &'a [u8],
    settings: &LineSettings,
    sink: &mut dyn PointSink,
) -> Vec<&'a [u8]> {
    let options =
        Options { refusal: Some(Cause::new(Code::InvalidLine, "")), ..Options::default() };
    let mut lines = Vec::new();
    line::decode_each(text, settings, options, sink, |_, line| {
        lines.push(&text[line.start..][..line.text.len()]);
    });
    lines
}

/// A valid line with the series and the time that `line` seems to have.
fn mended(line: &str, settings: &LineSettings) -> String {
    let mut words = unescaped_split(line.trim(), ' ');
    let mut series = unescaped_split(words.next().unwrap_or_default(), ',');
    let measurement = series.next().filter(|name| !name.is_empty()).unwrap_or("_");
    let rest: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    // A space without its backslash ends the series early.
    let names_device = |(key, _): &(&str, &str)| {
        ["device", "device_id"].contains(key) || settings.device_from.iter().any(|from| from == key)
    };
    let late =
        rest.first().filter(|word| !word.split(',').next().unwrap_or_default().contains('='));
    let late = late.into_iter().flat_map(|word| unescaped_split(word, ','));
    let tags = (series.filter_map(|tag| tag.split_once('=')))
        .chain(late.filter_map(|tag| tag.split_once('=')).filter(names_device))
        .filter(|(key, value)| !key.is_empty() && !value.is_empty())
        .unique_by(|(key, _)| *key)
        .map(|(key, value)| format!(",{key}={value}"))
        .join("");
    let time = rest.last().filter(|word| word.bytes().all(|byte| byte.is_ascii_digit()));
    format!("{measurement}{tags} v=1 {}", time.copied().unwrap_or_default())
}

fn unescaped_split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut previous = ' ';
    text.split(move |next| std::mem::replace(&mut previous, next) != '\\' && next == separator)
}
