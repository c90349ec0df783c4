//! How the outcome of a write travels back to its sender.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::error::Error;

/// Resolves once a write is stored, or has failed.
#[derive(Debug)]
#[must_use = "a write is not stored until its commit says so"]
pub struct Commit(oneshot::Receiver<Result<(), Error>>);

impl Commit {
    pub(crate) fn failed(error: Error) -> Self {
        let (sender, receiver) = oneshot::channel();
        let _ = sender.send(Err(error));
        Self(receiver)
    }

    /// Runs `next` once the write is stored, whether or not anyone still waits, and resolves as that does.
    pub fn and_then(self, next: impl Future<Output = Result<(), Error>> + Send + 'static) -> Self {
        let (sender, receiver) = oneshot::channel();
        let both = async move {
            self.await?;
            next.await
        };
        tokio::spawn(async move { sender.send(both.await).is_ok() });
        Self(receiver)
    }
}

impl Future for Commit {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let dropped = |_| Err(Error::unavailable("the engine stopped before the write was stored"));
        Pin::new(&mut self.0).poll(context).map(|outcome| outcome.unwrap_or_else(dropped))
    }
}

/// The engine's end of a [`Commit`]. Dropping it reports failure, so the sender keeps its copy.
#[derive(Debug)]
pub(crate) struct Ack {
    outcome: oneshot::Sender<Result<(), Error>>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Ack {
    /// Gives its room to other writes. The caller bounds the memory of this one from now on.
    pub fn leave_queue(&mut self) {
        self._room = None;
    }

    pub fn send(self, outcome: Result<(), Error>) {
        // The sender may have gone; the write stands either way.
        let _ = self.outcome.send(outcome);
    }
}

/// Bounds the bytes of all writes that are submitted and not yet answered. Waiters are served in turn.
#[derive(Debug)]
pub(crate) struct WriteQueue {
    room: Arc<Semaphore>,
    capacity: u32,
}

impl WriteQueue {
    /// What a write costs besides its contents, so that tiny ones are bounded too.
    const OVERHEAD_BYTES: usize = 512;

    pub fn new(capacity_bytes: u32) -> Self {
        Self { room: Arc::new(Semaphore::new(capacity_bytes as usize)), capacity: capacity_bytes }
    }

    /// Waits for room, which the returned [`Ack`] holds. A write larger than the queue waits for all of it.
    pub async fn enter(&self, bytes: usize) -> (Ack, Commit) {
        let bytes = (bytes + Self::OVERHEAD_BYTES).min(self.capacity as usize) as u32;
        let room = self.room.clone().acquire_many_owned(bytes).await.ok();
        let (outcome, commit) = oneshot::channel();
        (Ack { outcome, _room: room }, Commit(commit))
    }
}
