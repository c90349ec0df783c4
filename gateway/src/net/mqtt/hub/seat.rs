//! One user at a time for each session's name: a connection, or the upkeep of an absent session.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::net::mqtt::codec::Reason;
use crate::store::broker::sessions::Name;

/// How other tasks reach a connection: with news of messages, or to tell it to end.
pub struct Link {
    /// Tells it from any other, and is not 0.
    pub number: u64,
    pub changed: Notify,
    close_reason: Mutex<Option<Reason>>,
    left: CancellationToken,
}

impl Default for Link {
    fn default() -> Self {
        let (changed, close_reason, left) = Default::default();
        Self { number: fastrand::u64(1..), changed, close_reason, left }
    }
}

impl Link {
    fn close(&self, reason: Reason) {
        self.close_reason.lock().get_or_insert(reason);
        self.changed.notify_one();
    }

    pub fn close_reason(&self) -> Option<Reason> {
        *self.close_reason.lock()
    }
}

#[derive(Default)]
pub struct Seats(Mutex<Taken>);

#[derive(Default)]
struct Taken {
    by_name: HashMap<Name, Arc<Link>>,
    is_closed: bool,
}

/// The right to change the session of a name, until it is dropped.
pub struct Seat<'a> {
    seats: &'a Seats,
    pub name: Name,
    pub link: Arc<Link>,
}

impl Seats {
    /// Closes the connection that has the name, and waits until that has stored all that it had read. Otherwise a
    /// value still in the old connection could land on top of its correction from the new one.
    pub async fn take(&self, name: Name) -> Seat<'_> {
        let seat = Seat { seats: self, name, link: Arc::default() };
        let previous = {
            let mut taken = self.0.lock();
            if taken.is_closed {
                seat.link.close(Reason::ServerShuttingDown);
            }
            taken.by_name.insert(name, seat.link.clone())
        };
        if let Some(previous) = previous {
            previous.close(Reason::SessionTakenOver);
            previous.left.cancelled().await;
        }
        seat
    }

    /// `None` if someone has it.
    pub fn try_take(&self, name: Name) -> Option<Seat<'_>> {
        let by_name = &mut self.0.lock().by_name;
        let seat = || Seat { seats: self, name, link: Arc::default() };
        let seat = (!by_name.contains_key(&name)).then(seat)?;
        by_name.insert(name, seat.link.clone());
        Some(seat)
    }

    /// For a client that has moved to another gateway.
    pub fn vacate(&self, name: Name) {
        if let Some(link) = self.0.lock().by_name.get(&name) {
            link.close(Reason::SessionTakenOver);
        }
    }

    /// Closes every connection, now and to come.
    pub fn close(&self) {
        let mut taken = self.0.lock();
        taken.is_closed = true;
        taken.by_name.values().for_each(|link| link.close(Reason::ServerShuttingDown));
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let by_name = &mut self.seats.0.lock().by_name;
        if by_name.get(&self.name).is_some_and(|link| Arc::ptr_eq(link, &self.link)) {
            by_name.remove(&self.name);
        }
        self.link.left.cancel();
    }
}
