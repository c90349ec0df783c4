//! From a line's measurement and tags to a device id and metric names. Distinct series never merge.

use std::sync::Arc;

use saltline_engine::Shape;
use saltline_engine::encoding::Put;
use saltline_sdk::NAME_BYTES_MAX;

use super::Options;
use super::decoder::invalid;
use super::syntax::{Cursor, KEY_ENDS, MEASUREMENT_ENDS, unescape};
use crate::ingest::cause::{Cause, Code, quoted};
use crate::limits::LINE_TAGS_MAX;

const DEVICE_KEYS: [&[u8]; 2] = [b"device", b"device_id"];

/// A fleet's lines alternate among a few shapes. More than this would take too long to search.
const KNOWN_SHAPES_MAX: usize = 32;

/// A key and a value, with their backslashes.
type Tag<'a> = (&'a [u8], &'a [u8]);

/// The series of the line that is being read. Lines repeat their names, so the last shape is kept.
#[derive(Default)]
pub struct Series<'a> {
    pub device: Vec<u8>,
    /// The tags that describe the device: the configuration's key, and the value with its backslashes.
    pub descriptions: Vec<(&'a str, &'a [u8])>,
    tags: Vec<Tag<'a>>,
    measurement: &'a [u8],
    /// The tags that join the metric names.
    metric_tags: Vec<Tag<'a>>,
    field_keys: Vec<&'a [u8]>,
    /// The names that the three above make, unless one has changed since.
    shape: Option<Arc<Shape>>,
    known: Vec<Known<'a>>,
    name: Vec<u8>,
    names: Vec<u8>,
}

/// A shape, and what it was made of.
struct Known<'a> {
    measurement: &'a [u8],
    metric_tags: Vec<Tag<'a>>,
    field_keys: Vec<&'a [u8]>,
    shape: Arc<Shape>,
}

impl<'a> Series<'a> {
    /// Reads the measurement and the tags.
    #[inline]
    pub fn read(
        &mut self,
        cursor: &mut Cursor<'a>,
        options: &Options<'_>,
        device_tags: &'a [String],
    ) -> Result<(), Cause> {
        self.device.clear();
        let measurement = cursor.name(false);
        if measurement.is_empty() {
            return Err(invalid("the line has no measurement"));
        }
        self.read_tags(cursor)?;
        self.descriptions.clear();
        let description = |key: &[u8]| device_tags.iter().find(|listed| is_spelled(listed, key));
        self.descriptions.extend(
            self.tags.iter().filter_map(|&(key, value)| Some((&**description(key)?, value))),
        );
        self.name_device(measurement, options);
        self.tags.retain(|(key, _)| description(key).is_none());
        if measurement != self.measurement || self.tags != self.metric_tags {
            self.measurement = measurement;
            self.metric_tags.clone_from(&self.tags);
            self.shape = None;
        }
        Ok(())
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
    fn name_device(&mut self, measurement: &[u8], options: &Options<'_>) {
        self.device.extend_from_slice(options.prefix.as_bytes());
        let device_tag =
            DEVICE_KEYS.iter().find_map(|name| self.tags.iter().position(|(key, _)| key == name));
        match (options.device, device_tag) {
            (Some(device), _) => {
                self.device.extend_from_slice(device.as_bytes());
                if let Some(at) = device_tag.filter(|&at| is_spelled(device, self.tags[at].1)) {
                    self.tags.remove(at);
                }
            }
            (None, Some(at)) => unescape(self.tags.remove(at).1, KEY_ENDS, &mut self.device),
            (None, None) if self.tags.is_empty() => {
                unescape(measurement, MEASUREMENT_ENDS, &mut self.device);
            }
            (None, None) => {
                write_tag_set(&self.tags, &mut self.device);
                self.tags.clear();
            }
        }
    }

    /// Reads the key of the field that has `index` readings before it, and its `=`.
    #[inline]
    pub fn read_field_key(&mut self, cursor: &mut Cursor<'a>, index: usize) -> Option<&'a [u8]> {
        if let Some(key) = self.field_keys.get(index).filter(|key| cursor.eat_key(key)) {
            return Some(key);
        }
        let mut ahead = *cursor;
        let key = ahead.name(true);
        if key.is_empty() || !ahead.eat(b'=') {
            return None;
        }
        *cursor = ahead;
        self.field_keys.truncate(index);
        self.field_keys.push(key);
        self.shape = None;
        Some(key)
    }

    /// The device id, and the names of the line's `count` readings.
    #[inline]
    pub fn finish(&mut self, count: usize) -> Result<(&str, &Arc<Shape>), Cause> {
        let shape = match self.shape.take().filter(|_| count == self.field_keys.len()) {
            Some(shape) => shape,
            None => self.find_shape(count)?,
        };
        let device = str::from_utf8(&self.device)
            .map_err(|_| Cause::new(Code::InvalidDevice, "the device id is not UTF-8"))?;
        Ok((device, self.shape.insert(shape)))
    }

    fn find_shape(&mut self, count: usize) -> Result<Arc<Shape>, Cause> {
        self.field_keys.truncate(count);
        let fits = |known: &&Known<'_>| {
            known.metric_tags == self.metric_tags
                && known.measurement == self.measurement
                && known.field_keys == self.field_keys
        };
        if let Some(known) = self.known.iter().find(fits) {
            return Ok(known.shape.clone());
        }
        let shape = self.make_shape()?;
        if self.known.len() < KNOWN_SHAPES_MAX {
            self.known.push(Known {
                measurement: self.measurement,
                metric_tags: self.metric_tags.clone(),
                field_keys: self.field_keys.clone(),
                shape: shape.clone(),
            });
        }
        Ok(shape)
    }

    fn make_shape(&mut self) -> Result<Arc<Shape>, Cause> {
        self.names.clear();
        for key in &self.field_keys {
            self.name.clear();
            unescape(self.measurement, MEASUREMENT_ENDS, &mut self.name);
            self.name.push(b'.');
            unescape(key, KEY_ENDS, &mut self.name);
            if !self.metric_tags.is_empty() {
                self.name.push(b'{');
                write_tag_set(&self.metric_tags, &mut self.name);
                self.name.push(b'}');
            }
            self.names.put_sized(&self.name);
            // `Shape` names the fault. Going on would repeat a huge name for every field.
            if self.name.len() > NAME_BYTES_MAX {
                break;
            }
        }
        Ok(Shape::from_encoded(&self.names)?)
    }
}

/// Commas and equals signs keep their backslash, so that two tag sets never look alike.
fn write_tag_set(tags: &[Tag<'_>], out: &mut Vec<u8>) {
    for (index, (key, value)) in tags.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        unescape(key, b" ", out);
        out.push(b'=');
        unescape(value, b" ", out);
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
