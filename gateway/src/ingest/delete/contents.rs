//! Whose readings a kept message holds, and of which times, whether or not they could be stored.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;
use saltline_engine::{Error, Row};
use saltline_sdk::wire;
use xxhash_rust::xxh3::xxh3_64;

use super::lines;
use crate::decode::births::{Header, Known};
use crate::decode::json::{self, Document, Node};
use crate::decode::time::{self, InZone, PointTime};
use crate::decode::time_keys::Search;
use crate::decode::{Cause, Claims, Code, Decoder, Point, PointSink, line};
use crate::ingest::Ingest;
use crate::store::access::{Kind, Rights};
use crate::store::rejects::{Listing, Origin, Reject};

/// Stands for a time that cannot be read. No range has it.
const UNREADABLE: PointTime = PointTime::At(-1);
const OTHERS_NAMED_MAX: usize = 5;
const SMALL_BYTES: usize = 8 << 10;

/// What a delete covers.
pub struct Scope<'a> {
    pub device: &'a str,
    pub times: Range<i64>,
}

impl Scope<'_> {
    pub fn is_whole_device(&self) -> bool {
        self.times == (0..i64::MAX)
    }
}

/// A reject, as a delete looks at it.
pub struct Message<'a> {
    pub reject: &'a Reject,
    pub scope: &'a Scope<'a>,
    pub decoder: std::sync::Arc<Decoder>,
    /// How it is read, if it is line protocol.
    pub lines: Option<line::Options<'a>>,
    /// Whether readings that name no device are the scope's. `None` if that is not known.
    is_owned: Option<bool>,
}

/// How much of a text a delete covers.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    Nothing,
    Part,
    All,
    /// It takes a look at each point alone to find its time.
    Undecided,
}

pub struct Reading {
    /// Whether it is of the scope's device. `None` if it names no device.
    is_own: Option<bool>,
    /// That of the device that it names.
    pub listing: Option<Listing>,
    /// `None` if the point failed before its time was told.
    pub time: Option<PointTime>,
    /// Of its device and values, if they can be read and were asked for.
    pub digest: Option<u64>,
}

/// The readings of a message, or of some of its parts.
pub struct Contents<'a> {
    message: &'a Message<'a>,
    pub readings: Vec<Reading>,
    /// A few of the other devices, if digests were asked for.
    pub others: BTreeSet<String>,
    with_digests: bool,
    pub lacks_rule: bool,
    /// Whether the text was searched for the device's id.
    pub is_searched: bool,
    pub is_sparkplug: bool,
    skipped: usize,
}

impl<'a> Message<'a> {
    pub async fn open(
        ingest: &'a Ingest,
        reject: &'a Reject,
        scope: &'a Scope<'a>,
    ) -> Result<Self, Error> {
        let mut lines = None;
        if let Origin::Lines(request) = &reject.origin {
            let rights = reject.rights.as_ref().unwrap_or(Rights::ALL);
            lines = Some(ingest.line_options(request, rights).await?);
        }
        Ok(Self::new(ingest.decoder(), reject, scope, lines))
    }

    pub fn new(
        decoder: std::sync::Arc<Decoder>,
        reject: &'a Reject,
        scope: &'a Scope<'a>,
        lines: Option<line::Options<'a>>,
    ) -> Self {
        Self { reject, scope, decoder, lines, is_owned: None }
    }

    /// Whether it may be read on a thread that others share.
    pub fn is_small(&self) -> bool {
        self.reject.payload.len() <= SMALL_BYTES && !self.is_batch()
    }

    /// The reject, with what is left of it.
    pub fn with_payload(&self, payload: Vec<u8>) -> Reject {
        Reject { payload, stored: self.reject.stored.min(1), ..self.reject.clone() }
    }

    pub fn is_batch(&self) -> bool {
        self.reject.origin == Origin::Mqtt && wire::batch_topic_client(&self.reject.topic).is_some()
    }

    /// Whether `time` is one that its points without a time were given.
    pub fn is_arrival_time(&self, time: i64) -> bool {
        (0..=self.reject.payload.len() as i64 / 2).contains(&time.saturating_sub(self.reject.at))
    }

