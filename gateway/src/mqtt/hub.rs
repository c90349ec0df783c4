//! The connected clients, and who subscribes to what.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use rmqtt_codec::v5::DisconnectReasonCode;

use super::mailbox::{Live, Mailbox};
use super::subscriptions::FilterTree;

#[derive(Default)]
pub struct Hub {
    clients: Mutex<Clients>,
    subscriptions: RwLock<FilterTree<Subscriber>>,
}

#[derive(Default)]
struct Clients {
    by_id: HashMap<Arc<str>, Arc<Mailbox>>,
    closed: bool,
}

struct Subscriber {
    mailbox: Arc<Mailbox>,
    no_local: bool,
}

impl Hub {
    /// Registers a client. Dismisses and returns the connection that had its id.
    pub(super) fn join(&self, client_id: Arc<str>, mailbox: &Arc<Mailbox>) -> Option<Arc<Mailbox>> {
        let mut clients = self.clients.lock();
        if clients.closed {
            mailbox.dismiss(DisconnectReasonCode::ServerShuttingDown);
        }
        let previous = clients.by_id.insert(client_id, mailbox.clone());
        previous.inspect(|previous| previous.dismiss(DisconnectReasonCode::SessionTakenOver))
    }

    pub(super) fn leave(&self, client_id: &str, mailbox: &Arc<Mailbox>) {
        let mut clients = self.clients.lock();
        if clients.by_id.get(client_id).is_some_and(|current| Arc::ptr_eq(current, mailbox)) {
            clients.by_id.remove(client_id);
        }
    }

    /// Dismisses every client, now and to come.
    pub(super) fn close(&self) {
        let mut clients = self.clients.lock();
        clients.closed = true;
        clients
            .by_id
            .values()
            .for_each(|mailbox| mailbox.dismiss(DisconnectReasonCode::ServerShuttingDown));
    }

    pub(super) fn subscribe(&self, filter: &str, mailbox: &Arc<Mailbox>, no_local: bool) {
        self.subscriptions.write().insert(
            filter,
            number(mailbox),
            Subscriber { mailbox: mailbox.clone(), no_local },
        );
    }

    pub(super) fn unsubscribe(&self, filter: &str, mailbox: &Arc<Mailbox>) {
        self.subscriptions.write().remove(filter, number(mailbox));
    }

    #[inline]
    pub(super) fn has_subscribers(&self, topic: &str) -> bool {
        let mut found = false;
        self.subscriptions.read().matches(topic, &mut |_, _| found = true);
        found
    }

    /// Gives the message to each subscriber in its audience once, however many of its filters match.
    pub(super) fn publish(&self, message: Live, publisher: &Arc<Mailbox>) {
        let subscriptions = self.subscriptions.read();
        let mut receivers = Vec::new();
        subscriptions.matches(&message.topic, &mut |receiver, subscriber| {
            if !(subscriber.no_local && receiver == number(publisher))
                && message.audience.has(&subscriber.mailbox.pass)
            {
                receivers.push(&subscriber.mailbox);
            }
        });
        receivers.sort_unstable_by_key(|mailbox| number(mailbox));
        receivers.dedup_by_key(|mailbox| number(mailbox));
        let message = Arc::new(message);
        receivers.iter().for_each(|mailbox| mailbox.deliver(&message));
    }
}

fn number(mailbox: &Arc<Mailbox>) -> usize {
    Arc::as_ptr(mailbox).addr()
}
