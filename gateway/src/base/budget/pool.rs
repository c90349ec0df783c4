//! A budget of bytes that many hold parts of.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// This much of every holding is not counted, so a client with small needs never depends on the others.
pub const ALLOWANCE_BYTES: usize = 8 << 10;

#[derive(Debug)]
pub struct Pool {
    capacity: usize,
    state: Mutex<State>,
}

/// The bytes wanted, then the order of asking.
type Ticket = (usize, u64);

#[derive(Debug, Default)]
struct State {
    used: usize,
    /// The smallest is served first.
    waiting: BTreeMap<Ticket, oneshot::Sender<()>>,
    tickets: u64,
}

/// Part of a pool, until it is dropped.
#[derive(Debug)]
pub struct Held {
    pool: Arc<Pool>,
    bytes: usize,
    ticket: Option<Ticket>,
}

fn counted(bytes: usize) -> usize {
    bytes.saturating_sub(ALLOWANCE_BYTES)
}

impl Pool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, state: Mutex::default() })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Takes `bytes` that are in use already, whether or not they fit.
    pub fn hold(self: &Arc<Self>, bytes: usize) -> Held {
        let mut held = Held { pool: self.clone(), bytes: 0, ticket: None };
        held.resize(bytes);
        held
    }

    /// Waits until `bytes` fit.
    pub async fn claim(self: &Arc<Self>, bytes: usize) -> Held {
        let mut held = self.hold(0);
        if held.try_resize(bytes) {
            return held;
        }
        let (grant, granted) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.tickets += 1;
            let ticket = (counted(bytes), state.tickets);
            state.waiting.insert(ticket, grant);
            (held.bytes, held.ticket) = (bytes, Some(ticket));
            self.serve(&mut state);
        }
        let _ = granted.await;
        held.ticket = None;
        held
    }

    pub fn has_room(&self) -> bool {
        self.fits(self.state.lock().used, 1)
    }

    pub async fn room(self: &Arc<Self>) {
        while !self.has_room() {
            self.claim(ALLOWANCE_BYTES + 1).await;
        }
    }

    /// A holding must leave half its size free, so large ones never take what smaller ones need.
    fn fits(&self, others: usize, bytes: usize) -> bool {
        others + bytes + bytes / 2 <= self.capacity
    }

    fn serve(&self, state: &mut State) {
        while let Some(first) = state.waiting.first_entry()
            && self.fits(state.used, first.key().0)
        {
            state.used += first.key().0;
            let _ = first.remove().send(());
        }
    }
}

impl Held {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// False, and nothing changes, if it would grow beyond what fits.
    #[inline]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        self.change(bytes, false)
    }

    #[inline]
    pub fn resize(&mut self, bytes: usize) {
        self.change(bytes, true);
    }

    #[inline]
    fn change(&mut self, bytes: usize, is_forced: bool) -> bool {
        let (before, after) = (counted(self.bytes), counted(bytes));
        if before != after {
            let mut state = self.pool.state.lock();
            let others = state.used - before;
            if after > before && !is_forced && !self.pool.fits(others, after) {
                return false;
            }
            state.used = others + after;
            self.pool.serve(&mut state);
        }
        self.bytes = bytes;
        true
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let was_waiting = |ticket| self.pool.state.lock().waiting.remove(&ticket).is_some();
        if !self.ticket.is_some_and(was_waiting) {
            self.resize(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn large_claims_leave_room_for_small_ones_and_nothing_leaks() {
        let pool = Pool::new(20 * MIB);
        let claim = |bytes| pool.claim(bytes).boxed();
        let (first, second) = (claim(8 * MIB).now_or_never(), claim(8 * MIB).now_or_never());
        let mut waiting = [8, 8, 5, 8].map(|size| claim(size * MIB));
        assert!(waiting.iter_mut().all(|claim| claim.now_or_never().is_none()));
        assert!(claim(2 * MIB).now_or_never().is_some());

        let [left, never_polled, smaller, mut last] = waiting;
        drop((left, first.unwrap()));
        let smaller = smaller.now_or_never().unwrap();
        drop(second.unwrap());
        assert!((&mut last).now_or_never().is_none());
        drop(never_polled);
        let mut last = last.now_or_never().unwrap();

        assert!(!last.try_resize(11 * MIB));
        last.resize(30 * MIB);
        assert!(!pool.has_room() && claim(ALLOWANCE_BYTES).now_or_never().is_some());
        drop((last, smaller));
        assert_eq!(pool.state.lock().used, 0);
    }
}
