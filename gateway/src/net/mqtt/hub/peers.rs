//! Keeping up with the other gateways of a shared store. They talk only through it.
//!
//! Each knows every persistent session, and queues for it. Its own entry says that it is alive, and lists its news.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::{CatalogChange, Error};
use tokio::time::sleep;

use super::lifecycle::Stored;
use super::seat::Seat;
use super::state::Hub;
use crate::base::time::{self, SECOND};
use crate::store::broker::Stamp;
use crate::store::broker::gateways::{Gateway, News};
use crate::store::broker::sessions::{Name, Record};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(2);
/// Counted in looks that succeed, so that an outage of the store is nobody's death.
const SILENT_LOOKS_MAX: u32 = 120;
/// A gateway that falls further behind reads all sessions again.
const NEWS_AGE_MAX: i64 = 10 * SECOND;
/// How old an entry can be when it is announced. Looking further back would pass the markers of all removed ones.
const WRITE_AGE_MAX: i64 = 120 * SECOND;
const NEWS_MAX: usize = 5000;
const HANDOVER_TIME_MAX: Duration = Duration::from_secs(3);
const READS_IN_FLIGHT: usize = 32;

/// What has been read of another gateway.
struct Seen {
    stamp: Stamp,
    /// The number of its next news.
    next: u64,
    silent_looks: u32,
}

/// What is still to be done about the others' news.
#[derive(Default)]
pub struct Follower {
    seen: HashMap<u64, Seen>,
    changed: HashSet<Name>,
    has_missed_news: bool,
}

impl Hub {
    /// Reads the sessions of the store.
    pub async fn load(&self) -> Result<Follower, Error> {
        let mut follower = Follower::default();
        if self.is_shared() {
            self.read_news(&mut follower).await?;
            (follower.changed, follower.has_missed_news) = Default::default();
        }
        self.each_stored(|stored| self.adopt(stored.0.name, Some(stored))).await?;
        Ok(follower)
    }

    /// Runs until it is dropped, on a shared store.
    pub async fn follow(&self, mut follower: Follower) {
        let listen = async {
            loop {
                sleep(LOOK_EVERY).await;
                let looked = self.read_news(&mut follower).await;
                if let Err(error) = looked.and(self.catch_up(&mut follower).await) {
                    tracing::debug!("the other gateways' sessions cannot be read: {error}");
                }
            }
        };
        let speak = async {
            let (mut own, mut written) = (Gateway::default(), None::<Instant>);
            loop {
                sleep(LOOK_EVERY / 2).await;
                let is_due = written.is_none_or(|at| at.elapsed() >= HEARTBEAT_EVERY);
                if let Some(entry) = self.next_entry(&mut own, is_due) {
                    written =
                        self.engine.catalog_write(vec![entry]).await.ok().map(|()| Instant::now());
                }
            }
        };
        if self.is_shared() {
            tokio::join!(listen, speak);
        }
    }

    fn next_entry(&self, own: &mut Gateway, is_due: bool) -> Option<CatalogChange> {
        let mut peers = self.peers.as_ref()?.lock();
        if peers.news.is_empty() && !(is_due && peers.is_active) {
            return None;
        }
        (peers.is_active, own.stamp) = (true, self.clock.tick());
        let now = own.stamp.time();
        own.news.extend(peers.news.drain().map(|(news, name)| (now, news, name)));
        drop(peers);
        let old = own.news.partition_point(|&(time, ..)| time < now - NEWS_AGE_MAX);
        own.first +=
            own.news.drain(..old.max(own.news.len().saturating_sub(NEWS_MAX))).len() as u64;
        Some(own.put())
    }

    async fn read_news(&self, follower: &mut Follower) -> Result<(), Error> {
        let (mut alive, mut dead) = (HashSet::default(), Vec::new());
        for gateway in Gateway::all(&*self.engine).await? {
            let Gateway { stamp, first, ref news } = gateway;
            if stamp.run() == self.clock.run {
                continue;
            }
            let age = Duration::from_nanos((time::now() - stamp.time()).max(0) as u64);
            let silent_looks =
                (age.as_millis() / LOOK_EVERY.as_millis()).min(SILENT_LOOKS_MAX.into()) as u32;
            let seen =
                follower.seen.entry(stamp.run()).or_insert(Seen { stamp, next: 0, silent_looks });
            seen.silent_looks = if seen.stamp == stamp { seen.silent_looks + 1 } else { 0 };
            follower.has_missed_news |= first > seen.next;
            for &(time, news, name) in news.iter().skip(seen.next.saturating_sub(first) as usize) {
                match news {
                    News::Changed => _ = follower.changed.insert(name),
                    News::Queued => self.read_queue_again(name, time - WRITE_AGE_MAX),
                    News::Wanted(run) if run == self.clock.run => self.seats.vacate(name),
                    News::Wanted(_) => {}
                }
            }
            (seen.stamp, seen.next) = (stamp, first + news.len() as u64);
            if seen.silent_looks < SILENT_LOOKS_MAX {
                alive.insert(stamp.run());
            } else {
                dead.push(CatalogChange::remove(gateway.key()));
            }
        }
        // One that is gone may have stored more than it has told.
        let known = follower.seen.len();
        follower.seen.retain(|run, _| alive.contains(run));
        follower.has_missed_news |= follower.seen.len() < known;
        if let Some(peers) = &self.peers {
            peers.lock().alive = alive;
        }
        self.store(dead).await
    }

