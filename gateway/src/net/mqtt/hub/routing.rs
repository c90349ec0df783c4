//! From the messages of one write to what each session gets of them, and where that is kept.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use saltline_engine::{CatalogChange, Error, Write};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::mailbox::{Parcel, Placement};
use super::session::Session;
use super::state::{Hub, Subscriber};
use crate::net::mqtt::subscriptions::FilterTree;
use crate::store::broker::gateways::News;
use crate::store::broker::queue::{self, Addition};
use crate::store::broker::{Clock, Delivery, Message, QoS, Stamp, retained};

/// So that a queue's entry fits in one value of the catalog, even with a last message of the largest size.
pub(super) const POST_BYTES_MAX: usize = 512 << 10;
/// So that routing holds up other senders only for some milliseconds.
const POST_DELIVERIES_MAX: usize = 100_000;

/// What one write of a client has for the hub.
#[derive(Default)]
pub struct Post {
    messages: Vec<Arc<Message>>,
    pub bytes: usize,
    deliveries: usize,
    /// To the client's own session.
    pub changes: Vec<CatalogChange>,
    pub changes_filters: bool,
}

impl Post {
    pub fn add(&mut self, message: Message, subscribers: usize) {
        self.bytes += message.bytes();
        self.deliveries += subscribers;
        self.messages.push(Arc::new(message));
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.changes.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= POST_BYTES_MAX
            || self.deliveries >= POST_DELIVERIES_MAX
            || self.changes.len() >= 4096
    }
}

impl Hub {
    /// Whether a subscription would get it.
    pub fn reaches(&self, message: &Message, from: &Session) -> bool {
        let mut is_reached = false;
        self.routes.read().matches(&message.topic, &mut |_, subscriber| {
            is_reached = is_reached || subscriber.wants(message, from.id);
        });
        is_reached
    }

    /// Adds to `write` what is kept of `post`, and has subscribers told once it is stored. The caller has the turn.
    pub fn route(self: &Arc<Self>, post: Post, from: &Session, write: &mut Write) -> Stamp {
        let Post { messages, changes, changes_filters, .. } = post;
        let before = write.catalog.len();
        let (stamp, mut dispatch) = self.route_messages(&messages, from.id, write);
        let kept = messages.iter().filter(|message| message.retain);
        write.catalog.extend(kept.map(|message| retained::change(message, stamp, from.owner)));
        if write.catalog.len() > before {
            write.catalog.push(Clock::note(stamp));
        }
        // So that a subscriber can still empty its queue when the disk is nearly full.
        write.is_upkeep = write.is_empty() && messages.is_empty();
        write.catalog.extend(changes);

        let name = from.name;
        write.once_stored(move || {
            dispatch.deliver();
            if changes_filters {
                dispatch.hub.announce(News::Changed, name);
            }
        });
        stamp
    }

    /// Passes on messages of the gateway's own. They are queued in the same write as `changes`.
    pub async fn publish(
        self: &Arc<Self>,
        messages: Vec<Arc<Message>>,
        changes: Vec<CatalogChange>,
    ) -> Result<(), Error> {
        let (mut write, turn) = (Write::to_catalog(changes), self.turn.lock().await);
        let (stamp, mut dispatch) = self.route_messages(&messages, Stamp::default(), &mut write);
        write.catalog.push(Clock::note(stamp));
        write.once_stored(move || dispatch.deliver());
        let commit = self.engine.submit(write).await;
        drop(turn);
        commit.await
    }

    fn route_messages(
        self: &Arc<Self>,
        messages: &[Arc<Message>],
        from: Stamp,
        write: &mut Write,
    ) -> (Stamp, Dispatch) {
        let routes = self.routes.read();
        let stamp = self.next_stamp();
        let mut lists = Lists::default();
        lists.add_all(&routes, messages, from);
        let parcels = lists.into_parcels(self);
        drop(routes);
        (stamp, self.place_all(stamp, messages, parcels, write))
    }

