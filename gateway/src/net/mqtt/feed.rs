//! Where a connection's messages come from: memory, its session's queue in the store, and the retained messages of
//! its new subscriptions. The three are joined in the order in which their writes were stored.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use foldhash::HashSet;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use saltline_engine::Error;

use super::connection::Outbox;
use super::hub::{Hub, Session, merge};
use crate::base::budget::{ALLOWANCE_BYTES, Held};
use crate::base::limits::FILTERS_PER_CLIENT_MAX;
use crate::base::{time, topic};
use crate::store::broker::deletions::Deletions;
use crate::store::broker::queue::{self, Entry};
use crate::store::broker::sessions::Options;
use crate::store::broker::sessions::Scan;
use crate::store::broker::{Delivery, QoS, Stamp, retained};
use crate::store::keys::Key;

const PAGE_BYTES: usize = 256 << 10;
const PAGE_ENTRIES: RangeInclusive<usize> = 2..=1024;
/// So that a session's record fits in one value of the catalog.
const SCANS_BYTES_MAX: usize = 1 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

type Reading<'a> = BoxFuture<'a, Result<(Page, Option<Held>), Error>>;

pub struct Feed<'a> {
    hub: &'a Hub,
    session: Arc<Session>,
    /// The part of the queue that is still to be read.
    unread: Option<RangeInclusive<Stamp>>,
    /// How many entries to ask for. It follows their size, so that little is read in vain.
    page_entries: usize,
    retained: VecDeque<Scan>,
    /// Messages that the gateway has made for this client alone.
    own: Vec<Delivery>,
    reading: Option<Reading<'a>>,
    /// For the page that is being read or sent.
    held: Held,
    /// In its place, for a page that has a large message.
    large: Option<Held>,
    /// On a shared store a queue is read again and again. These entries are taken, and not known to be removed.
    taken: HashSet<Stamp>,
    /// Those of them that were removed since the last read began.
    removed: Vec<Stamp>,
}

enum Page {
    /// With the last stamp that was looked for.
    Queued(Vec<Entry>, Stamp),
    /// With where to go on.
    Retained(Vec<Delivery>, Option<Key>),
    Nothing,
}

impl Page {
    fn bytes(&self) -> usize {
        let sum = |deliveries: &[Delivery]| deliveries.iter().map(|it| it.message.bytes()).sum();
        match self {
            Self::Queued(entries, _) => entries.iter().map(|entry| sum(&entry.deliveries)).sum(),
            Self::Retained(deliveries, _) => sum(deliveries),
            Self::Nothing => 0,
        }
    }
}

impl<'a> Feed<'a> {
    pub fn new(hub: &'a Hub, session: Arc<Session>, mut scans: Vec<Scan>) -> Self {
        // They may have the stamps of another gateway, which this one would wait for in vain.
        scans.iter_mut().for_each(|scan| scan.since = scan.since.min(*hub.settled.borrow()));
        let held = hub.options.backlogs.hold(0);
        let (own, taken, removed) = Default::default();
        Self {
            hub,
            session,
            unread: None,
            page_entries: *PAGE_ENTRIES.start(),
            retained: scans.into(),
            own,
            reading: None,
            held,
            large: None,
            taken,
            removed,
        }
    }

    pub fn add_retained(&mut self, filter: &str, options: Options, since: Stamp) {
        // Or a client that subscribes again and again, and never reads, would fill the memory.
        if self.retained.len() > 2 * FILTERS_PER_CLIENT_MAX {
            self.drop_retained(filter);
        }
        let keys = retained::keys_of(filter);
        let earlier = self.retained.iter().rfind(|it| *it.filter == *filter);
        let filter = earlier.map_or_else(|| filter.into(), |it| it.filter.clone());
        self.retained.push_back(Scan { filter, options, since, keys });
    }

    pub fn drop_retained(&mut self, filter: &str) {
        if self.retained.front().is_some_and(|scan| *scan.filter == *filter) {
            self.reading = None;
        }
        self.retained.retain(|scan| *scan.filter != *filter);
    }

