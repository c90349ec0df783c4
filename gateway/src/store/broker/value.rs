//! The one form of every catalog value that holds messages: a head, and then the messages.
//!
//! A message can be erased without knowing what the head means. It leaves an empty place.

use std::sync::Arc;

use saltline_engine::encoding::{Malformed, Put};
use saltline_engine::{CatalogChange, Error};

use super::Message;
use crate::store::Format;

const FORMAT: Format = Format { version: 1, name: "a retained or queued message" };

pub struct Value<'a> {
    pub head: &'a [u8],
    pub messages: Vec<Option<Arc<Message>>>,
}

impl<'a> Value<'a> {
    pub fn decode(value: &'a [u8]) -> Result<Self, Error> {
        let mut reader = FORMAT.open(value)?;
        let (head, mut messages) = (reader.sized()?, Vec::new());
        while !reader.is_empty() {
            let length = u32::from_le_bytes(reader.array()?);
            let bytes = Some(reader.bytes(length as usize)?).filter(|bytes| !bytes.is_empty());
            messages.push(bytes.map(Message::decode).transpose()?.map(Arc::new));
        }
        Ok(Self { head, messages })
    }

    pub(super) fn only_head(value: &[u8]) -> Result<&[u8], Error> {
        Ok(FORMAT.open(value)?.sized()?)
    }

    pub(super) fn message(&self, place: usize) -> Result<Option<Arc<Message>>, Malformed> {
        self.messages.get(place).cloned().ok_or(Malformed)
    }

    /// Returns whether there was a message to erase.
    pub fn erase(&mut self, is_unwanted: impl Fn(&Message) -> bool) -> bool {
        let erased = self.messages.iter_mut().filter_map(|it| it.take_if(|it| is_unwanted(it)));
        erased.count() > 0
    }

    pub fn put(&self, key: Vec<u8>) -> CatalogChange {
        put(key, self.head, self.messages.iter().map(Option::as_deref))
    }
}

pub(super) fn put<'a>(
    key: Vec<u8>,
    head: &[u8],
    messages: impl IntoIterator<Item = Option<&'a Message>>,
) -> CatalogChange {
    let mut value = vec![FORMAT.version];
    value.put_sized(head);
    for message in messages {
        let start = value.len() + 4;
        value.reserve(message.map_or(0, Message::bytes));
        value.resize(start, 0);
        message.into_iter().for_each(|message| message.encode(&mut value));
        let length = (value.len() - start) as u32;
        value[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }
    CatalogChange::put(key, value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::access::Visibility;
    use crate::store::broker::QoS;

    #[test]
    fn golden_bytes() {
        let visibility = Visibility::Token("t".into());
        let seen_by = visibility.encode();
        let message = Message::new("a/b".into(), b"hi".into(), QoS::ExactlyOnce, visibility);
        let message = Message {
            retain: true,
            arrival: 258,
            expiry: Some(9),
            properties: vec![1, 1],
            ..message
        };
        let bytes = put(vec![1], b"H", [None, Some(&message)]).value.unwrap();
        let start = [1, 1, b'H', 0, 0, 0, 0, 20 + seen_by.len() as u8, 0, 0, 0];
        let fixed = [6, 2, 1, 0, 0, 0, 0, 0, 0, 10, seen_by.len() as u8];
        assert_eq!(bytes, [&start[..], &fixed, &seen_by, b"\x03a/b\x02\x01\x01hi"].concat());
        assert_eq!(Value::decode(&bytes).unwrap().put(vec![1]).value.unwrap(), bytes);
        assert!(Value::decode(b"\x02").is_err_and(|error| error.to_string().contains("version 2")));
    }
}
