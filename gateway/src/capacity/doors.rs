//! Counting connections. One that is idle has a deadline, and gives way when sockets run out.
//!
//! A connection is idle until its CONNECT, and between HTTP requests. Only the others count against
//! the settings, so sockets that say nothing lock nobody out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use crate::limits::{GREETING_TIME_MAX, HTTP_IDLE_TIME_MAX};
use crate::settings::Settings;

/// Sockets beyond a limit, on which newcomers are told why they are refused.
const SPARE_SOCKETS: usize = 256;
/// File descriptors that clients leave to the engine: an eighth of all, up to this.
const OWN_FILES_MAX: usize = 1024;

#[derive(Clone, Copy)]
pub enum Protocol {
    Mqtt,
    Http,
}

pub struct Doors {
    /// By [`Protocol`]. Locked before any seat.
    sides: Mutex<[Side; 2]>,
    sockets_max: usize,
}

#[derive(Default)]
struct Side {
    limit: usize,
    sockets: usize,
    busy: usize,
    /// The one that has been idle longest comes first.
    idle: BTreeMap<u64, Arc<Seat>>,
    places: u64,
}

/// One connection.
pub struct Seat {
    doors: Arc<Doors>,
    protocol: Protocol,
    state: Mutex<SeatState>,
    /// Of the task that reads the socket.
    pub(super) reader: AtomicWaker,
}

#[derive(Default)]
struct SeatState {
    /// Its place among the idle, and its deadline.
    idle: Option<(u64, Instant)>,
    idle_bytes: usize,
    /// A request can begin while the answer before it is still being sent.
    busy: usize,
    is_closed: bool,
}

/// An MQTT session or an HTTP request, until it is dropped.
pub struct Busy(Arc<Seat>);

impl Doors {
    pub fn new(settings: &Settings) -> Self {
        let files = getrlimit(Resource::Nofile).current.and_then(|files| files.try_into().ok());
        let files = files.unwrap_or(usize::MAX);
        Self::within([settings.max_mqtt_connections, settings.max_http_requests], files)
    }

    fn within(limits: [usize; 2], files: usize) -> Self {
        let sockets_max = files - OWN_FILES_MAX.min(files / 8);
        // Neither protocol can take all from the other.
        let side = |limit: usize| Side { limit: limit.min(sockets_max / 8 * 7), ..Side::default() };
        Self { sides: Mutex::new(limits.map(side)), sockets_max }
    }

    /// `None` if there is no socket to spare and none is idle.
    pub(super) fn enter(self: &Arc<Self>, protocol: Protocol) -> Option<Arc<Seat>> {
        let mut sides = self.sides.lock();
        let (own, other) = (protocol as usize, 1 - protocol as usize);
        if sides[own].sockets >= sides[own].limit + SPARE_SOCKETS {
            sides[own].idle.pop_first()?.1.close();
        } else if sides[own].sockets + sides[other].sockets >= self.sockets_max {
            let fuller = if sides[other].idle.len() > sides[own].idle.len() { other } else { own };
            sides[fuller].idle.pop_first()?.1.close();
        }
        let (state, reader) = Default::default();
        let seat = Arc::new(Seat { doors: self.clone(), protocol, state, reader });
        sides[own].sockets += 1;
        sides[own].add_idle(&seat, &mut seat.state.lock(), GREETING_TIME_MAX);
        Some(seat)
    }

    /// Closes idle connections as they pass their deadlines, until it is dropped.
    pub async fn sweep(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            self.close_overdue(Instant::now());
        }
    }

    fn close_overdue(&self, now: Instant) {
        for side in &mut *self.sides.lock() {
            let is_overdue = |_: &u64, seat: &mut Arc<Seat>| {
                seat.state.lock().idle.is_some_and(|(_, deadline)| deadline <= now)
            };
            side.idle.extract_if(.., is_overdue).for_each(|(_, seat)| seat.close());
        }
    }
}

impl Side {
    fn add_idle(&mut self, seat: &Arc<Seat>, state: &mut SeatState, patience: Duration) {
        self.places += 1;
        self.idle.insert(self.places, seat.clone());
        (state.idle, state.idle_bytes) = (Some((self.places, Instant::now() + patience)), 0);
    }

    fn remove_idle(&mut self, state: &mut SeatState) {
        if let Some((place, _)) = state.idle.take() {
            self.idle.remove(&place);
        }
    }
}

impl Seat {
    /// Fails with the limit if that is reached.
    pub fn occupy(self: &Arc<Self>) -> Result<Busy, usize> {
        let side = &mut self.doors.sides.lock()[self.protocol as usize];
        if side.busy >= side.limit {
            return Err(side.limit);
        }
        let mut state = self.state.lock();
        side.remove_idle(&mut state);
        side.busy += 1;
        state.busy += 1;
        Ok(Busy(self.clone()))
    }

    /// Notes a read, and returns how much of a CONNECT or of headers has come.
    pub(super) fn heard(&self, bytes: usize) -> usize {
        let mut state = self.state.lock();
        let Some((_, deadline)) = &mut state.idle else { return 0 };
        *deadline = (Instant::now() + GREETING_TIME_MAX).min(*deadline);
        state.idle_bytes += bytes;
        state.idle_bytes
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.reader.wake();
    }

    /// The socket is gone.
    pub(super) fn leave(&self) {
        let side = &mut self.doors.sides.lock()[self.protocol as usize];
        let mut state = self.state.lock();
        side.remove_idle(&mut state);
        side.sockets -= 1;
        state.is_closed = true;
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let side = &mut self.0.doors.sides.lock()[self.0.protocol as usize];
        let mut state = self.0.state.lock();
        side.busy -= 1;
        state.busy -= 1;
        if state.busy == 0 && !state.is_closed {
            side.add_idle(&self.0, &mut state, HTTP_IDLE_TIME_MAX);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_fits_in_the_usual_files_and_leaves_some_to_others() {
        let doors = Arc::new(Doors::within([50_000; 2], 20_000));
        let connect = |protocol| doors.enter(protocol)?.occupy().ok();
        let fleet: Vec<_> = std::iter::from_fn(|| connect(Protocol::Mqtt)).collect();
        let requests: Vec<_> = std::iter::from_fn(|| connect(Protocol::Http)).collect();
        assert_eq!((fleet.len(), requests.len()), (16_604, 2372));
    }

    #[test]
    fn only_an_idle_connection_has_a_deadline() {
        let doors = Arc::new(Doors::within([9; 2], 1024));
        let seats = [(); 4].map(|()| doors.enter(Protocol::Http).unwrap());
        let [_silent, kept_alive, dawdling, busy] = &seats;
        drop([kept_alive.occupy(), dawdling.occupy()]);
        dawdling.heard(1);
        let _busy = busy.occupy();
        let closed_after = |time| {
            doors.close_overdue(Instant::now() + time);
            seats.each_ref().map(|seat| seat.is_closed())
        };
        assert_eq!(closed_after(GREETING_TIME_MAX), [true, false, true, false]);
        assert_eq!(closed_after(HTTP_IDLE_TIME_MAX), [true, true, true, false]);
    }
}
