//! From a line's measurement and tags to its device, and to the labels of its metrics.

use std::sync::Arc;

use saltline_sdk::NAME_BYTES_MAX;
use xxhash_rust::xxh3::xxh3_64;

use super::names::{self, Tag, write_tag_set};
use super::rule::LineRule;
use super::shapes::Shapes;
use super::syntax::{Cursor, KEY_ENDS, MEASUREMENT_ENDS, invalid, unescape};
use super::{LineSettings, Options};
use crate::base::limits::{LINE_SERIES_BYTES_MAX, LINE_TAGS_MAX};
use crate::decode::scan::Word;
use crate::decode::{Cause, Claims, Code, quoted};

const DEVICE_KEYS: [&[u8]; 2] = [b"device", b"device_id"];

/// The series of the line that is being read. Lines repeat most of the one before, so that is kept.
#[derive(Default)]
pub struct Series<'a> {
    pub device: Vec<u8>,
    /// The tags that describe the device: the configuration's key, and the value with its backslashes.
    pub descriptions: Vec<(&'a str, &'a [u8])>,
    /// The tags, if they are too many for the device's id to spell out.
    pub long_id: Option<Arc<Claims>>,
    /// The tag that names the device, if a reader of its id would guess otherwise.
    device_key: Option<&'a [u8]>,
    /// The last claim to record that, after its measurement and key.
    key_claim: Option<([&'a [u8]; 2], Arc<Claims>)>,
    tags: Vec<Tag<'a>>,
    /// The last series before its device's id and after it, if another id there would change nothing else.
    around_id: Option<[Word<'a>; 2]>,
    pub shapes: Shapes<'a>,
}

impl<'a> Series<'a> {
    /// Reads the measurement and the tags.
    #[inline]
    pub fn read(
        &mut self,
        cursor: &mut Cursor<'a>,
        options: &Options<'_>,
        settings: &'a LineSettings,
    ) -> Result<(), Cause> {
        self.device.clear();
        if self.read_another_id(cursor, options.prefix).is_some() {
            return Ok(());
        }
        self.read_anew(cursor, options, settings)
    }

    /// Reads a series that differs from the last only in its device's id.
    #[inline]
    fn read_another_id(&mut self, cursor: &mut Cursor<'a>, prefix: &str) -> Option<()> {
        let ([before, after], mut ahead) = (self.around_id.as_ref()?, *cursor);
        let id = ahead.eat_word(before).then(|| ahead.plain_name())?;
        let is_plain = (1..=NAME_BYTES_MAX).contains(&id.len()) && id != self.shapes.measurement();
        (is_plain && ahead.eat_word(after)).then(|| {
            if !prefix.is_empty() {
                self.device.extend_from_slice(prefix.as_bytes());
            }
            self.device.extend_from_slice(id);
            *cursor = ahead;
        })
    }

    fn read_anew(
        &mut self,
        cursor: &mut Cursor<'a>,
        options: &Options<'_>,
        settings: &'a LineSettings,
    ) -> Result<(), Cause> {
        self.around_id = None;
        let (start, left, device_tags) = (*cursor, cursor.0.len(), &settings.device_tags);
        let measurement = cursor.name(false);
        if measurement.is_empty() {
            return Err(invalid("the line has no measurement"));
        }
        self.read_tags(cursor)?;
        if left - cursor.0.len() > LINE_SERIES_BYTES_MAX {
            let reason =
                format!("the line's measurement and tags are over {LINE_SERIES_BYTES_MAX} bytes");
            return Err(Cause::new(Code::TooLarge, reason));
        }
        self.descriptions.clear();
        let description = |key: &[u8]| device_tags.iter().find(|listed| is_spelled(listed, key));
        self.descriptions.extend(
            self.tags.iter().filter_map(|&(key, value)| Some((&**description(key)?, value))),
        );
        let ruled = if settings.rules.is_empty() {
            None
        } else {
            self.follow_rule(measurement, options, &settings.rules)
        };
        let device = options.device.or(ruled.as_deref());
        let id = self.name_device(measurement, options.prefix, device, settings);
        // A rule may look at any tag.
        if let Some(id) = id.filter(|_| settings.rules.is_empty() && self.descriptions.is_empty())
            && left - cursor.0.len() + NAME_BYTES_MAX <= LINE_SERIES_BYTES_MAX
            && let mut end = *cursor
            && end.eat(b' ')
        {
            let at_id = Cursor(&start.0[id.as_ptr().addr() - start.0.as_ptr().addr()..]);
            self.around_id = Some([at_id.since(start), end.since(Cursor(&at_id.0[id.len()..]))]);
        }
        self.tags.retain(|(key, _)| description(key).is_none());
        self.shapes.set_series(measurement, &self.tags);
        Ok(())
    }

    /// Applies the first rule that matches, and returns the device that it names.
    fn follow_rule(
        &mut self,
        measurement: &[u8],
        options: &Options<'_>,
        rules: &'a [LineRule],
    ) -> Option<String> {
        let mut all = rules.iter().enumerate();
        let found = all.find_map(|(at, rule)| Some((at, rule.matches(measurement, &self.tags)?)));
        let (mut rule, mut device) = (None, None);
        if let Some((at, found)) = found {
            let both = options.device.zip(found.device.as_deref());
            let is_followed = both.is_none_or(|(given, own)| given == own);
            self.tags.retain(|(key, _)| !rules[at].drops(key, is_followed));
            (rule, device) = (Some((at, found.captured)), found.device);
        }
        self.shapes.set_rule(rules, rule);
        device
    }

    #[inline]
    fn read_tags(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Cause> {
        self.tags.clear();
        while cursor.eat(b',') {
            let key = cursor.name(true);
            let value = if cursor.eat(b'=') { cursor.name(false) } else { &[] };
            if key.is_empty() || value.is_empty() {
                let lack = if key.is_empty() { "key" } else { "value" };
                let tag = quoted(if key.is_empty() { value } else { key });
                return Err(invalid(format!("the tag {tag} has no {lack}")));
            }
            if self.tags.len() == LINE_TAGS_MAX {
                let reason = format!("the line has more than {LINE_TAGS_MAX} tags");
                return Err(Cause::new(Code::TooLarge, reason));
            }
            self.tags.push((key, value));
        }
        self.tags.sort_unstable();
        match self.tags.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(invalid(format!("the tag {} appears twice", quoted(pair[0].0)))),
            None => Ok(()),
        }
    }

    /// Spells the device id, and removes the tags that went into it. Returns the value of a tag that is just the id.
    #[inline]
    fn name_device(
        &mut self,
        measurement: &[u8],
        prefix: &str,
        given: Option<&str>,
        settings: &LineSettings,
    ) -> Option<&'a [u8]> {
        let keys = &settings.device_from;
        self.device.extend_from_slice(prefix.as_bytes());
        (self.long_id, self.device_key) = (None, None);
        let chosen = |name: &String| self.tags.iter().position(|(key, _)| is_spelled(name, key));
        let usual = |name| self.tags.iter().position(|(key, _)| key == name);
        let device_tag =
            keys.iter().find_map(chosen).or_else(|| DEVICE_KEYS.iter().find_map(usual));
        match (given, device_tag) {
            (Some(device), _) => {
                self.device.extend_from_slice(device.as_bytes());
                if let Some(at) = device_tag.filter(|&at| is_spelled(device, self.tags[at].1)) {
                    self.tags.remove(at);
                }
            }
            (None, Some(at)) => {
                let (key, id) = self.tags.remove(at);
                let is_plain = id != measurement && !id.contains(&b'=');
                let is_guessed = is_plain && key == settings.usual_device_key().as_bytes();
                self.device_key = (!is_guessed).then_some(key);
                unescape(id, KEY_ENDS, &mut self.device);
                return is_plain.then_some(id);
            }
            (None, None) if self.tags.is_empty() => {
                unescape(measurement, MEASUREMENT_ENDS, &mut self.device);
            }
            (None, None) => {
                write_tag_set(&self.tags, &mut self.device);
                if self.device.len() > NAME_BYTES_MAX {
                    let digest = xxh3_64(&self.device);
                    names::end_with_digest(&mut self.device, digest);
                    self.long_id =
                        Some(Claims::of_device(names::as_map(&self.tags), String::new()));
                }
                self.tags.clear();
            }
        }
        None
    }

    /// What lets InfluxQL show the line under the tag that named its device.
    #[inline]
    pub fn key_claim(&mut self) -> Option<Arc<Claims>> {
        let wanted = [self.shapes.measurement(), self.device_key?];
        self.key_claim.take_if(|(known, _)| *known != wanted);
        Some(
            self.key_claim
                .get_or_insert_with(|| (wanted, names::key_claim(wanted[0], wanted[1])))
                .1
                .clone(),
        )
    }
}

/// Whether `name`, without its backslashes, is `text`.
fn is_spelled(text: &str, name: &[u8]) -> bool {
    if !name.contains(&b'\\') {
        return text.as_bytes() == name;
    }
    let mut plain = Vec::new();
    unescape(name, KEY_ENDS, &mut plain);
    text.as_bytes() == plain
}