    /// How much of the whole message is covered. It comes before any other look.
    pub fn share(&mut self) -> Share {
        // The devices of a database without a prefix are not the store's.
        if self.lines.as_ref().is_some_and(|options| options.refusal.is_some()) {
            return Share::Nothing;
        }
        let contents = self.read(&self.reject.payload, false);
        if contents.is_sparkplug {
            return Share::Undecided;
        }
        let named = contents.readings.iter().filter(|reading| reading.is_own.is_some()).count();
        if named > 0 && named == contents.readings.len() {
            return contents.share();
        }
        let is_empty = contents.readings.is_empty();
        self.is_owned = self.owner(named == 0).map(|owner| owner == self.scope.device);
        if is_empty {
            let is_covered =
                self.is_owned == Some(true) && self.scope.times.contains(&self.reject.at);
            return if is_covered { Share::All } else { Share::Nothing };
        }
        self.read(&self.reject.payload, false).share()
    }

    /// The device that the message belongs to by its topic or its sender.
    pub fn owner(&self, names_none: bool) -> Option<String> {
        let Reject { topic, sender, device, origin, .. } = self.reject;
        let is_published = matches!(origin, Origin::Mqtt | Origin::Unread);
        // Either alone could be a coincidence.
        let is_senders = || is_published && format!("/{topic}/").contains(&format!("/{sender}/"));
        (is_published.then(|| self.decoder.topic_device(topic)).flatten())
            .or_else(|| device.clone().filter(|_| names_none))
            .or_else(|| self.token_device().map(Into::into))
            .or_else(|| is_senders().then(|| sender.clone()))
    }

    fn token_device(&self) -> Option<&str> {
        let rights = self.reject.rights.as_ref().filter(|rights| rights.kind == Kind::Device);
        rights.map(|rights| rights.scope.as_str())
    }

    /// Reads `text` in the place of its payload.
    pub fn read(&self, text: &[u8], with_digests: bool) -> Contents<'_> {
        let (readings, others, lacks_rule, is_searched, skipped) = Default::default();
        let mut contents = Contents {
            message: self,
            readings,
            others,
            with_digests,
            lacks_rule,
            is_searched,
            is_sparkplug: false,
            skipped,
        };
        let Reject { origin, topic, device, .. } = self.reject;
        match (&self.lines, origin, device) {
            (Some(options), ..) => {
                lines::read(text, &self.decoder.line, options, &mut contents);
                return contents;
            }
            (_, Origin::Mqtt, _) => {
                _ = self.decoder.message(topic, text, self.token_device(), &mut contents)
            }
            (_, Origin::Json(_), Some(device)) => self.decoder.json(device, text, &mut contents),
            _ => contents.add(None, None, None),
        }
        if let [Reading { is_own, time: None, .. }] = contents.readings[..]
            && !contents.is_sparkplug
        {
            self.look_closer(text, is_own, &mut contents);
        }
        contents
    }

    /// Finds what the decoder did not tell of `text`, which failed as a whole or is one point.
    fn look_closer(&self, text: &[u8], is_own: Option<bool>, contents: &mut Contents<'_>) {
        let device = self.scope.device;
        if is_own.or(self.is_owned) == Some(true) {
            if !self.scope.is_whole_device() && contents.skipped == 0 {
                contents.readings.clear();
                if let Ok(json) = Document::parse(text) {
                    self.add_times(json.root(), contents);
                }
                if contents.readings.is_empty() {
                    contents.add(Some(device), Some(PointTime::Arrival), None);
                }
            }
        } else if is_own.is_none() && !contents.lacks_rule {
            // On a topic that several devices share, broken JSON may still name the device.
            let quoted = serde_json::Value::from(device).to_string();
            contents.is_searched = self.decoder.topic_device(&self.reject.topic).is_none();
            if contents.is_searched && memmem::find(text, quoted.as_bytes()).is_some() {
                contents.add(Some(device), Some(PointTime::Arrival), None);
            }
        }
    }

    /// Adds a reading for each object that states a time, and for each other object in a list.
    fn add_times(&self, node: Node<'_>, contents: &mut Contents<'_>) {
        let (device, zone) = (Some(self.scope.device), self.decoder.timezone.as_ref());
        if let Ok(Some(keys)) = Search::default().find(node) {
            let time =
                keys.stated.and_then(|stated| time::of_message(&stated, zone, self.reject.at));
            return contents.add(device, Some(time.unwrap_or(UNREADABLE)), None);
        }
        for child in node.children() {
            let before = contents.readings.len();
            self.add_times(child, contents);
            let is_point = node.kind() == json::Kind::Array && child.kind() == json::Kind::Object;
            if is_point && contents.readings.len() == before {
                contents.add(device, Some(PointTime::Arrival), None);
            }
        }
    }

    /// A reading without a time counts at its arrival. One in a repeated hour needs both its times in the range.
    pub fn covers(&self, reading: &Reading) -> bool {
        let arrival = self.reject.at;
        let (earliest, latest) = match reading.time {
            None | Some(PointTime::Arrival) => (arrival, arrival),
            Some(PointTime::At(time)) => (time, time),
            Some(PointTime::Local(local)) => match local.in_zone {
                InZone::Once(time) => (time, time),
                InZone::Twice { earlier, later } => (earlier, later),
                // With no zone, the range is in UTC too.
                _ => (local.wall.min(arrival), local.wall.min(arrival)),
            },
        };
        let is_within = [earliest, latest].iter().all(|time| self.scope.times.contains(time));
        self.is_own(reading) && (self.scope.is_whole_device() || is_within)
    }

    fn is_own(&self, reading: &Reading) -> bool {
        reading.is_own.or(self.is_owned) == Some(true)
    }
}

