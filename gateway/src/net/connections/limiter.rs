//! Counting connections. One that is idle has a deadline, and gives way when sockets run out.
//!
//! A connection is idle until its CONNECT, and between HTTP requests. Only the others count against
//! the settings, so sockets that say nothing lock nobody out. At the limit, the token or address that holds
//! most gives way to one that holds fewer.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use rustix::process::{Resource, getrlimit};

use super::shares::{Holder, Shares};
use crate::base::limits::{HANDSHAKE_TIME_MAX, HTTP_IDLE_TIME_MAX};
use crate::base::metrics::Counted;

/// Sockets beyond a limit, on which newcomers are told why they are refused.
const SPARE_SOCKETS: usize = 256;
/// File descriptors that clients leave to the engine: an eighth of all, up to this.
const OWN_FILES_MAX: usize = 1024;

#[derive(Clone, Copy)]
pub enum Protocol {
    Mqtt,
    Http,
}

pub struct ConnectionLimiter {
    /// By [`Protocol`]. Locked before any slot.
    counts: Mutex<[Counts; 2]>,
    sockets_max: usize,
    digests: RandomState,
}

#[derive(Default)]
struct Counts {
    limit: usize,
    sockets: usize,
    active: Shares<Arc<Slot>>,
    /// The one that has been idle longest comes first.
    idle: BTreeMap<u64, Arc<Slot>>,
    last_key: u64,
}

/// One connection's share of the limits.
pub struct Slot {
    limiter: Arc<ConnectionLimiter>,
    /// Changes only under the limiter's lock.
    is_mqtt: AtomicBool,
    /// A digest of the client's address.
    address: u64,
    state: Mutex<SlotState>,
    /// Of the task that reads the socket.
    pub(super) reader: AtomicWaker,
}

#[derive(Default)]
struct SlotState {
    /// Its key among the idle, and its deadline.
    idle: Option<(u64, Instant)>,
    idle_bytes: usize,
    /// A request can begin while the answer before it is still being sent.
    active: usize,
    is_closed: bool,
    counted: Option<Counted>,
}

/// An MQTT session or an HTTP request, until it is dropped.
pub struct ActiveGuard {
    slot: Arc<Slot>,
    protocol: Protocol,
    key: u64,
}

#[derive(Debug)]
pub struct LimitReached(pub usize);

impl ConnectionLimiter {
    pub fn new(max_mqtt_connections: usize, max_http_requests: usize) -> Self {
        let files = getrlimit(Resource::Nofile).current.and_then(|files| files.try_into().ok());
        let files = files.unwrap_or(usize::MAX);
        Self::within([max_mqtt_connections, max_http_requests], files)
    }

    fn within(limits: [usize; 2], files: usize) -> Self {
        let sockets_max = files - OWN_FILES_MAX.min(files / 8);
        // Neither protocol can take all from the other.
        let counts =
            |limit: usize| Counts { limit: limit.min(sockets_max / 8 * 7), ..Counts::default() };
        Self {
            counts: Mutex::new(limits.map(counts)),
            sockets_max,
            digests: RandomState::default(),
        }
    }

    /// `None` if there is no socket to spare and none is idle.
    pub(super) fn register(
        self: &Arc<Self>,
        protocol: Protocol,
        address: IpAddr,
        gauge: &Gauge,
    ) -> Option<Arc<Slot>> {
        // An IPv6 host can choose among all the addresses of its network.
        let address = self.digests.hash_one(match address.to_canonical() {
            IpAddr::V6(host) => Ipv6Addr::from_bits(host.to_bits() >> 64 << 64).into(),
            other => other,
        });
        let (state, reader, is_mqtt) = Default::default();
        let slot = Arc::new(Slot { limiter: self.clone(), is_mqtt, address, state, reader });
        self.add(&mut self.counts.lock(), &slot, protocol, gauge)?;
        Some(slot)
    }

    /// Counts a socket as an idle one of `protocol`, if there is room or it can be made.
    fn add(
        &self,
        counts: &mut [Counts; 2],
        slot: &Arc<Slot>,
        protocol: Protocol,
        gauge: &Gauge,
    ) -> Option<()> {
        let (own, other) = (protocol as usize, 1 - protocol as usize);
        if counts[own].sockets >= counts[own].limit + SPARE_SOCKETS {
            counts[own].idle.pop_first()?.1.close();
        } else if counts[own].sockets + counts[other].sockets >= self.sockets_max {
            let fuller =
                if counts[other].idle.len() > counts[own].idle.len() { other } else { own };
            counts[fuller].idle.pop_first()?.1.close();
        }
        let mut state = slot.state.lock();
        slot.is_mqtt.store(matches!(protocol, Protocol::Mqtt), Ordering::Relaxed);
        state.counted = Some(Counted::new(gauge));
        counts[own].sockets += 1;
        counts[own].add_idle(slot, &mut state, HANDSHAKE_TIME_MAX);
        Some(())
    }

