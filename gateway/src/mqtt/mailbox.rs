//! How other tasks reach a connection: with live messages, or to tell it to end.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use bytestring::ByteString;
use parking_lot::Mutex;
use rmqtt_codec::v5::{DisconnectReasonCode, PublishProperties};
use tokio::sync::Notify;

use super::audience::Audience;
use crate::access::Pass;
use crate::capacity::{Held, Pool};
use crate::limits::SUBSCRIBER_BACKLOG_BYTES_MAX;

/// A message for subscribers.
#[derive(Debug)]
pub struct Live {
    pub topic: ByteString,
    pub payload: Bytes,
    pub properties: Option<PublishProperties>,
    /// The size of the packet that it came in, or about that.
    pub bytes: usize,
    pub audience: Audience,
}

#[derive(Debug)]
pub struct Mailbox {
    /// Its client's.
    pub pass: Arc<Pass>,
    contents: Mutex<Contents>,
    changed: Notify,
    /// Locked for as long as the connection may still submit writes.
    pub submitting: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct Contents {
    messages: VecDeque<Arc<Live>>,
    /// For `messages`, and for those that are taken and not yet sent.
    held: Held,
    taken_bytes: usize,
    dismissal: Option<DisconnectReasonCode>,
}

impl Mailbox {
    pub fn new(pass: Arc<Pass>, backlogs: &Arc<Pool>) -> Self {
        let (messages, held) = (VecDeque::new(), backlogs.hold(0));
        let contents = Mutex::new(Contents { messages, held, taken_bytes: 0, dismissal: None });
        Self { pass, contents, changed: Notify::new(), submitting: tokio::sync::Mutex::default() }
    }

    /// Never waits: a subscriber that is too far behind misses the message, as QoS 0 allows.
    pub fn deliver(&self, message: &Arc<Live>) {
        let mut contents = self.contents.lock();
        let bytes = contents.held.bytes();
        if bytes < SUBSCRIBER_BACKLOG_BYTES_MAX
            && contents.held.try_resize(bytes + size_of::<Live>() + message.bytes)
        {
            contents.messages.push_back(message.clone());
            self.changed.notify_one();
        }
    }

    pub fn take(&self) -> Option<Arc<Live>> {
        let mut contents = self.contents.lock();
        let message = contents.messages.pop_front()?;
        contents.taken_bytes += size_of::<Live>() + message.bytes;
        Some(message)
    }

    /// Counts the messages taken so far as sent, and returns their size.
    pub fn settle(&self) -> usize {
        let Contents { held, taken_bytes, .. } = &mut *self.contents.lock();
        held.resize(held.bytes() - *taken_bytes);
        std::mem::take(taken_bytes)
    }

    pub fn dismiss(&self, reason: DisconnectReasonCode) {
        self.contents.lock().dismissal.get_or_insert(reason);
        self.changed.notify_one();
    }

    pub fn dismissal(&self) -> Option<DisconnectReasonCode> {
        self.contents.lock().dismissal
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
