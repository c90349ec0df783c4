//! How a session begins, is resumed, is left and ends. Each step needs the seat of its name.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use itertools::Itertools;
use saltline_engine::{CatalogChange, Error};
use xxhash_rust::xxh3::xxh3_64;

use super::mailbox::{Live, Mailbox};
use super::seat::Seat;
use super::session::{Session, State, record_bytes};
use super::state::Hub;
use crate::base::time::{self, SECOND};
use crate::store::access::Principal;
use crate::store::broker::gateways::News;
use crate::store::broker::progress::{self, Progress, Unfinished};
use crate::store::broker::sessions::Scan;
use crate::store::broker::sessions::{self, Name, Options, Record, Subscription, Will};
use crate::store::broker::{Clock, Message, Stamp};
use crate::store::keys;

/// What a client asks for as it connects.
pub struct Terms<'a> {
    /// With any secret in it masked.
    pub client_id: &'a str,
    pub principal: &'a Arc<Principal>,
    /// Its token's id, or else its address.
    pub owner: String,
    pub clean_start: bool,
    pub expiry: u32,
    /// A persistent session keeps it, in case the gateway dies.
    pub will: Option<&'a Will>,
}

pub struct Attached {
    pub session: Arc<Session>,
    /// `None` for a new session.
    pub resumed: Option<Unfinished>,
    pub scans: Vec<Scan>,
}

pub enum AttachError {
    NoRoom,
    Storage(Error),
}

/// A session as the store has it.
pub type Stored = (Record, Vec<(String, Options)>);

impl Hub {
    /// Gives a connection its session. `is_wanted` picks among the messages that it had not finished.
    pub async fn attach(
        &self,
        seat: &Seat<'_>,
        terms: Terms<'_>,
        is_wanted: impl Fn(&Message) -> bool,
    ) -> Result<Attached, AttachError> {
        let (mut old, now) = (self.session(seat.name), time::now());
        let has_expired = |it: &Session| it.state.lock().expires().is_some_and(|time| time <= now);
        if let Some(ended) = old.take_if(|it| terms.clean_start || has_expired(it)) {
            self.remove(&ended).await.map_err(AttachError::Storage)?;
        }
        let (connected, mut resumed) = (self.clock.tick(), None);
        let scans =
            old.as_ref().and_then(|it| Some(it.state.lock().record.as_ref()?.scans.clone()));
        let scans = scans.unwrap_or_default();
        let record = |id| Record {
            name: seat.name,
            id,
            client_id: terms.client_id.into(),
            token: terms.principal.id.clone(),
            rights: terms.principal.rights.clone(),
            owner: terms.owner.clone(),
            expiry: terms.expiry,
            connected,
            left: None,
            will: terms.will.cloned().map(Box::new),
            scans: scans.clone(),
        };
        let session = match old {
            Some(session) => {
                let unfinished = progress::load(&*self.engine, session.id, is_wanted).await;
                resumed = Some(unfinished.map_err(AttachError::Storage)?);
                session
            }
            None => {
                let principal = terms.principal.clone();
                Session::new(connected, seat.name, principal, &terms.owner, terms.expiry > 0)
            }
        };
        if session.is_persistent {
            let record = record(session.id);
            let bytes = record_bytes(&record);
            if resumed.is_none() {
                let has_room = self.session_space.resize(session.owner, 0, bytes, false);
                has_room.then_some(()).ok_or(AttachError::NoRoom)?;
                self.session_space.resize(session.owner, bytes, 0, true);
            }
            let changes = vec![record.put(), Clock::note(connected)];
            self.store(changes).await.map_err(AttachError::Storage)?;
            self.set_record(&session, record, true);
            self.announce(News::Changed, seat.name);
        }
        if resumed.is_some() {
            self.listen(&session, seat);
            let filters = session.state.lock().filters.keys().cloned().collect_vec();
            filters.iter().for_each(|filter| self.notify_subscribed(&session, filter));
        }
        Ok(Attached { session, resumed, scans })
    }

    /// Has the session's messages, and first those of its queue, go to the connection that has `seat`.
    pub fn listen(&self, session: &Session, seat: &Seat<'_>) {
        let mut live = Live::new(seat.link.clone(), self.options.backlogs.hold(0));
        let mut mailbox = session.mailbox.lock();
        let last = if self.reads_store(session) { Stamp::MAX } else { mailbox.last_stored };
        if last != Stamp::default() {
            live.read_store(Stamp::default()..=last);
        }
        mailbox.live = Some(Box::new(live));
    }