    /// Like [`route`](Self::route), for deliveries that members of groups have left behind. Returns how many have no member to go to.
    pub(super) fn route_again(self: &Arc<Self>, left: &[Delivery], write: &mut Write) -> usize {
        let routes = self.routes.read();
        let stamp = self.next_stamp();
        let (mut lists, mut unwanted) = (Lists::default(), 0);
        for (place, Delivery { message, group, .. }) in (0..).zip(left) {
            let mut members = Vec::new();
            routes.matches(&message.topic, &mut |_, it| {
                if it.group_digest() == *group && it.wants(message, Stamp::default()) {
                    members.push(it);
                }
            });
            lists.branches.clear();
            match take_turn(&members) {
                Some(member) => lists.add(place, message, &[member]),
                None => unwanted += 1,
            }
        }
        let parcels = lists.into_parcels(self);
        drop(routes);
        let messages = Vec::from_iter(left.iter().map(|delivery| delivery.message.clone()));
        let mut dispatch = self.place_all(stamp, &messages, parcels, write);
        write.catalog.push(Clock::note(stamp));
        write.once_stored(move || dispatch.deliver());
        unwanted
    }

    /// The caller holds the routes, so that a new subscription knows which writes reach it.
    fn next_stamp(&self) -> Stamp {
        let stamp = self.clock.tick();
        *self.routed.lock() = stamp;
        stamp
    }

    fn place_all(
        self: &Arc<Self>,
        stamp: Stamp,
        messages: &[Arc<Message>],
        parcels: Vec<(Arc<Session>, Arc<Parcel>)>,
        write: &mut Write,
    ) -> Dispatch {
        let place = |(session, parcel): (Arc<Session>, Arc<Parcel>)| {
            let placement = self.place(&session, &parcel);
            (session, parcel, placement)
        };
        let parcels = Vec::from_iter(parcels.into_iter().map(place));
        let stored = parcels.iter().filter(|(_, _, placement)| *placement == Placement::Stored);
        let additions = Vec::from_iter(stored.map(|(session, parcel, _)| Addition {
            session: session.id,
            deliveries: &parcel.deliveries,
            places: &parcel.places,
            bytes: parcel.reliable.1,
        }));
        if !additions.is_empty() {
            let mut unswept = queue::add(stamp, messages, &additions, &mut write.catalog);
            if let Some(peers) = &self.peers {
                // Another gateway may be the one that removes them.
                unswept += additions.iter().map(|addition| addition.bytes).sum::<usize>();
                peers.lock().is_active = true;
            }
            self.unswept_bytes.fetch_add(unswept, Ordering::Relaxed);
        }
        Dispatch { hub: self.clone(), stamp, parcels }
    }

    fn place(&self, session: &Session, parcel: &Parcel) -> Placement {
        let (count, bytes) = parcel.reliable;
        if count == 0 {
            return Placement::Nowhere;
        }
        let mut mailbox = session.mailbox.lock();
        let after = mailbox.stored_bytes + bytes;
        if mailbox.is_full || after > self.options.max_queue / 2 {
            let expires = parcel.deliveries.iter().map(|it| it.message.expires()).max();
            self.sweep_due.fetch_min(expires.unwrap_or(i64::MAX), Ordering::Relaxed);
        }
        if session.is_persistent && self.resize_queue(session, &mut mailbox, after, false) {
            return Placement::Stored;
        } else if mailbox.live.as_mut().is_some_and(|live| live.keeps_up(parcel)) {
            return Placement::InMemory;
        } else if mailbox.has_ended {
            return Placement::Nowhere;
        } else if self.resize_queue(session, &mut mailbox, after, false) {
            return Placement::Stored;
        }
        self.options.metrics.dropped_for_full_queue.inc_by(count as u64);
        let was_full = std::mem::replace(&mut mailbox.is_full, true);
        drop(mailbox);
        if !was_full {
            self.sweep_due.store(0, Ordering::Relaxed);
            let client = session.state.lock().record.as_ref().map(|it| it.client_id.clone());
            tracing::warn!(
                client = ?client.unwrap_or_default(),
                "a subscriber's queue has no more room (max_queue, max_queues, or the disk), and misses messages"
            );
        }
        Placement::Nowhere
    }
}