    /// What a persistent session goes on with.
    pub fn unfinished_scans(&self) -> Vec<Scan> {
        let mut bytes = 0;
        let reliable = self.retained.iter().filter(|scan| scan.options.qos != QoS::AtMostOnce);
        let fitting = reliable.take_while(|scan| {
            bytes += scan.bytes();
            bytes <= SCANS_BYTES_MAX
        });
        fitting.cloned().collect()
    }

    /// Sends a message that is in no write, ahead of those that wait.
    pub fn add(&mut self, delivery: Delivery) {
        self.own.retain(|earlier| earlier.message.topic != delivery.message.topic);
        self.own.push(delivery);
    }

    pub fn handle_removed(&mut self, entries: Vec<Stamp>) {
        self.removed.extend(entries);
    }

    /// Ready once it has added to `outbox`, which is drained, or may have more to try.
    ///
    /// `own_write` is the stamp of the client's oldest write in flight, whose acknowledgements go first.
    pub fn poll_fill(
        &mut self,
        context: &mut Context<'_>,
        outbox: &mut Outbox,
        own_write: Option<Stamp>,
    ) -> Poll<Result<(), Error>> {
        if !self.own.is_empty() {
            outbox.add(Entry { deliveries: std::mem::take(&mut self.own), ..Entry::default() });
        } else if let Some(reading) = &mut self.reading {
            let page = ready!(reading.poll_unpin(context));
            self.reading = None;
            match page {
                // The client keeps its connection, with which its queue might end.
                Err(Error::Unavailable(_)) => {
                    let pause = tokio::time::sleep(RETRY_PAUSE);
                    self.reading = Some(pause.map(|()| Ok((Page::Nothing, None))).boxed());
                }
                page => self.take(page?, outbox),
            }
        } else {
            self.held.resize(0);
            self.large = None;
            self.removed.drain(..).for_each(|stamp| _ = self.taken.remove(&stamp));
            return self.poll_next(outbox, own_write).map(Ok);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_next(&mut self, outbox: &mut Outbox, own_write: Option<Stamp>) -> Poll<()> {
        // Read first: whatever was stored by then is in the mailbox.
        let since = self.retained.front().map(|retained| retained.since);
        let is_settled = since.is_some_and(|since| *self.hub.settled.borrow() >= since);
        let mut mailbox = self.session.mailbox.lock();
        let Some(live) = &mut mailbox.live else { return Poll::Pending };
        live.release();
        live.unread.take().into_iter().for_each(|more| merge(&mut self.unread, more));
        live.is_behind = self.unread.is_some();
        let next = live.next_stamp();
        let limit = next.into_iter().chain(since).min().unwrap_or(Stamp::MAX);
        let unread = self.unread.clone().filter(|unread| *unread.start() <= limit);
        if unread.is_none() && next == Some(limit) {
            if own_write.is_some_and(|own| own <= limit) {
                return Poll::Pending;
            }
            let entry = live.take();
            drop(mailbox);
            entry.into_iter().for_each(|entry| outbox.add(entry));
            return Poll::Ready(());
        }
        let announced = mailbox.last_stored;
        drop(mailbox);
        if unread.is_none() && since.is_none() {
            return Poll::Pending;
        }
        let (hub, session) = (self.hub, self.session.clone());
        let bytes = if self.held.try_resize(PAGE_BYTES) { PAGE_BYTES } else { ALLOWANCE_BYTES };
        self.reading = match (unread, self.retained.front().cloned()) {
            (Some(unread), _) => {
                let stamps = *unread.start()..=limit.min(*unread.end());
                let size = (self.page_entries, bytes);
                let read =
                    move || read_queue(hub, session.clone(), stamps.clone(), announced, size);
                Some(with_memory(hub, read).boxed())
            }
            (None, Some(retained)) if is_settled => {
                let read = move || read_retained(hub, session.clone(), retained.clone(), bytes);
                Some(with_memory(hub, read).boxed())
            }
            (None, _) => Some(Box::pin(async move {
                let _ = hub.settled.subscribe().wait_for(|&settled| Some(settled) >= since).await;
                Ok((Page::Nothing, None))
            })),
        };
        Poll::Ready(())
    }

    fn take(&mut self, (page, large): (Page, Option<Held>), outbox: &mut Outbox) {
        match page {
            Page::Queued(entries, last) => {
                let rest = self.unread.take().map(|unread| last.next()..=*unread.end());
                self.unread = rest.filter(|rest| !rest.is_empty());
                let bytes: usize = entries.iter().map(|entry| entry.bytes).sum();
                if let Some(fitting) = (PAGE_BYTES * entries.len()).checked_div(bytes) {
                    self.page_entries = fitting.clamp(*PAGE_ENTRIES.start(), *PAGE_ENTRIES.end());
                }
                let is_read_again = self.hub.reads_store(&self.session);
                for entry in entries {
                    if !is_read_again || entry.stamp.is_some_and(|stamp| self.taken.insert(stamp)) {
                        outbox.add(entry);
                    }
                }
            }
            Page::Retained(deliveries, next) => {
                outbox.add(Entry { deliveries, ..Entry::default() });
                match self.retained.front_mut().zip(next) {
                    Some((retained, next)) => retained.keys.start = next,
                    None => _ = self.retained.pop_front(),
                }
            }
            Page::Nothing => {}
        }
        self.held.resize(if large.is_some() { 0 } else { outbox.memory_bytes() });
        self.large = large;
    }
}

/// A page holds a whole message, however large, and each reader has its own copy. Its size shows only once it is read,
/// so one that finds no room is dropped, and read again when there is some.
async fn with_memory<F: Future<Output = Result<Page, Error>>>(
    hub: &Hub,
    read: impl Fn() -> F,
) -> Result<(Page, Option<Held>), Error> {
    let pool = &hub.large_pages;
    let mut held = pool.hold(0);
    loop {
        let page = read().await?;
        let bytes = page.bytes().min(pool.capacity() / 2);
        if bytes <= 2 * PAGE_BYTES {
            return Ok((page, None));
        }
        if held.try_resize(bytes) {
            return Ok((page, Some(held)));
        }
        drop((page, held));
        held = pool.claim(bytes).await;
    }
}

async fn read_queue(
    hub: &Hub,
    session: Arc<Session>,
    stamps: RangeInclusive<Stamp>,
    announced: Stamp,
    size: (usize, usize),
) -> Result<Page, Error> {
    // Before the page: a note that is gone by now has been carried out.
    let (deletions, end) = (Deletions::read(&*hub.engine).await?, *stamps.end());
    let (mut entries, lost) = queue::page(&*hub.engine, session.id, stamps, size).await?;
    hub.options.metrics.dropped_for_damage.inc_by(lost);
    let last = entries.last().and_then(|entry| entry.stamp).unwrap_or(end);
    // A shared store may show a write before an earlier one. Each is read once it has been announced.
    let is_early = |stamp: Stamp| stamp.run() == hub.clock.run && stamp > announced;
    entries.retain(|entry| !entry.stamp.is_some_and(is_early));
    for entry in &mut entries {
        entry.deliveries.retain(|delivery| deletions.lets(&session.principal, &delivery.message));
    }
    Ok(Page::Queued(entries, last))
}

async fn read_retained(
    hub: &Hub,
    session: Arc<Session>,
    Scan { filter, options, since, keys }: Scan,
    bytes: usize,
) -> Result<Page, Error> {
    let deletions = Deletions::read(&*hub.engine).await?;
    let (messages, next) = retained::page(&*hub.engine, &filter, keys, bytes).await?;
    let now = time::now();
    let wanted = messages.into_iter().filter(|(stamp, message)| {
        !(stamp.run() == hub.clock.run && *stamp > since)
            && message.expires() > now
            && topic::overlap(&filter, &message.topic)
            && deletions.lets(&session.principal, message)
    });
    Ok(Page::Retained(wanted.map(|(_, message)| options.delivery(message, true)).collect(), next))
}