    /// Ends a session's connection. `will` waits for its delay, and `progress` is what the connection has not stored.
    pub async fn detach(
        self: &Arc<Self>,
        session: &Arc<Session>,
        expiry: u32,
        will: Option<Box<Will>>,
        progress: Progress,
        scans: Vec<Scan>,
    ) -> Result<(), Error> {
        let record = session.state.lock().record.as_deref().cloned();
        let Some(mut record) = record else {
            return self.end_with_connection(session, progress).await;
        };
        let unsent = session.mailbox.lock().live.take().map_or(0, |live| live.unstored().len());
        self.options.metrics.dropped_for_leaving.inc_by(unsent as u64);
        (record.expiry, record.left, record.will) = (expiry, Some(time::now()), will);
        record.scans = scans;
        let (put, connected) = (record.put(), record.connected);
        self.set_record(session, record, false);
        if self.is_shared() {
            // A gateway that has stood still must not undo what its client has done at another since.
            let stored = Record::get(&*self.engine, session.name).await?;
            if stored.is_none_or(|stored| stored.connected != connected) {
                return self.refresh(session.name).await;
            }
        }
        let (mut first, mut then) = (Vec::new(), Vec::new());
        self.count_queued(session, progress.bytes);
        progress.add_to(session.id, &mut first, &mut then);
        if self.is_shared() {
            self.store(std::mem::take(&mut first)).await?;
            self.store(std::mem::take(&mut then)).await?;
        }
        self.store(first.into_iter().chain(then).chain([put]).collect()).await?;
        // Only now, so that its queue holds just what it has not acknowledged.
        if expiry == 0 {
            return self.remove(session).await;
        }
        self.announce(News::Changed, session.name);
        Ok(())
    }

    /// The names whose will or end may be due.
    pub fn take_due(&self) -> Vec<Name> {
        let due = &mut self.sessions.lock().due;
        let later = due.split_off(&(time::now(), Name(0)));
        std::mem::replace(due, later).into_iter().map(|(_, name)| name).collect()
    }

    pub fn look_again(&self, name: Name) {
        if self.session(name).is_some_and(|session| session.state.lock().left.is_some()) {
            self.sessions.lock().due.insert((time::now() + SECOND, name));
        }
    }

    /// An absent session's will and its client's id, if it is due or the session `is_ending`.
    pub fn due_will(
        &self,
        seat: &Seat<'_>,
        is_ending: bool,
    ) -> Option<(Arc<Session>, String, Will)> {
        let session = self.session(seat.name)?;
        let state = session.state.lock();
        let record = state
            .record
            .as_ref()
            .filter(|_| is_ending || state.will_due().is_some_and(|at| at <= time::now()))?;
        Some((session.clone(), record.client_id.clone(), record.will.as_deref()?.clone()))
    }

    pub async fn clear_will(&self, session: &Arc<Session>) -> Result<(), Error> {
        let Some(record) = session.state.lock().record.as_deref().cloned() else { return Ok(()) };
        let record = Record { will: None, ..record };
        self.store(vec![record.put()]).await?;
        self.set_record(session, record, false);
        self.announce(News::Changed, session.name);
        Ok(())
    }

    /// Ends an absent session if its time is up.
    pub async fn expire(&self, seat: &Seat<'_>) -> Result<(), Error> {
        let Some(session) = self.session(seat.name) else { return Ok(()) };
        let has_expired = session.state.lock().expires().is_some_and(|at| at <= time::now());
        if has_expired {
            return self.remove(&session).await;
        }
        self.schedule(&session);
        Ok(())
    }

    /// Its queue goes with the next sweep.
    pub(super) async fn remove(&self, session: &Arc<Session>) -> Result<(), Error> {
        let key = |filter: &Arc<str>| keys::filter(session.id.0, filter);
        let mut keys = session.state.lock().filters.keys().map(key).collect_vec();
        keys.push(keys::session(session.name.0));
        self.store(keys.into_iter().map(CatalogChange::remove).collect()).await?;
        self.forget(session);
        self.announce(News::Changed, session.name);
        Ok(())
    }

    /// Takes it out of memory.
    pub(super) fn forget(&self, session: &Arc<Session>) {
        let is_member = session.is_member();
        self.set_filters(session, &[]);
        let mut sessions = self.sessions.lock();
        let state = &mut *session.state.lock();
        sessions.by_id.remove(&session.id);
        if session.is_persistent {
            sessions.by_name.remove(&session.name);
            sessions.due.remove(&(state.due.unwrap_or_default(), session.name));
            self.options.metrics.sessions.set(sessions.by_name.len() as i64);
            self.resize_memory(session, state, 0, true);
        }
        let mailbox = &mut *session.mailbox.lock();
        self.unswept_bytes.fetch_add(mailbox.stored_bytes, Ordering::Relaxed);
        self.resize_queue(session, mailbox, 0, true);
        mailbox.has_ended = true;
        if is_member {
            // The other members wait for its queue.
            self.sweep_due.store(0, Ordering::Relaxed);
        }
    }

