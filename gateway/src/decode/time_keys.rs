//! Which of a JSON point's keys hold its time, where nobody has said.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::cause::{Cause, Code};
use super::dates;
use super::json::{Kind, Node};
use super::time::{self, ParsedTime, TimeFault, TimeFormat};

/// Names that say nothing but "time", the surest first, in lower case and without what parts their words.
const PLAIN_NAMES: &str = "ts timestamp time datetime epoch unixtime unixtimestamp date zeit zeitstempel datum uhrzeit fecha hora heure";
/// How many of them the time of a backfill may have, whatever its size.
const USUAL_NAMES: usize = 3;
/// Other names are made of these words, with one from the first list. The latest list that a name draws on ranks it.
const WORDS: [&str; 4] = [
    "timestamp datetime time date ts dt epoch at utc gmt",
    "iso8601 iso rfc3339 local unix millis ms us ns seconds sec s string str",
    "measurement measured observation observed obs sampled sample reading event device sensor gps data \
     recorded record collected captured logged log taken reported report message msg sent",
    // These may also be of the device, or of the way that the message took.
    "created published received",
];
const COMPOSED_RANK: usize = 100;
/// Under a name of this rank, a number is more likely a metric.
const WEAKEST_RANK: usize = COMPOSED_RANK + WORDS.len() - 1;
/// A point with more of them is no telemetry, and each costs a walk over its keys.
const CANDIDATES_MAX: usize = 32;
/// An epoch time from 2000 on has at least so many characters, and so has nearly any date.
const LENGTH_MIN: usize = 9;

/// The time that a point's keys hold.
pub struct TimeKeys<'a> {
    pub text: Cow<'a, str>,
    pub stated: Result<ParsedTime, TimeFault>,
    /// The key, and that of the time of day if it has one of its own.
    pub nodes: [Option<Node<'a>>; 2],
}

/// What counts as a time.
#[derive(Clone, Copy, Default)]
pub struct Search<'a> {
    pub format: Option<&'a TimeFormat>,
    /// Whether a small number is a time before 2000, rather than an uptime.
    pub is_backfill: bool,
    /// Whether there is no arrival time to take, so that a date alone will do under any name.
    pub needs_time: bool,
}

/// How surely a key of this name holds the point's time. The surest is 0.
fn rank(name: &str) -> Option<usize> {
    // A unit or a remark in brackets is no part of the name.
    let letters = name.bytes().take_while(|byte| !b"([".contains(byte));
    let letters = letters.filter(|byte| !byte.is_ascii() || byte.is_ascii_alphanumeric());
    let (mut plain, mut length) = ([0; 32], 0);
    for letter in letters {
        *plain.get_mut(length)? = letter.to_ascii_lowercase();
        length += 1;
    }
    let mut rest = &plain[..length];
    static LISTS: LazyLock<[Vec<&str>; 5]> = LazyLock::new(|| {
        [PLAIN_NAMES, WORDS[0], WORDS[1], WORDS[2], WORDS[3]].map(|list| list.split(' ').collect())
    });
    let [plain_names, lists @ ..] = &*LISTS;
    if let Some(rank) = plain_names.iter().position(|known| known.as_bytes() == rest) {
        return Some(rank);
    }
    let (mut first, mut last) = (usize::MAX, 0);
    while !rest.is_empty() {
        let words = lists
            .iter()
            .enumerate()
            .flat_map(|(list, words)| words.iter().map(move |word| (list, word)));
        let fitting = words
            .filter(|(_, word)| word.as_bytes()[0] == rest[0] && rest.starts_with(word.as_bytes()));
        let (list, word) = fitting.max_by_key(|(_, word)| word.len())?;
        (first, last, rest) = (first.min(list), last.max(list), &rest[word.len()..]);
    }
    (first == 0).then_some(COMPOSED_RANK + last)
}

/// Whether a key or a column of this name holds a date, a time or both.
pub fn is_time_name(name: &str) -> bool {
    rank(name).is_some_and(|rank| rank < COMPOSED_RANK)
}

