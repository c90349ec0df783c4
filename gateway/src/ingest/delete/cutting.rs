//! Cutting the readings of a delete out of a message, so that the rest keeps its bytes and its meaning.
//!
//! A message is a list of parts: points of a batch, lines, or JSON values. Halves of the list are read
//! as messages of their own until each is covered wholly or not at all.

use foldhash::HashSet;
use saltline_sdk::wire::{Batch, BatchBuilder};

use super::contents::{Message, Reading, Share};
use super::lines;
use crate::base::limits::JSON_DEPTH_MAX;
use crate::decode::sparkplug::{self, Cut, Topic};
use crate::decode::time::PointTime;
use crate::store::rejects::{Origin, Reject};

/// Bounds the work, where the parts of a message each need much of the rest to be read.
const READS_PER_BYTE_MAX: usize = 64;

/// What a message keeps.
pub enum Rest {
    Everything,
    Part(Box<Reject>),
    Nothing,
    /// It has readings that are not covered, and cannot be cut.
    Lost,
}

/// `stored` has the digests of its points without a time that are in the store. They go too: such a
/// point takes its time from its place in the message, so a replay would store it again.
pub fn cut(message: &Message<'_>, stored: &HashSet<u64>) -> Rest {
    let payload = &message.reject.payload[..];
    if let Some(batch) = message.is_batch().then(|| Batch::decode(payload).ok()).flatten() {
        return cut_batch(message, &batch);
    }
    let budget = payload.len() * READS_PER_BYTE_MAX;
    let mut cutter = Cutter { message, stored, separator: b',', budget, has_cut: false };
    let mut whole = message.read(payload, true);
    if whole.is_sparkplug {
        return cut_sparkplug(message);
    }
    let rest = if let Origin::Lines(_) = message.reject.origin {
        cutter.separator = b'\n';
        cutter.keep(b"", &lines::split(payload, &message.decoder.line, &mut whole), b"", 0)
    } else {
        cutter.keep(b"", &[payload], b"", 0)
    };
    // A part may lean on an earlier one, as a SenML record does on its base name.
    let keeps_its_meaning = |rest: &Vec<u8>| {
        let key = |reading: &Reading| Some((reading.digest?, format!("{:?}", reading.time)));
        let left = if rest.is_empty() { Vec::new() } else { message.read(rest, true).readings };
        let found: HashSet<_> = left.iter().filter_map(key).collect();
        let others = whole.readings.iter().filter(|reading| !cutter.drops(reading));
        let is_covered = |reading: &Reading| reading.time.is_some() && message.covers(reading);
        let was_covered = whole.readings.iter().any(is_covered);
        others.filter_map(key).all(|key| found.contains(&key))
            && !left.iter().any(is_covered)
            && (cutter.has_cut || !was_covered)
    };
    match rest.filter(keeps_its_meaning) {
        Some(_) if !cutter.has_cut => Rest::Everything,
        Some(rest) if rest.is_empty() => Rest::Nothing,
        Some(rest) => Rest::Part(message.with_payload(rest).into()),
        None => match (
            whole.count(|reading| message.covers(reading)),
            whole.count(|reading| cutter.drops(reading)),
        ) {
            (Share::Nothing, _) => Rest::Everything,
            (_, Share::All) => Rest::Nothing,
            _ => Rest::Lost,
        },
    }
}

fn cut_batch(message: &Message<'_>, batch: &Batch) -> Rest {
    let (mut rest, scope) = (BatchBuilder::with_timing(batch.timing()), message.scope);
    batch.for_each_point(|point| {
        let is_in_range = scope.is_whole_device() || scope.times.contains(&point.time.as_nanos());
        if point.device != scope.device || !is_in_range {
            rest.push(point.device, point.time, &batch.shapes()[point.shape], point.values);
        }
    });
    match rest.len() {
        0 => Rest::Nothing,
        kept if kept == batch.len() => Rest::Everything,
        _ => Rest::Part(message.with_payload(rest.encode(0)).into()),
    }
}

fn cut_sparkplug(message: &Message<'_>) -> Rest {
    let (Reject { at, topic, payload, .. }, scope) = (message.reject, message.scope);
    let is_own = Topic::parse(topic).is_some_and(|topic| topic.device_id() == scope.device);
    let is_in_range = |time| scope.is_whole_device() || scope.times.contains(&time);
    let Cut { payload, mut has_removed, mut has_kept } =
        sparkplug::without_times(payload, *at, &|time| is_own && is_in_range(time));
    let mut rest = message.with_payload(payload);
    if let Some(known) = &mut rest.sparkplug {
        let count = known.presence.len();
        known.presence.retain(|(device, _)| device != scope.device || !is_in_range(*at));
        has_removed |= known.presence.len() < count;
        has_kept |= !known.presence.is_empty();
    }
    match (has_removed, has_kept) {
        _ if is_own && scope.is_whole_device() && !has_kept => Rest::Nothing,
        (false, _) => Rest::Everything,
        (true, false) => Rest::Nothing,
        (true, true) => Rest::Part(rest.into()),
    }
}

