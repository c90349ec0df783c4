//! From a line's measurement, labels and fields to metric names. Distinct series never share one.
//!
//! A name is `measurement.field{labels}`. Where that could be split in another way, or is cut short,
//! it comes with a claim, which records what it stands for.

use std::collections::BTreeMap;
use std::sync::Arc;

use saltline_engine::Shape;
use saltline_engine::encoding::Put;
use saltline_sdk::NAME_BYTES_MAX;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::read_back::DEVICE_KEY_MARK;
use super::syntax::{KEY_ENDS, MEASUREMENT_ENDS, unescape};
use crate::decode::{Cause, Claim, Claims};

/// A key and a value, with their backslashes.
pub type Tag<'a> = (&'a [u8], &'a [u8]);

/// `~` and sixteen hexadecimal digits.
const DIGEST_BYTES: usize = 17;

#[derive(Clone)]
pub struct Names {
    pub shape: Arc<Shape>,
    pub claims: Option<Arc<Claims>>,
}

impl Names {
    pub fn new(measurement: &[u8], labels: &[Tag<'_>], fields: &[&[u8]]) -> Result<Self, Cause> {
        let (mut start, mut label_set) = (Vec::new(), Vec::new());
        unescape(measurement, MEASUREMENT_ENDS, &mut start);
        write_tag_set(labels, &mut label_set);
        let series =
            Series { measurement: &start, labels: &label_set, digest: xxh3_64(&label_set) };
        let (mut names, mut name, mut claims) = (Vec::new(), Vec::new(), Vec::new());
        for field in fields {
            name.clear();
            claims.extend(series.name(field, &mut name));
            names.put_sized(&name);
            // `Shape` names the fault. Going on would repeat a huge name for every field.
            if name.len() > NAME_BYTES_MAX {
                break;
            }
        }
        let shape = Shape::from_encoded(&names)?;
        let claims =
            (!claims.is_empty()).then(|| Claims::new(text(&start), as_map(labels), claims));
        Ok(Self { shape, claims })
    }

    /// Names that a rule has chosen. They make no claim, since they are meant to join other data.
    pub fn chosen(chosen: impl Iterator<Item = String>, labels: &[Tag<'_>]) -> Result<Self, Cause> {
        let (mut names, mut label_set) = (Vec::new(), Vec::new());
        write_tag_set(labels, &mut label_set);
        let digest = xxh3_64(&label_set);
        for mut name in chosen.map(String::into_bytes) {
            if !labels.is_empty() && name.len() <= NAME_BYTES_MAX {
                let digest = xxh3_64_with_seed(&name, digest);
                name.push(b'{');
                name.extend_from_slice(&label_set[..label_set.len().min(NAME_BYTES_MAX)]);
                name.push(b'}');
                if name.len() > NAME_BYTES_MAX {
                    end_with_digest(&mut name, digest);
                }
            }
            names.put_sized(&name);
            if name.len() > NAME_BYTES_MAX {
                break;
            }
        }
        Ok(Self { shape: Shape::from_encoded(&names)?, claims: None })
    }

    /// The shape for a device on which the `lost` claims' names mean something else.
    #[cold]
    pub fn without(&self, lost: &[usize]) -> Result<Arc<Shape>, Cause> {
        let lost = self.claims.iter().flat_map(|claims| lost.iter().map(|&at| &claims.list[at]));
        let others: BTreeMap<_, _> =
            lost.map(|claim| (&*claim.name, &*claim.alternative)).collect();
        let names = self.shape.names().iter().map(|name| &**name);
        Ok(Shape::new(names.map(|name| others.get(name).copied().unwrap_or(name)))?)
    }
}

struct Series<'a> {
    measurement: &'a [u8],
    labels: &'a [u8],
    /// Of `labels`.
    digest: u64,
}

impl Series<'_> {
    fn name(&self, field: &[u8], name: &mut Vec<u8>) -> Option<Claim> {
        name.extend_from_slice(self.measurement);
        name.push(b'.');
        unescape(field, KEY_ENDS, name);
        let (field, bare) = (self.measurement.len() + 1, name.len());
        if bare > NAME_BYTES_MAX {
            return None;
        }
        if !self.labels.is_empty() {
            name.push(b'{');
            name.extend_from_slice(&self.labels[..self.labels.len().min(NAME_BYTES_MAX)]);
            name.push(b'}');
        }
        let after_dot = &name[memchr::memchr(b'.', name).unwrap_or(0) + 1..bare];
        let (has_dot, has_brace) = (after_dot.contains(&b'.'), after_dot.contains(&b'{'));
        if !has_dot && !has_brace && name.len() <= NAME_BYTES_MAX {
            return None;
        }
        let digest = xxh3_64_with_seed(&name[..bare], self.digest ^ field as u64);
        let mut alternative = [&name[..bare], b"{_measurement=", self.measurement].concat();
        if !self.labels.is_empty() {
            alternative.push(b',');
            alternative.extend_from_slice(&name[bare + 1..name.len() - 1]);
        }
        alternative.push(b'}');
        let field = text(&name[field..bare]);
        // A name with labels makes no claim, so one that only looks like that must give way in advance.
        if name.len() > NAME_BYTES_MAX
            || (has_brace && name.ends_with(b"}") && name.contains(&b'='))
        {
            end_with_digest(name, digest);
        }
        if alternative.len() > NAME_BYTES_MAX || has_brace {
            end_with_digest(&mut alternative, !digest);
        }
        Some(Claim { name: text(name), alternative: text(&alternative), field })
    }
}

/// Records that the tag `key` names the device in a measurement. Both have their backslashes.
#[cold]
pub fn key_claim(measurement: &[u8], key: &[u8]) -> Arc<Claims> {
    let [measurement, field] =
        [(measurement, MEASUREMENT_ENDS), (key, KEY_ENDS)].map(|(escaped, ends)| {
            let mut plain = Vec::new();
            unescape(escaped, ends, &mut plain);
            text(&plain)
        });
    let name = format!("{measurement}{DEVICE_KEY_MARK}");
    let claim = Claim { alternative: format!("{name}{DEVICE_KEY_MARK}"), name, field };
    Claims::new(measurement, BTreeMap::new(), vec![claim])
}

/// Cuts a name short enough for a digest of all that it stands for, and adds that.
pub fn end_with_digest(name: &mut Vec<u8>, digest: u64) {
    let mut length = name.len().min(NAME_BYTES_MAX - DIGEST_BYTES);
    let is_within_character = |byte: &u8| byte & 0xc0 == 0x80;
    while length > 0 && name.get(length).is_some_and(is_within_character) {
        length -= 1;
    }
    name.truncate(length);
    name.extend(format!("~{digest:016x}").bytes());
}

/// Commas and equals signs keep their backslash, so that two tag sets never look alike.
pub fn write_tag_set(tags: &[Tag<'_>], out: &mut Vec<u8>) {
    for (index, (key, value)) in tags.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        unescape(key, b" ", out);
        out.push(b'=');
        unescape(value, b" ", out);
    }
}

pub fn as_map(tags: &[Tag<'_>]) -> BTreeMap<String, String> {
    let plain = |escaped| {
        let mut plain = Vec::new();
        unescape(escaped, KEY_ENDS, &mut plain);
        text(&plain)
    };
    tags.iter().map(|&(key, value)| (plain(key), plain(value))).collect()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
