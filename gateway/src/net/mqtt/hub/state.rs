//! What the hub keeps, and the steps that all its parts share.
//!
//! Locks are taken in this order: `turn`, `sessions`, a session's state, `routes`, a session's mailbox.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use saltline_engine::{CatalogChange, Engine, Error, Write};
use tokio::sync::watch;

use super::mailbox::Mailbox;
use super::seat::Seats;
use super::session::{Session, State};
use super::space::{RetainedRoom, Space};
use crate::base::budget::Pool;
use crate::base::limits::{LARGE_PAGES_BYTES_MAX, SESSIONS_BYTES_MAX};
use crate::base::metrics::BrokerMetrics;
use crate::net::mqtt::subscriptions::FilterTree;
use crate::store::access::Principal;
use crate::store::broker::gateways::News;
use crate::store::broker::sessions::{self, Name};
use crate::store::broker::{Clock, Stamp};

pub struct Options {
    /// The size of one session's queue, and of all together.
    pub max_queue: usize,
    pub max_queues: usize,
    /// The size of all retained messages.
    pub max_retained: usize,
    /// The memory for what waits for subscribers.
    pub backlogs: Arc<Pool>,
    /// The memory for the filters of sessions that end with their connections.
    pub connections: Arc<Pool>,
    pub metrics: BrokerMetrics,
}

pub type OnSubscribe = Box<dyn Fn(&Principal, &str) + Send + Sync>;

pub struct Hub {
    pub engine: Arc<dyn Engine>,
    pub options: Options,
    pub seats: Seats,
    pub clock: Clock,
    /// Held from routing a write until it is submitted, so that writes are stored in the order of their stamps.
    pub turn: tokio::sync::Mutex<()>,
    /// The stamp of the last write that was routed, and of the last that was stored or has failed.
    pub(super) routed: Mutex<Stamp>,
    pub settled: watch::Sender<Stamp>,
    pub(super) sessions: Mutex<Sessions>,
    pub(super) routes: RwLock<FilterTree<Subscriber>>,
    /// Until then, no message pays for a lock that the cores would pass back and forth.
    pub(super) was_subscribed_to: AtomicBool,
    pub(super) on_subscribe: OnceLock<OnSubscribe>,
    pub(super) parcel_bytes: Arc<AtomicUsize>,
    /// The memory for large messages that subscribers have read from the store.
    pub large_pages: Arc<Pool>,
    pub(super) queue_space: Space,
    pub(super) session_space: Space,
    pub(super) retained_room: RetainedRoom,
    /// About how much the next sweep has to remove or to count again.
    pub(super) unswept_bytes: AtomicUsize,
    /// When something expires in a queue that needs the room.
    pub(super) sweep_due: AtomicI64,
    /// What all queues together may take of a disk that is running short, and so may all retained messages.
    pub disk_room: AtomicU64,
    /// On a shared store.
    pub(super) peers: Option<Mutex<Peers>>,
}

#[derive(Default)]
pub struct Sessions {
    /// The persistent ones.
    pub by_name: HashMap<Name, Arc<Session>>,
    /// Those, and the others once they have subscribed.
    pub by_id: HashMap<Stamp, Arc<Session>>,
    /// When a will is due or a session expires.
    pub due: BTreeSet<(i64, Name)>,
}

pub struct Subscriber {
    pub session: Arc<Session>,
    /// With its `$share/NAME/`, if it has one.
    pub filter: Arc<str>,
    pub options: sessions::Options,
    /// For a member of a group: a number that grows whenever it has its turn.
    pub last_turn: Option<AtomicU64>,
}

#[derive(Default)]
pub struct Peers {
    /// The runs of the other gateways that are alive.
    pub alive: HashSet<u64>,
    /// What they have yet to be told.
    pub news: HashSet<(News, Name)>,
    /// Whether this gateway has stored anything of which they must know that it has an owner.
    pub is_active: bool,
}

