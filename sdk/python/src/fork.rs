//! What has threads stays with the process that made it.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::prelude::*;

use crate::errors::raise;

static FORKS: AtomicU64 = AtomicU64::new(0);

/// Called in the child.
#[pyfunction]
pub fn after_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

/// A child neither uses nor drops it: that would wait for threads that are gone, and unlock the parent's spool.
pub struct OwnProcess<T> {
    value: Option<T>,
    forks: u64,
}

impl<T> OwnProcess<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), forks: FORKS.load(Ordering::Relaxed) }
    }

    pub fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Ordering::Relaxed)
    }

    pub fn get(&self) -> PyResult<&T> {
        let message =
            "this was opened before a fork; open another client, on a spool folder of its own";
        self.value
            .as_ref()
            .filter(|_| !self.is_inherited())
            .ok_or_else(|| raise("ClosedError", message))
    }
}

impl<T> Drop for OwnProcess<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
