//! A request's part of the memory for queries. It starts with one step, and takes more only if that is free.

use std::sync::Arc;

use parking_lot::Mutex;

use super::error::{Error, Result};
use crate::base::budget::Held;
use crate::base::limits::{INFLUXQL_BYTES_MAX, QUERY_STEP_BYTES};

/// For what is on its way from the engine, which no share counts.
const READING_BYTES: usize = QUERY_STEP_BYTES * 3 / 4;

#[derive(Clone)]
pub struct Memory(Arc<Mutex<(Held, usize)>>);

/// Counts until it is dropped.
pub struct Share {
    memory: Memory,
    bytes: usize,
}

impl Memory {
    pub fn new(step: Held) -> Self {
        Self(Arc::new(Mutex::new((step, READING_BYTES))))
    }

    pub fn share(&self) -> Share {
        Share { memory: self.clone(), bytes: 0 }
    }

    /// For the end of the answer, while it waits for the client.
    pub fn keep_only(&self, bytes: usize) {
        self.0.lock().0.resize(bytes);
    }
}

impl Share {
    pub fn another(&self) -> Self {
        self.memory.share()
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let (held, used) = &mut *self.memory.0.lock();
        let wanted = (*used - self.bytes).saturating_add(bytes);
        if wanted > INFLUXQL_BYTES_MAX {
            return Err(Error::TooLarge);
        }
        if wanted > held.bytes() && !held.try_resize(wanted.next_multiple_of(1 << 20)) {
            return Err(Error::NoMemory);
        }
        (*used, self.bytes) = (wanted, bytes);
        Ok(())
    }

    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.resize(self.bytes.saturating_add(bytes))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.memory.0.lock().1 -= self.bytes;
    }
}
