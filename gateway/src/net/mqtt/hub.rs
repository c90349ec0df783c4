//! The connected clients, and who subscribes to what.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use bytestring::ByteString;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use rmqtt_codec::v5::{DisconnectReasonCode, PublishProperties};
use tokio::sync::Notify;

use super::permissions::Visibility;
use super::subscriptions::FilterTree;
use crate::base::budget::{Held, Pool};
use crate::base::limits::SUBSCRIBER_BACKLOG_BYTES_MAX;
use crate::store::access::Principal;

#[derive(Default)]
pub struct Hub {
    clients: Mutex<Clients>,
    subscriptions: RwLock<FilterTree<Subscriber>>,
    /// Until then, no message pays for a lock that the cores would pass back and forth.
    was_subscribed_to: AtomicBool,
}

#[derive(Default)]
struct Clients {
    by_id: HashMap<Arc<str>, Arc<ClientHandle>>,
    closed: bool,
}

struct Subscriber {
    client: Arc<ClientHandle>,
    no_local: bool,
}

impl Hub {
    /// Registers a client. Closes and returns the connection that had its id.
    pub(super) fn join(
        &self,
        client_id: Arc<str>,
        client: &Arc<ClientHandle>,
    ) -> Option<Arc<ClientHandle>> {
        let mut clients = self.clients.lock();
        if clients.closed {
            client.close(DisconnectReasonCode::ServerShuttingDown);
        }
        let previous = clients.by_id.insert(client_id, client.clone());
        previous.inspect(|previous| previous.close(DisconnectReasonCode::SessionTakenOver))
    }

    pub(super) fn leave(&self, client_id: &str, client: &Arc<ClientHandle>) {
        let mut clients = self.clients.lock();
        if clients.by_id.get(client_id).is_some_and(|current| Arc::ptr_eq(current, client)) {
            clients.by_id.remove(client_id);
        }
    }

    /// Closes every client, now and to come.
    pub(super) fn close(&self) {
        let mut clients = self.clients.lock();
        clients.closed = true;
        clients
            .by_id
            .values()
            .for_each(|client| client.close(DisconnectReasonCode::ServerShuttingDown));
    }

    pub(super) fn subscribe(&self, filter: &str, client: &Arc<ClientHandle>, no_local: bool) {
        let subscriber = Subscriber { client: client.clone(), no_local };
        self.subscriptions.write().insert(filter, number(client), subscriber);
        self.was_subscribed_to.store(true, Ordering::Release);
    }

    pub(super) fn unsubscribe(&self, filter: &str, client: &Arc<ClientHandle>) {
        self.subscriptions.write().remove(filter, number(client));
    }

    #[inline]
    pub(super) fn has_subscribers(&self, topic: &str) -> bool {
        let mut found = false;
        if self.was_subscribed_to.load(Ordering::Acquire) {
            self.subscriptions.read().matches(topic, &mut |_, _| found = true);
        }
        found
    }

    /// Gives the message to each subscriber who may see it once, however many of its filters match.
    pub(super) fn publish(&self, message: Message, publisher: &Arc<ClientHandle>) {
        let subscriptions = self.subscriptions.read();
        let mut receivers = Vec::new();
        subscriptions.matches(&message.topic, &mut |receiver, subscriber| {
            if !(subscriber.no_local && receiver == number(publisher))
                && message.visibility.includes(&subscriber.client.principal, &message.topic)
            {
                receivers.push(&subscriber.client);
            }
        });
        receivers.sort_unstable_by_key(|client| number(client));
        receivers.dedup_by_key(|client| number(client));
        let message = Arc::new(message);
        receivers.iter().for_each(|client| client.deliver(&message));
    }
}

fn number(client: &Arc<ClientHandle>) -> usize {
    Arc::as_ptr(client).addr()
}

/// A message for subscribers.
#[derive(Debug)]
pub struct Message {
    pub topic: ByteString,
    pub payload: Bytes,
    pub properties: Option<PublishProperties>,
    /// The size of the packet that it came in, or about that.
    pub bytes: usize,
    pub visibility: Visibility,
}

/// How other tasks reach a connection: with live messages, or to tell it to end.
#[derive(Debug)]
pub struct ClientHandle {
    /// Its client's.
    pub principal: Arc<Principal>,
    state: Mutex<State>,
    changed: Notify,
    /// Locked for as long as the connection may still submit writes.
    pub submitting: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct State {
    messages: VecDeque<Arc<Message>>,
    /// For `messages`, and for those that are taken and not yet sent.
    held: Held,
    taken_bytes: usize,
    close_reason: Option<DisconnectReasonCode>,
}

impl ClientHandle {
    pub fn new(principal: Arc<Principal>, backlogs: &Arc<Pool>) -> Self {
        let (messages, held) = (VecDeque::new(), backlogs.hold(0));
        let state = Mutex::new(State { messages, held, taken_bytes: 0, close_reason: None });
        Self { principal, state, changed: Notify::new(), submitting: tokio::sync::Mutex::default() }
    }

    /// Never waits: a subscriber that is too far behind misses the message, as QoS 0 allows.
    fn deliver(&self, message: &Arc<Message>) {
        let mut state = self.state.lock();
        let bytes = state.held.bytes();
        if bytes < SUBSCRIBER_BACKLOG_BYTES_MAX
            && state.held.try_resize(bytes + size_of::<Message>() + message.bytes)
        {
            state.messages.push_back(message.clone());
            self.changed.notify_one();
        }
    }

    pub fn take(&self) -> Option<Arc<Message>> {
        let mut state = self.state.lock();
        let message = state.messages.pop_front()?;
        state.taken_bytes += size_of::<Message>() + message.bytes;
        Some(message)
    }

    /// Counts the messages taken so far as sent, and returns their size.
    pub fn release_sent(&self) -> usize {
        let State { held, taken_bytes, .. } = &mut *self.state.lock();
        held.resize(held.bytes() - *taken_bytes);
        std::mem::take(taken_bytes)
    }

    fn close(&self, reason: DisconnectReasonCode) {
        self.state.lock().close_reason.get_or_insert(reason);
        self.changed.notify_one();
    }

    pub fn close_reason(&self) -> Option<DisconnectReasonCode> {
        self.state.lock().close_reason
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
