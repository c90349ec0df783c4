//! From a line's measurement and tags to its device, and to the labels of its metrics.

use std::sync::Arc;

use saltline_sdk::NAME_BYTES_MAX;
use xxhash_rust::xxh3::xxh3_64;

use super::names::{self, Names, Tag, write_tag_set};
use super::rule::LineRule;
use super::syntax::{Cursor, KEY_ENDS, MEASUREMENT_ENDS, invalid, unescape};
use super::{LineSettings, Options};
use crate::base::limits::{LINE_SERIES_BYTES_MAX, LINE_TAGS_MAX};
use crate::decode::{Cause, Claims, Code, quoted};

const DEVICE_KEYS: [&[u8]; 2] = [b"device", b"device_id"];

/// A fleet's lines alternate among a few shapes. More than this would take too long to search.
const KNOWN_SHAPES_MAX: usize = 32;

/// The series of the line that is being read. Lines repeat their names, so the last shape is kept.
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
    rules: &'a [LineRule],
    parts: NameParts<'a>,
    /// The names that `parts` make, unless one has changed since.
    names: Option<Names>,
    known: Vec<(NameParts<'a>, Names)>,
}

/// What a line's metric names are made of.
#[derive(Clone, Default, PartialEq)]
struct NameParts<'a> {
    /// The tags that join the metric names.
    tags: Vec<Tag<'a>>,
    measurement: &'a [u8],
    field_keys: Vec<&'a [u8]>,
    /// The place of the line's rule, and what it has captured for the names.
    rule: Option<(usize, Vec<(usize, String)>)>,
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
        let (left, device_tags) = (cursor.0.len(), &settings.device_tags);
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
        self.name_device(measurement, options.prefix, device, settings);
        self.tags.retain(|(key, _)| description(key).is_none());
        if measurement != self.parts.measurement || self.tags != self.parts.tags {
            self.parts.measurement = measurement;
            self.parts.tags.clone_from(&self.tags);
            self.names = None;
        }
        Ok(())
    }

    /// Applies the first rule that matches, and returns the device that it names.
    fn follow_rule(
        &mut self,
        measurement: &[u8],
        options: &Options<'_>,
        rules: &'a [LineRule],
    ) -> Option<String> {
        self.rules = rules;
        let mut all = rules.iter().enumerate();
        let found = all.find_map(|(at, rule)| Some((at, rule.matches(measurement, &self.tags)?)));
        let (mut rule, mut device) = (None, None);
        if let Some((at, found)) = found {
            let both = options.device.zip(found.device.as_deref());
            let is_followed = both.is_none_or(|(given, own)| given == own);
            self.tags.retain(|(key, _)| !rules[at].drops(key, is_followed));
            (rule, device) = (Some((at, found.captured)), found.device);
        }
        if rule != self.parts.rule {
            (self.parts.rule, self.names) = (rule, None);
        }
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

    /// Spells the device id, and removes the tags that went into it.
    #[inline]
    fn name_device(
        &mut self,
        measurement: &[u8],
        prefix: &str,
        given: Option<&str>,
        settings: &LineSettings,
    ) {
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
                let is_guessed = key == settings.usual_device_key().as_bytes()
                    && id != measurement
                    && !id.contains(&b'=');
                self.device_key = (!is_guessed).then_some(key);
                unescape(id, KEY_ENDS, &mut self.device);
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
    }

    /// What lets InfluxQL show the line under the tag that named its device.
    #[inline]
    pub fn key_claim(&mut self) -> Option<Arc<Claims>> {
        let wanted = [self.parts.measurement, self.device_key?];
        self.key_claim.take_if(|(known, _)| *known != wanted);
        Some(
            self.key_claim
                .get_or_insert_with(|| (wanted, names::key_claim(wanted[0], wanted[1])))
                .1
                .clone(),
        )
    }

    /// Reads the key of the field that has `index` readings before it, and its `=`.
    #[inline]
    pub fn read_field_key(&mut self, cursor: &mut Cursor<'a>, index: usize) -> Option<&'a [u8]> {
        if let Some(key) = self.parts.field_keys.get(index).filter(|key| cursor.eat_key(key)) {
            return Some(key);
        }
        let mut ahead = *cursor;
        let key = ahead.name(true);
        if key.is_empty() || !ahead.eat(b'=') {
            return None;
        }
        *cursor = ahead;
        self.parts.field_keys.truncate(index);
        self.parts.field_keys.push(key);
        self.names = None;
        Some(key)
    }

    /// The device id, and the names of the line's `count` readings.
    #[inline]
    pub fn finish(&mut self, count: usize) -> Result<(&str, &Names), Cause> {
        if self.names.is_none() || count != self.parts.field_keys.len() {
            self.names = None;
            self.names = Some(self.find_names(count)?);
        }
        let device = str::from_utf8(&self.device).ok();
        device
            .zip(self.names.as_ref())
            .ok_or_else(|| Cause::new(Code::InvalidDevice, "the device id is not UTF-8"))
    }

    fn find_names(&mut self, count: usize) -> Result<Names, Cause> {
        self.parts.field_keys.truncate(count);
        if let Some((_, names)) = self.known.iter().find(|(parts, _)| *parts == self.parts) {
            return Ok(names.clone());
        }
        let NameParts { tags, measurement, field_keys, rule } = &self.parts;
        let names = match rule {
            Some((at, captured)) => self.rules[*at].names(captured, measurement, tags, field_keys),
            None => Names::new(measurement, tags, field_keys),
        }?;
        if self.known.len() < KNOWN_SHAPES_MAX {
            self.known.push((self.parts.clone(), names.clone()));
        }
        Ok(names)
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
