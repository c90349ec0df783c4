//! Retained messages, by topic. None is kept in memory.

use std::ops::Range;
use std::sync::Arc;

use saltline_engine::{Catalog, CatalogChange, Error};

use super::value::{self, Value};
use super::{Message, Stamp};
use crate::store::keys::{self, Key, RETAINED_TOPIC_BYTES_MAX};

/// Small, since most of a page may not match, and a seek may then skip more than a longer page would hold.
const PAGE_ENTRIES: usize = 256;

/// An empty payload clears the topic. `owner` is whose share of the room it takes.
pub fn change(message: &Message, stamp: Stamp, owner: u64) -> CatalogChange {
    let key = keys::retained(&message.topic);
    if message.payload.is_empty() {
        return CatalogChange::remove(key);
    }
    value::put(key, &[&stamp.0.to_be_bytes()[..], &owner.to_be_bytes()].concat(), [Some(message)])
}

/// The owner of a stored one, and what it counts as. One that cannot be read is nobody's.
pub fn holding(stored: &[u8]) -> (u64, usize) {
    let Ok(value) = Value::decode(stored) else { return (0, stored.len()) };
    let owner = value.head.get(size_of::<Stamp>()..).and_then(|rest| rest.first_chunk().copied());
    (
        owner.map_or(0, u64::from_be_bytes),
        value.messages.iter().flatten().map(|it| it.bytes()).sum(),
    )
}

/// The keys that may match `filter`.
pub fn keys_of(filter: &str) -> Range<Key> {
    let Some(wildcard) = filter.find(['+', '#']) else { return keys::only(keys::retained(filter)) };
    // `a/#` matches `a` too.
    let end = if filter[wildcard..] == *"#" { wildcard.saturating_sub(1) } else { wildcard };
    let literal = &filter.as_bytes()[..end.min(RETAINED_TOPIC_BYTES_MAX)];
    keys::under(&[keys::RETAINED.as_bytes(), literal].concat())
}

/// About `bytes` of the messages from the start of `keys`, whether or not they match, and where to go on.
pub async fn page(
    catalog: &dyn Catalog,
    filter: &str,
    keys: Range<Key>,
    bytes: usize,
) -> Result<(Vec<(Stamp, Arc<Message>)>, Option<Key>), Error> {
    let (end, mut messages) = (keys.end.clone(), Vec::new());
    let entries = catalog.catalog_page(keys, PAGE_ENTRIES, bytes).await?;
    for entry in &entries {
        let value = Value::decode(&entry.value)?;
        let stamp = Stamp::read(value.head)?;
        messages.extend(value.message(0)?.map(|message| (stamp, message)));
    }
    let next = entries.last().map(|last| {
        let (prefix, topic) = last.key.split_at(keys::RETAINED.len());
        [prefix, &seek(filter, topic)].concat()
    });
    Ok((messages, next.filter(|next| *next < end)))
}

/// A bound above `topic`, such that no topic between them matches `filter`.
fn seek(filter: &str, topic: &[u8]) -> Vec<u8> {
    let successor = [topic, &[0]].concat();
    if topic.len() >= RETAINED_TOPIC_BYTES_MAX {
        return successor;
    }
    let (mut wanted, mut start) = (filter.split('/'), 0);
    for level in topic.split(|&byte| byte == b'/') {
        let (parent, rest) = topic.split_at(start);
        // No topic holds a byte 0xff.
        let past_parent = || [parent, &[0xff]].concat();
        match wanted.next().map(str::as_bytes) {
            None => return past_parent(),
            Some(b"#") => break,
            Some(name) if name == b"+" || name == level => start += level.len() + 1,
            Some(name) if start + name.len() >= RETAINED_TOPIC_BYTES_MAX => break,
            Some(name) if rest < name => return [parent, name].concat(),
            // Such as `b-2`, which sorts between `b` and `b/c`.
            Some(name) if *rest < *[name, b"/"].concat() => return [parent, name, b"/"].concat(),
            Some(_) => return past_parent(),
        }
    }
    successor
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn matches(filter: &[&str], topic: &[&str]) -> bool {
        match (filter, topic) {
            (["#"], _) | ([], []) => true,
            ([wanted, filter @ ..], [level, topic @ ..]) => {
                (*wanted == "+" || wanted == level) && matches(filter, topic)
            }
            _ => false,
        }
    }

    #[test]
    fn no_seek_passes_a_match() {
        let paths = |levels: &'static [&str]| {
            (1..=3).flat_map(move |depth| {
                vec![levels.to_vec(); depth].into_iter().multi_cartesian_product()
            })
        };
        let topics = paths(&["", "b", "b-2", "b2", "c"]).map(|it| (it.join("/"), it));
        let topics = topics.sorted().collect_vec();
        let is_valid = |filter: &Vec<&str>| !filter[..filter.len() - 1].contains(&"#");
        for levels in paths(&["", "b", "b2", "+", "#"]).filter(is_valid) {
            let filter = levels.join("/");
            let wanted = topics.iter().filter(|(_, topic)| matches(&levels, topic));
            let wanted = wanted.map(|(topic, _)| topic).collect_vec();
            assert!(wanted.iter().all(|topic| keys_of(&filter).contains(&keys::retained(topic))));
            for (topic, _) in &topics {
                let bound = seek(&filter, topic.as_bytes());
                let next = wanted.iter().find(|wanted| **wanted > topic);
                assert!(*bound > *topic.as_bytes(), "{filter} {topic}");
                assert!(next.is_none_or(|next| *next.as_bytes() >= *bound), "{filter} {topic}");
            }
        }
        assert_eq!(seek("+/state", b"a/config/1"), b"a/state");
        assert_eq!(seek("+/state", b"a/values/1"), b"a/\xff");
    }
}
