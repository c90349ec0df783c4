//! Sending a run's changes, in order. While the target is away they wait in memory, compressed.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use object_store::PutMode;
use parking_lot::Mutex;
use saltline_engine::Feed;
use tokio::sync::{Notify, watch};

use super::target::{Name, Target, frame, seal};

/// S3 charges for each request.
const SEND_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const OBJECT_BYTES: usize = 4 << 20;
const WAITING_BYTES_MAX: usize = 64 << 20;

#[derive(Default)]
pub struct Changes {
    /// Each frame, with the time up to which it goes. An empty one only says that nothing changed.
    waiting: Mutex<VecDeque<(Vec<u8>, i64)>>,
    has_more: Notify,
    /// Has what there is sent without waiting for the usual time.
    pub hurry: Notify,
    /// That of the next object.
    pub number: AtomicU64,
    pub sent_bytes: AtomicU64,
    /// The target has every change of the run up to this time.
    pub sent_until: watch::Sender<i64>,
}

impl Changes {
    /// Fails once changes have been missed.
    pub async fn gather(&self, feed: &Feed) -> anyhow::Result<Infallible> {
        const BEHIND: &str = "more changes have come than can wait in memory";
        loop {
            tokio::select! {
                () = tokio::time::sleep(SEND_EVERY) => {}
                () = feed.filled() => {}
                () = self.hurry.notified() => {}
            }
            let (plain, until) = feed.take().context(BEHIND)?;
            let frame = if plain.is_empty() {
                plain
            } else {
                tokio::task::spawn_blocking(move || frame(&plain)).await??
            };
            let mut waiting = self.waiting.lock();
            ensure!(
                waiting.iter().map(|(frame, _)| 64 + frame.len()).sum::<usize>()
                    < WAITING_BYTES_MAX,
                BEHIND
            );
            waiting.pop_back_if(|(frame, _)| frame.is_empty());
            waiting.push_back((frame, until));
            self.has_more.notify_one();
        }
    }

    /// `warn` hears of each attempt that fails.
    pub async fn send(
        &self,
        target: &Target,
        run: u64,
        warn: impl Fn(anyhow::Error),
    ) -> Infallible {
        loop {
            let (mut frames, mut bytes, mut until) = (Vec::new(), 0, None);
            while bytes < OBJECT_BYTES
                && let Some((frame, time)) = { self.waiting.lock().pop_front() }
            {
                (bytes, until) = (bytes + frame.len(), Some(time));
                frames.push(frame);
            }
            let Some(until) = until else {
                self.has_more.notified().await;
                continue;
            };
            if bytes > 0 {
                // Each attempt has the same bytes, since one that seemed to fail may still arrive.
                let (name, object) = (
                    Name::Changes { run, number: self.number.fetch_add(1, Ordering::Relaxed) },
                    seal(&frames),
                );
                drop(frames);
                while let Err(error) = target.put(name, object.clone(), PutMode::Overwrite).await {
                    warn(error);
                    tokio::time::sleep(RETRY_AFTER).await;
                }

                self.sent_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
            }
            self.sent_until.send_replace(until);
        }
    }

    /// Waits until the target has the changes up to `time`.
    pub async fn flush(&self, time: i64) {
        self.hurry.notify_one();
        let _ = self.sent_until.subscribe().wait_for(|until| *until >= time).await;
    }
}
