//! Bounds the aggregates that compute, and those that wait to.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::limits::{AGGREGATES_COMPUTING_MAX, AGGREGATES_MAX};

pub struct QuerySlots {
    open: Arc<Semaphore>,
    computing: Arc<Semaphore>,
}

impl Default for QuerySlots {
    fn default() -> Self {
        Self {
            open: Arc::new(Semaphore::new(AGGREGATES_MAX)),
            computing: Arc::new(Semaphore::new(AGGREGATES_COMPUTING_MAX)),
        }
    }
}

impl QuerySlots {
    /// To be held for a whole query. `None` if too many are open.
    pub fn open(&self) -> Option<OwnedSemaphorePermit> {
        self.open.clone().try_acquire_owned().ok()
    }

    /// To be held for one batch of devices, so that long queries take turns with short ones.
    pub async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        self.computing.clone().acquire_owned().await.ok()
    }
}