impl Hub {
    /// It has no sessions until it has [loaded](Self::load) them.
    pub async fn new(engine: Arc<dyn Engine>, options: Options) -> Result<Self, Error> {
        let clock = Clock::open(&*engine).await?;
        let start = clock.tick();
        Ok(Self {
            seats: Seats::default(),
            clock,
            turn: tokio::sync::Mutex::default(),
            routed: Mutex::new(start),
            settled: watch::Sender::new(start),
            sessions: Mutex::default(),
            routes: RwLock::default(),
            was_subscribed_to: AtomicBool::new(false),
            on_subscribe: OnceLock::new(),
            parcel_bytes: Arc::default(),
            large_pages: Pool::new(LARGE_PAGES_BYTES_MAX),
            queue_space: Space::new(options.max_queues, options.metrics.queued_bytes.clone()),
            session_space: Space::new(SESSIONS_BYTES_MAX, Default::default()),
            retained_room: RetainedRoom::new(
                options.max_retained,
                options.metrics.retained_bytes.clone(),
            ),
            unswept_bytes: AtomicUsize::new(0),
            sweep_due: AtomicI64::new(i64::MAX),
            disk_room: AtomicU64::new(u64::MAX),
            peers: engine.is_shared().then(Mutex::default),
            engine,
            options,
        })
    }

    pub fn is_shared(&self) -> bool {
        self.peers.is_some()
    }

    /// Other gateways add to a persistent session's queue too, so on a shared store only that has the whole order.
    pub fn reads_store(&self, session: &Session) -> bool {
        self.is_shared() && session.is_persistent
    }

    pub(super) fn session(&self, name: Name) -> Option<Arc<Session>> {
        self.sessions.lock().by_name.get(&name).cloned()
    }

    /// Tells the other gateways, if there are any, of something that is stored.
    pub(super) fn announce(&self, news: News, name: Name) {
        if let Some(peers) = &self.peers {
            peers.lock().news.insert((news, name));
        }
    }

    /// Stores changes after all that were routed before.
    pub async fn store(&self, changes: Vec<CatalogChange>) -> Result<(), Error> {
        if changes.is_empty() {
            return Ok(());
        }
        let turn = self.turn.lock().await;
        let commit = self.engine.submit(Write::to_catalog(changes)).await;
        drop(turn);
        commit.await
    }

    /// Waits until each write that has been routed is stored or has failed.
    pub(super) async fn settle(&self) {
        let routed = *self.routed.lock();
        let _ = self.settled.subscribe().wait_for(|&settled| settled >= routed).await;
    }

    /// Counts a queue as larger or smaller.
    pub fn count_queued(&self, session: &Session, bytes: i64) {
        if bytes != 0 {
            let mailbox = &mut *session.mailbox.lock();
            let after = mailbox.stored_bytes.saturating_add_signed(bytes as isize);
            self.resize_queue(session, mailbox, after, true);
        }
    }

    pub(super) fn resize_queue(
        &self,
        session: &Session,
        mailbox: &mut Mailbox,
        bytes: usize,
        is_forced: bool,
    ) -> bool {
        let all = self.options.metrics.queued_bytes.get() as u64;
        let has_room =
            bytes <= self.options.max_queue && all < self.disk_room.load(Ordering::Relaxed);
        let is_resized = !mailbox.has_ended
            && (is_forced || has_room)
            && self.queue_space.resize(session.owner, mailbox.stored_bytes, bytes, is_forced);
        if is_resized {
            mailbox.is_full &= bytes > 0;
            mailbox.stored_bytes = bytes;
        }
        is_resized
    }

    pub(super) fn resize_memory(
        &self,
        session: &Session,
        state: &mut State,
        bytes: usize,
        is_forced: bool,
    ) -> bool {
        let is_resized = if session.is_persistent {
            self.session_space.resize(session.owner, state.memory_bytes, bytes, is_forced)
        } else {
            state.held.get_or_insert_with(|| self.options.connections.hold(0)).try_resize(bytes)
        };
        if is_resized {
            state.memory_bytes = bytes;
        }
        is_resized
    }
}