impl Contents<'_> {
    pub fn share(&self) -> Share {
        let is_open = |reading: &Reading| reading.time.is_none() && self.message.is_own(reading);
        if !self.message.scope.is_whole_device() && self.readings.iter().any(is_open) {
            return Share::Undecided;
        }
        self.count(|reading| self.message.covers(reading))
    }

    /// How many of the readings pass `test`.
    pub fn count(&self, test: impl Fn(&Reading) -> bool) -> Share {
        match self.readings.iter().filter(|reading| test(reading)).count() {
            0 => Share::Nothing,
            count if count == self.readings.len() => Share::All,
            _ => Share::Part,
        }
    }

    fn add(&mut self, device: Option<&str>, time: Option<PointTime>, digest: Option<u64>) {
        let is_own = device.map(|id| id == self.message.scope.device);
        if self.with_digests && is_own == Some(false) && self.others.len() < OTHERS_NAMED_MAX {
            self.others.extend(device.map(|id| id[..id.floor_char_boundary(80)].into()));
        }
        let listing = device.map(|id| Listing::of(id.as_bytes()));
        self.readings.push(Reading { is_own, listing, time, digest });
    }
}

/// Stands for a point without its time.
pub fn digest(device: &str, row: Row<'_>) -> u64 {
    let mut text = device.to_owned();
    row.metrics().for_each(|metric| _ = write!(text, "{metric:?}"));
    xxh3_64(text.as_bytes())
}

impl PointSink for Contents<'_> {
    fn arrival(&self) -> i64 {
        self.message.reject.at
    }

    fn is_backfill(&self) -> bool {
        self.message.reject.backfill
    }

    fn set_backfill(&mut self, _: bool) {}

    fn point(&mut self, point: Point<'_>) -> Result<(), Cause> {
        let row = Row::new(0, point.shape, point.cells);
        let digest = self.with_digests.then(|| digest(point.device, row));
        self.add(Some(point.device), Some(point.time), digest);
        Ok(())
    }

    fn skip_point(&mut self) {
        self.skipped += 1;
    }

    fn admitted(&self) -> usize {
        self.readings.len()
    }

    fn tag(&mut self, _: &str, _: &str, _: &str) -> Result<(), Cause> {
        Ok(())
    }

    /// An id that another device had first was told apart on arrival, and the reject has it so.
    fn lost_claims(&mut self, device: &str, claims: &Arc<Claims>) -> Box<[usize]> {
        let added = self.message.reject.device.as_ref().and_then(|id| id.strip_prefix(device));
        let is_lost =
            claims.measurement.is_empty() && added.is_some_and(|added| added.starts_with('@'));
        is_lost.then_some(0).into_iter().collect()
    }

    fn sparkplug(&mut self, _: Header<'_>) -> Result<Known, Cause> {
        self.is_sparkplug = true;
        Ok(self.message.reject.sparkplug.clone().unwrap_or_default())
    }

    fn fail_point(&mut self, _: usize, device: Option<&str>, _: Cause) {
        self.add(device, None, None);
    }

    fn fail_message(&mut self, device: Option<&str>, cause: Cause) {
        self.readings.clear();
        (self.lacks_rule, self.skipped) = (cause.code == Code::NoRule, 0);
        self.add(device, None, None);
    }
}