impl Subscriber {
    /// Each token has groups of its own, so that none can take another's messages.
    fn group(&self) -> (&str, &str) {
        (&self.filter, &self.session.principal.id)
    }

    /// `None` unless it is a member of one.
    #[inline]
    fn group_digest(&self) -> Option<NonZeroU64> {
        self.last_turn.as_ref()?;
        let (filter, token) = self.group();
        NonZeroU64::new(xxh3_64_with_seed(filter.as_bytes(), xxh3_64(token.as_bytes())))
    }

    #[inline]
    fn wants(&self, message: &Message, from: Stamp) -> bool {
        !(self.options.no_local && self.session.id == from)
            && message.visibility.includes(&self.session.principal, &message.topic)
    }
}

/// What subscribers get once a write is stored. If it is dropped before, the write has failed.
struct Dispatch {
    hub: Arc<Hub>,
    stamp: Stamp,
    parcels: Vec<(Arc<Session>, Arc<Parcel>, Placement)>,
}

impl Dispatch {
    fn deliver(&mut self) {
        let Self { hub, stamp, parcels } = self;
        let metrics = &hub.options.metrics;
        for (session, parcel, placement) in parcels.drain(..) {
            let mut mailbox = session.mailbox.lock();
            if placement == Placement::Stored {
                mailbox.last_stored = mailbox.last_stored.max(*stamp);
                if mailbox.is_elsewhere {
                    hub.announce(News::Queued, session.name);
                }
            }
            if let Some(live) = &mut mailbox.live {
                match live.add(*stamp, parcel, placement, hub.reads_store(&session)) {
                    0 => {}
                    missed => _ = metrics.dropped_for_slow_reader.inc_by(missed as u64),
                }
            } else if placement == Placement::InMemory && session.is_persistent {
                metrics.dropped_for_full_queue.inc_by(parcel.reliable.0 as u64);
            } else if placement == Placement::InMemory {
                metrics.dropped_for_leaving.inc_by(parcel.reliable.0 as u64);
            }
        }
    }
}

impl Drop for Dispatch {
    fn drop(&mut self) {
        for (session, parcel, placement) in &self.parcels {
            if *placement == Placement::Stored {
                self.hub.count_queued(session, -(parcel.reliable.1 as i64));
            }
        }
        self.hub.settled.send_modify(|settled| *settled = self.stamp.max(*settled));
    }
}

/// Each session's deliveries, as a list that is linked backwards. Sessions share the steps that they have in common,
/// so those that get the same messages in the same way end on one step, and the memory does not grow with their number.
#[derive(Default)]
struct Lists<'a> {
    steps: Vec<Step>,
    /// By the address of the session.
    ends: HashMap<usize, (&'a Arc<Session>, Option<u32>)>,
    /// The steps of the current message, by the step before them.
    branches: HashMap<(Option<u32>, Manner), u32>,
}

/// The QoS, the retain flag, the subscription identifiers and the group of a delivery.
type Manner = (QoS, bool, Vec<u32>, Option<NonZeroU64>);

struct Step {
    before: Option<u32>,
    place: u32,
    delivery: Delivery,
}

