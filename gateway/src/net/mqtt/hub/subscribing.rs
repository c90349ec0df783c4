//! Adding and removing subscriptions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::session::{Session, State, filter_bytes};
use super::state::{Hub, OnSubscribe, Subscriber};
use crate::base::limits::FILTERS_PER_CLIENT_MAX;
use crate::net::mqtt::subscriptions::split_share;
use crate::store::broker::Stamp;
use crate::store::broker::sessions::Options;

impl Hub {
    /// Returns whether the subscription is new, and the stamp after which writes reach it. `None` without room.
    pub fn subscribe(
        &self,
        session: &Arc<Session>,
        filter: &str,
        options: Options,
    ) -> Option<(bool, Stamp)> {
        if !session.is_persistent {
            self.sessions.lock().by_id.entry(session.id).or_insert_with(|| session.clone());
        }
        let state = &mut *session.state.lock();
        let is_new = !state.filters.contains_key(filter);
        let bytes = state.memory_bytes + filter_bytes(filter);
        let has_room = !is_new
            || state.filters.len() < FILTERS_PER_CLIENT_MAX
                && self.resize_memory(session, state, bytes, false);
        has_room.then(|| (is_new, self.add_route(session, state, filter, options)))
    }

    /// Returns whether there was such a subscription.
    pub fn unsubscribe(&self, session: &Session, filter: &str) -> bool {
        let state = &mut *session.state.lock();
        let existed = state.filters.remove(filter).is_some();
        if existed {
            self.routes.write().remove(split_share(filter).1, number(session, filter));
            let bytes = state.memory_bytes - filter_bytes(filter);
            self.resize_memory(session, state, bytes, true);
        }
        existed
    }

    /// Gives a session the subscriptions that the store has for it, with no gap for those that stay.
    pub(super) fn set_filters(&self, session: &Arc<Session>, filters: &[(String, Options)]) {
        let is_gone = |old: &&Arc<str>| !filters.iter().any(|(filter, _)| **filter == ***old);
        let gone = Vec::from_iter(session.state.lock().filters.keys().filter(is_gone).cloned());
        gone.iter().for_each(|filter| _ = self.unsubscribe(session, filter));
        let state = &mut *session.state.lock();
        for (filter, options) in filters {
            if !state.filters.contains_key(&**filter) {
                let bytes = state.memory_bytes + filter_bytes(filter);
                self.resize_memory(session, state, bytes, true);
            }
            self.add_route(session, state, filter, *options);
        }
    }

    fn add_route(
        &self,
        session: &Arc<Session>,
        state: &mut State,
        filter: &str,
        options: Options,
    ) -> Stamp {
        let (share, path) = split_share(filter);
        let (text, last_turn) = (Arc::<str>::from(filter), share.map(|_| AtomicU64::new(0)));
        state.filters.insert(text.clone(), options);
        let subscriber = Subscriber { session: session.clone(), filter: text, options, last_turn };
        let mut routes = self.routes.write();
        routes.insert(path, number(session, filter), subscriber);
        self.was_subscribed_to.store(true, Ordering::Release);
        *self.routed.lock()
    }

    /// How many subscriptions match, those of absent sessions too.
    #[inline]
    pub fn subscriber_count(&self, topic: &str) -> usize {
        if self.was_subscribed_to.load(Ordering::Acquire) {
            self.routes.read().count(topic)
        } else {
            0
        }
    }

    pub fn has_subscribers(&self, topic: &str) -> bool {
        self.subscriber_count(topic) > 0
    }

    /// Has `listener` told of each filter that a client subscribes to, or comes back to. It must not block.
    pub fn on_subscribe(&self, listener: OnSubscribe) {
        let _ = self.on_subscribe.set(listener);
    }

    pub fn notify_subscribed(&self, session: &Session, filter: &str) {
        self.on_subscribe
            .get()
            .into_iter()
            .for_each(|listener| listener(&session.principal, split_share(filter).1));
    }
}

/// Tells apart the subscriptions that end at one place in the tree.
fn number(session: &Session, filter: &str) -> usize {
    let share = split_share(filter)
        .0
        .map_or(0, |share| xxh3_64_with_seed(share.as_bytes(), session.id.run()));
    std::ptr::from_ref(session).addr() ^ share as usize
}
