//! A copy of each change that an engine has synced, for a continuous backup. The engine never waits for it.

use parking_lot::Mutex;
use saltline_sdk::Timestamp;
use tokio::sync::Notify;

use super::encoding::{Malformed, Put, Reader};

/// So much is worth taking before the usual time.
const FILLED_BYTES: usize = 4 << 20;
/// Beyond it, the reader has missed changes, and must start anew.
const BYTES_MAX: usize = 96 << 20;

#[derive(Default)]
pub struct Feed {
    state: Mutex<State>,
    filled: Notify,
}

#[derive(Default)]
struct State {
    /// `None` while nobody reads, or once the reader has missed changes.
    records: Option<Vec<u8>>,
    last_time: i64,
}

/// One change, as its log has it.
pub struct Fed<'a> {
    /// When it was synced.
    pub time: i64,
    pub log: u64,
    pub(crate) record: &'a [u8],
}

impl State {
    fn now(&mut self) -> i64 {
        self.last_time = Timestamp::now().as_nanos().max(self.last_time + 1);
        self.last_time
    }
}

impl Feed {
    /// Drops what it holds, and from now on takes changes, or none.
    pub fn restart(&self, is_on: bool) {
        self.state.lock().records = is_on.then(Vec::new);
    }

    /// A time after every change so far, and before all later ones, even if the clock is set back.
    pub fn now(&self) -> i64 {
        self.state.lock().now()
    }

    /// The changes since the last call, and the time up to which they go. `None` if some were missed.
    pub fn take(&self) -> Option<(Vec<u8>, i64)> {
        let mut state = self.state.lock();
        Some((std::mem::take(state.records.as_mut()?), state.now()))
    }

    /// Waits until there is much to take.
    pub async fn filled(&self) {
        self.filled.notified().await;
    }

    /// The changes in what [`take`](Self::take) gave.
    pub fn read(bytes: &[u8]) -> impl Iterator<Item = Result<Fed<'_>, Malformed>> {
        let mut reader = Reader(bytes);
        std::iter::from_fn(move || {
            let is_done = reader.is_empty();
            let mut next = || {
                let (time, log) = (i64::from_le_bytes(reader.array()?), reader.varint()?);
                let length = u32::from_le_bytes(reader.array()?);
                Ok(Fed { time, log, record: reader.bytes(length as usize)? })
            };
            (!is_done).then(&mut next)
        })
    }

    pub(crate) fn add<T>(
        &self,
        log: u64,
        changes: impl Iterator<Item = T>,
        encode: impl Fn(T, &mut Vec<u8>),
    ) {
        let mut state = self.state.lock();
        state.records.take_if(|records| records.len() > BYTES_MAX);
        let time = if state.records.is_some() { state.now() } else { return };
        let Some(out) = &mut state.records else { return };
        for change in changes {
            out.extend(time.to_le_bytes());
            out.put_varint(log);
            out.extend([0; 4]);
            let start = out.len();
            encode(change, out);
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_le_bytes());
        }
        if out.len() >= FILLED_BYTES {
            self.filled.notify_one();
        }
    }
}