impl Search<'_> {
    /// `ts` is always the time. Without it, a key is if both its name and its value say so.
    #[inline]
    pub fn find<'a>(&self, point: Node<'a>) -> Result<Option<TimeKeys<'a>>, Cause> {
        let mut own =
            point.children().filter(|node| node.key() == "ts" && node.kind() != Kind::Null);
        match (own.next(), own.next()) {
            (Some(node), None) => Ok(Some(self.read(node, point))),
            (None, _) => Ok(self.by_name_and_value(point)),
            _ => Err(Cause::new(Code::InvalidTime, r#"the point has "ts" twice"#)),
        }
    }

    #[inline]
    fn by_name_and_value<'a>(&self, point: Node<'a>) -> Option<TimeKeys<'a>> {
        let takes_small = self.is_backfill || self.format.is_some();
        let may_be_time = |node: &Node<'_>| {
            let text = node.text();
            let is_long = || text.len() >= LENGTH_MIN - usize::from(node.kind() == Kind::Text);
            (takes_small || is_long()) && text.contains(|it: char| it.is_ascii_digit())
        };
        let candidates =
            point.children().filter(may_be_time).filter_map(|node| Some((rank(node.key())?, node)));
        let judged = candidates.take(CANDIDATES_MAX).filter_map(|(rank, node)| {
            let keys = self.read(node, point);
            Some((self.uncertainty(&keys, rank)?, rank, keys))
        });
        judged.min_by_key(|&(uncertainty, rank, _)| (uncertainty, rank)).map(|(.., keys)| keys)
    }

    /// 0 if the value is clearly a date and time, readable or not. `None` if it is a metric.
    fn uncertainty(&self, keys: &TimeKeys<'_>, rank: usize) -> Option<u8> {
        let is_plain = rank < COMPOSED_RANK;
        match &keys.stated {
            Ok(ParsedTime::Epoch(_)) if rank == WEAKEST_RANK => None,
            Ok(ParsedTime::Epoch(time)) if time::is_plausible(*time) => Some(0),
            Ok(ParsedTime::Calendar(spelled)) if spelled.clock.is_some() => Some(0),
            Err(TimeFault::DateDigits | TimeFault::IntervalOrOffset) => Some(0),
            Err(_) if dates::looks_like_date_and_clock(&keys.text) => Some(0),
            Ok(ParsedTime::Calendar(_)) => (rank < USUAL_NAMES || self.needs_time).then_some(1),
            _ if self.needs_time => (is_plain && !dates::is_clock(&keys.text)).then_some(2),
            Ok(ParsedTime::Epoch(_)) => (rank < USUAL_NAMES && self.is_backfill).then_some(2),
            Err(_) => None,
        }
    }

    #[inline]
    fn read<'a>(&self, node: Node<'a>, point: Node<'a>) -> TimeKeys<'a> {
        let stated = time::parse(node.text(), self.format);
        let keys = TimeKeys { text: node.text().into(), stated, nodes: [Some(node), None] };
        match &keys.stated {
            Ok(ParsedTime::Epoch(_)) => keys,
            Ok(ParsedTime::Calendar(spelled)) if spelled.clock.is_some() => keys,
            _ => self.with_clock(node, point).unwrap_or(keys),
        }
    }

    /// A date, joined with the time of day that another key holds.
    fn with_clock<'a>(&self, date: Node<'a>, point: Node<'a>) -> Option<TimeKeys<'a>> {
        let is_clock = |node: &Node<'_>| is_time_name(node.key()) && dates::is_clock(node.text());
        let clock = point.children().find(is_clock).filter(|_| !dates::is_clock(date.text()))?;
        let text = format!("{} {}", date.text(), clock.text());
        let stated = time::parse(&text, self.format);
        (stated.is_ok() || dates::looks_like_date_and_clock(&text)).then(|| TimeKeys {
            text: text.into(),
            stated,
            nodes: [Some(date), Some(clock)],
        })
    }
}