    /// Closes idle connections as they pass their deadlines, until it is dropped.
    pub async fn sweep(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            self.close_overdue(Instant::now());
        }
    }

    fn close_overdue(&self, now: Instant) {
        for counts in &mut *self.counts.lock() {
            let is_overdue = |_: &u64, slot: &mut Arc<Slot>| {
                slot.state.lock().idle.is_some_and(|(_, deadline)| deadline <= now)
            };
            counts.idle.extract_if(.., is_overdue).for_each(|(_, slot)| slot.close());
        }
    }
}

impl Counts {
    fn add_idle(&mut self, slot: &Arc<Slot>, state: &mut SlotState, timeout: Duration) {
        self.last_key += 1;
        self.idle.insert(self.last_key, slot.clone());
        (state.idle, state.idle_bytes) = (Some((self.last_key, Instant::now() + timeout)), 0);
    }

    fn remove(&mut self, state: &mut SlotState) {
        self.remove_idle(state);
        self.sockets -= usize::from(state.counted.take().is_some());
    }

    fn remove_idle(&mut self, state: &mut SlotState) {
        if let Some((key, _)) = state.idle.take() {
            self.idle.remove(&key);
        }
    }
}

impl Slot {
    #[inline]
    pub fn protocol(&self) -> Protocol {
        if self.is_mqtt.load(Ordering::Relaxed) { Protocol::Mqtt } else { Protocol::Http }
    }

    /// Counts an HTTP connection as a new one of MQTT from here on. `false` if there is no room for that.
    pub fn become_mqtt(self: &Arc<Self>, gauge: &Gauge) -> bool {
        let mut counts = self.limiter.counts.lock();
        counts[Protocol::Http as usize].remove(&mut self.state.lock());
        self.limiter.add(&mut counts, self, Protocol::Mqtt, gauge).is_some()
    }

    /// Whether [`activate`](Self::activate) would fail, or take the place of another.
    pub fn is_at_limit(&self) -> bool {
        let counts = &self.limiter.counts.lock()[self.protocol() as usize];
        counts.active.len() >= counts.limit
    }

    /// `token` is any text that tells the client's token from others.
    pub fn activate(self: &Arc<Self>, token: &str) -> Result<ActiveGuard, LimitReached> {
        let holder = Holder { token: self.limiter.digests.hash_one(token), address: self.address };
        let protocol = self.protocol();
        let counts = &mut self.limiter.counts.lock()[protocol as usize];
        if counts.active.len() >= counts.limit {
            counts.active.give_way(holder).ok_or(LimitReached(counts.limit))?.close();
        }
        let mut state = self.state.lock();
        counts.remove_idle(&mut state);
        counts.last_key += 1;
        counts.active.insert(counts.last_key, holder, self.clone());
        state.active += 1;
        Ok(ActiveGuard { slot: self.clone(), protocol, key: counts.last_key })
    }

    /// Notes a read, and returns how much of a CONNECT or of headers has come.
    pub(super) fn note_read(&self, bytes: usize) -> usize {
        let mut state = self.state.lock();
        let Some((_, deadline)) = &mut state.idle else { return 0 };
        *deadline = (Instant::now() + HANDSHAKE_TIME_MAX).min(*deadline);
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
    pub(super) fn release(&self) {
        let counts = &mut self.limiter.counts.lock()[self.protocol() as usize];
        let mut state = self.state.lock();
        counts.remove(&mut state);
        state.is_closed = true;
    }
}

impl Drop for ActiveGuard {
    fn drop(&mut self) {
        let counts = &mut self.slot.limiter.counts.lock()[self.protocol as usize];
        let mut state = self.slot.state.lock();
        counts.active.remove(self.key);
        state.active -= 1;
        if state.active == 0 && state.idle.is_none() && !state.is_closed {
            counts.add_idle(&self.slot, &mut state, HTTP_IDLE_TIME_MAX);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

    #[test]
    fn a_fleet_fits_in_the_usual_files_and_leaves_some_to_others() {
        let limiter = Arc::new(ConnectionLimiter::within([50_000; 2], 20_000));
        let connect =
            |protocol| limiter.register(protocol, HOST, &Gauge::default())?.activate("").ok();
        let fleet: Vec<_> = std::iter::from_fn(|| connect(Protocol::Mqtt)).collect();
        let requests: Vec<_> = std::iter::from_fn(|| connect(Protocol::Http)).collect();
        assert_eq!((fleet.len(), requests.len()), (16_604, 2372));
    }

    #[test]
    fn only_an_idle_connection_has_a_deadline() {
        let limiter = Arc::new(ConnectionLimiter::within([9; 2], 1024));
        let slots =
            [(); 4].map(|()| limiter.register(Protocol::Http, HOST, &Gauge::default()).unwrap());
        let [_silent, kept_alive, slow, active] = &slots;
        drop([kept_alive.activate(""), slow.activate("")]);
        slow.note_read(1);
        let _active = active.activate("");
        let closed_after = |time| {
            limiter.close_overdue(Instant::now() + time);
            slots.each_ref().map(|slot| slot.is_closed())
        };
        assert_eq!(closed_after(HANDSHAKE_TIME_MAX), [true, false, true, false]);
        assert_eq!(closed_after(HTTP_IDLE_TIME_MAX), [true, true, true, false]);
    }
}