    fn set_record(&self, session: &Arc<Session>, record: Record, is_attached: bool) {
        let is_elsewhere = record.left.is_none() && self.is_other_gateway(record.connected.run());
        let is_connected = is_attached || is_elsewhere;
        {
            let mut sessions = self.sessions.lock();
            sessions.by_name.insert(session.name, session.clone());
            sessions.by_id.insert(session.id, session.clone());
            self.options.metrics.sessions.set(sessions.by_name.len() as i64);
            let state = &mut *session.state.lock();
            let before = state.record.as_deref().map_or(0, record_bytes);
            let bytes = state.memory_bytes - before + record_bytes(&record);
            self.resize_memory(session, state, bytes, true);
            // One whose gateway died was left when that was noticed.
            state.left =
                (!is_connected).then(|| record.left.or(state.left).unwrap_or_else(time::now));
            state.record = Some(Box::new(record));
        }
        self.schedule(session);
        let mut mailbox = session.mailbox.lock();
        mailbox.is_elsewhere = is_elsewhere;
        // Its gateway may have read the queue just before this one's last entries.
        if is_elsewhere && mailbox.last_stored.time() > time::now() - 60 * SECOND {
            self.announce(News::Queued, session.name);
        }
    }

    fn schedule(&self, session: &Session) {
        let due = &mut self.sessions.lock().due;
        let state = &mut *session.state.lock();
        due.remove(&(state.due.unwrap_or_default(), session.name));
        state.due = state.will_due().or(state.expires());
        due.extend(state.due.map(|time| (time, session.name)));
    }

    pub(super) fn is_other_gateway(&self, run: u64) -> bool {
        self.peers.as_ref().is_some_and(|peers| peers.lock().alive.contains(&run))
    }

    /// Makes memory agree with the store about one session.
    pub async fn refresh(&self, name: Name) -> Result<(), Error> {
        self.adopt_record(name, Record::get(&*self.engine, name).await?).await
    }

    pub(super) async fn adopt_record(
        &self,
        name: Name,
        record: Option<Record>,
    ) -> Result<(), Error> {
        let stored = match record {
            Some(record) => {
                let filters = Subscription::all_of(&*self.engine, record.id).await?;
                Some((record, filters.into_iter().map(|it| (it.filter, it.options)).collect()))
            }
            None => None,
        };
        self.adopt(name, stored);
        Ok(())
    }

    pub(super) fn adopt(&self, name: Name, stored: Option<Stored>) {
        let (mut known, id) = (self.session(name), stored.as_ref().map(|(record, _)| record.id));
        if let Some(replaced) = known.take_if(|known| Some(known.id) != id) {
            self.forget(&replaced);
        }
        let Some((record, filters)) = stored else { return };
        let session = known.unwrap_or_else(|| {
            let (id, rights) = (record.token.clone(), record.rights.clone());
            let principal = Arc::new(Principal { id, rights, ..Principal::default() });
            let session = Session::new(record.id, name, principal, &record.owner, true);
            if !self.is_shared() {
                session.mailbox.lock().last_stored = *self.routed.lock();
            }
            session
        });
        self.set_record(&session, record, false);
        self.set_filters(&session, &filters);
    }

    /// Calls `visit` with each session of the store.
    pub(super) async fn each_stored(
        &self,
        mut visit: impl FnMut(Stored) + Send,
    ) -> Result<(), Error> {
        let mut filters = HashMap::<Stamp, Vec<(String, Options)>>::default();
        let add =
            |it: Subscription| filters.entry(it.session).or_default().push((it.filter, it.options));
        sessions::each(&*self.engine, keys::FILTER, Subscription::decode, add).await?;
        let join = |record: Record| {
            let filters = filters.remove(&record.id).unwrap_or_default();
            visit((record, filters));
        };
        sessions::each(&*self.engine, keys::SESSION, Record::decode, join).await
    }
}

impl Session {
    fn new(
        id: Stamp,
        name: Name,
        principal: Arc<Principal>,
        owner: &str,
        is_persistent: bool,
    ) -> Arc<Self> {
        let (state, mailbox) = (State::default().into(), Mailbox::default().into());
        let owner = xxh3_64(owner.as_bytes());
        Arc::new(Self { id, name, principal, owner, is_persistent, state, mailbox })
    }
}
