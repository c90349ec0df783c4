//! What the statements of one request share.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::answer::Answer;
use super::error::{Error, Result};
use super::memory::Memory;
use crate::query::Queries;
use crate::query::series::SeriesIndex;

const PIECE_BYTES: usize = 64 << 10;

/// Carries an answer to its client.
#[async_trait]
pub trait Outlet: Send + Sync {
    /// Waits while the client is behind. False if it is gone.
    async fn deliver(&self, text: Vec<u8>) -> bool;
}

pub struct Session {
    pub queries: Arc<Queries>,
    pub index: Arc<SeriesIndex>,
    pub memory: Memory,
    pub answer: Arc<Mutex<Answer>>,
    pub outlet: Box<dyn Outlet>,
}

impl Session {
    /// Runs `work` off the async workers, and then sends the answer so far if that is long.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let outcome = self.queries.compute(work).await??;
        let text = self.answer.lock().take_if_due();
        self.send(text.unwrap_or_default()).await.map(|()| outcome)
    }

    /// In pieces, so that it holds its memory for as long as the client takes.
    pub async fn send(&self, text: Vec<u8>) -> Result<()> {
        for piece in text.chunks(PIECE_BYTES) {
            if !self.outlet.deliver(piece.into()).await {
                return Err(Error::Abandoned);
            }
        }
        Ok(())
    }
}