impl<'a> Lists<'a> {
    fn add_all(
        &mut self,
        routes: &'a FilterTree<Subscriber>,
        messages: &[Arc<Message>],
        from: Stamp,
    ) {
        let (mut single, mut grouped) = (Vec::<&Subscriber>::new(), Vec::<&Subscriber>::new());
        let mut previous: Option<&Message> = None;
        for (place, message) in (0..).zip(messages) {
            let is_alike =
                |it: &Message| it.topic == message.topic && it.visibility == message.visibility;
            if !previous.replace(message).is_some_and(is_alike) {
                single.clear();
                grouped.clear();
                routes.matches(&message.topic, &mut |_, subscriber| {
                    if subscriber.wants(message, from) {
                        if subscriber.last_turn.is_some() { &mut grouped } else { &mut single }
                            .push(subscriber);
                    }
                });
                single.sort_unstable_by_key(|subscriber| Arc::as_ptr(&subscriber.session));
                grouped.sort_unstable_by(|one, other| one.group().cmp(&other.group()));
            }
            self.branches.clear();
            // A session gets one copy for all its overlapping filters, and one for each group whose turn it has.
            for overlapping in
                single.chunk_by(|one, other| Arc::ptr_eq(&one.session, &other.session))
            {
                self.add(place, message, overlapping);
            }
            for members in grouped.chunk_by(|one, other| one.group() == other.group()) {
                if let Some(member) = take_turn(members) {
                    self.add(place, message, &[member]);
                }
            }
        }
    }

    #[inline]
    fn add(&mut self, place: u32, message: &Arc<Message>, subscribers: &[&'a Subscriber]) {
        let (session, mut manner) = (&subscribers[0].session, Manner::default());
        for Subscriber { options, .. } in subscribers {
            manner.0 = manner.0.max(options.qos.min(message.qos));
            manner.1 |= options.retain_as_published && message.retain;
            manner.2.extend(options.id);
        }
        // One at QoS 2 may have arrived, and must not go to a second member.
        manner.3 = subscribers[0].group_digest().filter(|_| manner.0 == QoS::AtLeastOnce);
        let (_, end) = self.ends.entry(Arc::as_ptr(session).addr()).or_insert((session, None));
        let step = self.branches.entry((*end, manner)).or_insert_with_key(|(before, manner)| {
            let (qos, retain, subscription_ids, group) = manner.clone();
            let delivery =
                Delivery { message: message.clone(), qos, retain, subscription_ids, group };
            self.steps.push(Step { before: *before, place, delivery });
            self.steps.len() as u32 - 1
        });
        *end = Some(*step);
    }

    fn into_parcels(self, hub: &Hub) -> Vec<(Arc<Session>, Arc<Parcel>)> {
        let mut ends = Vec::from_iter(self.ends.into_values());
        ends.sort_unstable_by_key(|&(_, end)| end);
        let (step, mut parcels) = (|at: Option<u32>| self.steps.get(at? as usize), Vec::new());
        let shared_bytes_max = hub.options.backlogs.capacity() / 2;
        for sharers in ends.chunk_by(|one, other| one.1 == other.1) {
            let steps =
                Vec::from_iter(std::iter::successors(step(sharers[0].1), |it| step(it.before)));
            let list = steps.iter().rev().map(|step| (step.place, step.delivery.clone())).unzip();
            let parcel =
                Arc::new(Parcel::new(list, sharers.len(), &hub.parcel_bytes, shared_bytes_max));
            parcels.extend(sharers.iter().map(|&(session, _)| (session.clone(), parcel.clone())));
        }
        parcels
    }
}

/// The member that has waited longest, among those who are connected and have the least backlog.
fn take_turn<'a>(members: &[&'a Subscriber]) -> Option<&'a Subscriber> {
    let last_turn =
        |it: &Subscriber| it.last_turn.as_ref().map_or(0, |at| at.load(Ordering::Relaxed));
    let member = *members.iter().min_by_key(|member| {
        let mailbox = member.session.mailbox.lock();
        let backlog = mailbox.live.as_ref().map(|live| (live.is_behind, live.bytes));
        (backlog.is_none() && !mailbox.is_elsewhere, backlog.unwrap_or_default(), last_turn(member))
    })?;
    let latest = members.iter().map(|member| last_turn(member)).max()?;
    member.last_turn.as_ref()?.store(latest + 1, Ordering::Relaxed);
    Some(member)
}