struct Cutter<'a> {
    message: &'a Message<'a>,
    stored: &'a HashSet<u64>,
    separator: u8,
    /// Bytes that may still be read.
    budget: usize,
    /// Whether a reading of the delete has gone.
    has_cut: bool,
}

impl Cutter<'_> {
    fn drops(&self, reading: &Reading) -> bool {
        let is_stored = reading.digest.is_some_and(|digest| self.stored.contains(&digest));
        self.message.covers(reading) || (is_stored && reading.time == Some(PointTime::Arrival))
    }

    /// What stays of `parts`, which stand between `before` and `after`. `None` if they cannot be cut.
    fn keep(
        &mut self,
        before: &[u8],
        parts: &[&[u8]],
        after: &[u8],
        depth: usize,
    ) -> Option<Vec<u8>> {
        let joined = parts.join(&self.separator);
        let text = [before, &joined, after].concat();
        self.budget = self.budget.checked_sub(text.len())?;
        let contents = self.message.read(&text, !self.stored.is_empty());
        let inner = match parts {
            [only] if self.separator == b',' && depth < JSON_DEPTH_MAX => Container::of(only),
            _ => None,
        };
        let is_last_look = parts.len() <= 1 && inner.is_none();
        match contents.count(|reading| self.drops(reading)) {
            _ if contents.share() == Share::Undecided && !is_last_look => {}
            Share::Nothing => return Some(joined),
            Share::All => {
                self.has_cut |=
                    contents.readings.iter().any(|reading| self.message.covers(reading));
                return Some(Vec::new());
            }
            _ if is_last_look => return None,
            _ => {}
        }
        drop((contents, text, joined));
        if let Some(Container { head, children, tail }) = inner {
            let (before, after) = ([before, &head].concat(), [&[tail], after].concat());
            let kept = self.keep(&before, &children, &after, depth + 1)?;
            return Some(if kept.is_empty() { kept } else { [head, kept, vec![tail]].concat() });
        }
        let (first, second) = parts.split_at(parts.len() / 2);
        let mut kept =
            vec![self.keep(before, first, after, depth)?, self.keep(before, second, after, depth)?];
        kept.retain(|half| !half.is_empty());
        Some(kept.join(&self.separator))
    }
}

/// A JSON array or object, perhaps with a key before it.
struct Container<'a> {
    /// All up to its bracket, and the members that may say whose its children are.
    head: Vec<u8>,
    children: Vec<&'a [u8]>,
    tail: u8,
}

impl<'a> Container<'a> {
    /// It asks only for balanced brackets, since a kept message is often no valid JSON.
    fn of(text: &'a [u8]) -> Option<Self> {
        let mut marks = marks(text).skip_while(|&(_, mark)| !b"[{".contains(&mark));
        let (open, bracket) = marks.next()?;
        let (mut members, mut start, mut depth) = (Vec::new(), open + 1, 0_usize);
        let tail = loop {
            match (marks.next()?, depth) {
                ((_, b'[' | b'{'), _) => depth += 1,
                ((at, mark), 0) => {
                    members.push(text[start..at].trim_ascii());
                    start = at + 1;
                    if mark != b',' {
                        break mark;
                    }
                }
                ((_, b','), _) => {}
                _ => depth -= 1,
            }
        };
        if !text[start..].iter().all(|byte| byte.is_ascii_whitespace() || *byte == 0) {
            return None;
        }
        // In an object the points are in its arrays, else in its objects, else they are its members.
        let ends_some =
            |end: &u8| bracket == b'{' && members.iter().any(|member| member.ends_with(&[*end]));
        let end = [b']', b'}'].into_iter().find(ends_some);
        let (children, context): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|member| end.is_none_or(|end| member.ends_with(&[end])));
        let context = context.into_iter().flat_map(|member| [member, b","]);
        Some(Self {
            head: [&text[..=open]].into_iter().chain(context).collect::<Vec<_>>().concat(),
            children,
            tail,
        })
    }
}

/// The brackets and commas that are in no string, with their places.
fn marks(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let (mut is_text, mut is_escaped) = (false, false);
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        is_text ^= byte == b'"' && !is_escaped;
        is_escaped = is_text && byte == b'\\' && !is_escaped;
        !is_text && b"[]{},".contains(&byte)
    })
}