    fn read_queue_again(&self, name: Name, from: i64) {
        if let Some(session) = self.session(name)
            && let Some(live) = &mut session.mailbox.lock().live
        {
            live.read_store(Stamp::at(from)..=Stamp::MAX);
        }
    }

    async fn catch_up(&self, follower: &mut Follower) -> Result<(), Error> {
        if follower.has_missed_news {
            let mut unseen = HashSet::from_iter(self.sessions.lock().by_name.keys().copied());
            let compare = |stored: Stored| {
                unseen.remove(&stored.0.name);
                self.read_queue_again(stored.0.name, 0);
                follower.changed.extend((!self.agrees_with(&stored)).then_some(stored.0.name));
            };
            self.each_stored(compare).await?;
            follower.changed.extend(unseen);
            follower.has_missed_news = false;
        }
        let names = stream::iter(Vec::from_iter(follower.changed.iter().copied()));
        let mut looks = names.map(|name| self.look_at(name)).buffer_unordered(READS_IN_FLIGHT);
        while let Some(look) = looks.try_next().await? {
            look.inspect(|name| _ = follower.changed.remove(name));
        }
        Ok(())
    }

    fn agrees_with(&self, (record, filters): &Stored) -> bool {
        let Some(session) = self.session(record.name) else { return false };
        let run = record.connected.run();
        let is_connected =
            record.left.is_none() && (run == self.clock.run || self.is_other_gateway(run));
        let state = session.state.lock();
        state.record.as_deref() == Some(record)
            && state.left.is_none() == is_connected
            && state.filters.len() == filters.len()
            && filters.iter().all(|(filter, options)| state.filters.get(&**filter) == Some(options))
    }

    /// Returns the name, unless it must be looked at again.
    async fn look_at(&self, name: Name) -> Result<Option<Name>, Error> {
        if let Some(_seat) = self.seats.try_take(name) {
            return self.refresh(name).await.map(|()| Some(name));
        }
        let stored = Record::get(&*self.engine, name).await?.map(|record| record.connected);
        let own =
            self.session(name).and_then(|it| Some(it.state.lock().record.as_ref()?.connected));
        if own.is_some() && stored > own && stored.is_some_and(|it| it.run() != self.clock.run) {
            self.seats.vacate(name);
        }
        Ok((stored == own).then_some(name))
    }

    /// On a shared store, reads a session as it is now, once the gateway that has its client has let go of it.
    pub async fn claim(&self, seat: &Seat<'_>) -> Result<(), Error> {
        let (started, mut has_asked) = (Instant::now(), false);
        let mut stored = Record::get(&*self.engine, seat.name).await?;
        while let Some(record) = &stored
            && record.left.is_none()
            && record.connected.run() != self.clock.run
            && started.elapsed() < HANDOVER_TIME_MAX
            && (self.is_other_gateway(record.connected.run())
                || time::now() - record.connected.time() < 5 * SECOND)
        {
            if !std::mem::replace(&mut has_asked, true) {
                self.announce(News::Wanted(record.connected.run()), seat.name);
            }
            sleep(LOOK_EVERY / 5).await;
            stored = Record::get(&*self.engine, seat.name).await?;
        }
        self.adopt_record(seat.name, stored).await
    }

    /// Whether it is this gateway that sends an absent session's will and ends it: that of its last connection, or
    /// after its death the first of the others.
    pub fn looks_after(&self, name: Name) -> bool {
        let run = self
            .session(name)
            .and_then(|it| Some(it.state.lock().record.as_ref()?.connected.run()));
        let (Some(peers), Some(run)) = (&self.peers, run) else { return true };
        let (alive, own) = (&peers.lock().alive, self.clock.run);
        run == own || !alive.contains(&run) && alive.iter().all(|&other| other > own)
    }
}
