//! What a session has not acknowledged when it ends. A group's messages at QoS 1 go to another member, and the rest
//! are counted.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use saltline_engine::{CatalogEntry, Error, Write};

use super::routing::POST_BYTES_MAX;
use super::session::Session;
use super::state::Hub;
use crate::store::broker::progress::{self, Progress};
use crate::store::broker::queue::{self, Summary};
use crate::store::broker::{Delivery, Stamp};
use crate::store::keys::{self, QueuePart};

impl Hub {
    /// Ends a session that is not persistent. `progress` has all that its connection had taken and not finished.
    pub(super) async fn end_with_connection(
        self: &Arc<Self>,
        session: &Arc<Session>,
        progress: Progress,
    ) -> Result<(), Error> {
        let is_member = session.is_member();
        self.set_filters(session, &[]);
        if is_member {
            // What is on its way to the mailbox is to be passed on too.
            self.settle().await;
        }
        let unsent = session.mailbox.lock().live.take().map(|live| live.unstored());
        let taken = progress.saved.len();
        let mut left = Vec::from_iter(progress.saved.into_iter().filter_map(|it| it.delivery));
        self.options.metrics.dropped_for_leaving.inc_by((taken - left.len()) as u64);
        left.extend(unsent.unwrap_or_default());
        let passed = self.pass_on(&mut left).await;
        self.options.metrics.dropped_for_leaving.inc_by(left.len() as u64);

        // Or the sweep, which sees to the rest of the queue, would find these again.
        let (mut removals, entries) = (Vec::new(), progress.entries);
        Progress { entries, ..Progress::default() }.add_to(
            session.id,
            &mut removals,
            &mut Vec::new(),
        );
        let removed = self.store(removals).await;
        let has_queue = session.mailbox.lock().stored_bytes > 0;
        self.forget(session);
        if is_member && has_queue {
            self.sweep_due.store(0, Ordering::Relaxed);
        }
        passed.and(removed)
    }

    /// For the rows of queues whose sessions have ended, before they are removed.
    pub(super) async fn pass_on_stored(
        self: &Arc<Self>,
        rows: &[CatalogEntry],
    ) -> Result<(), Error> {
        let metrics = &self.options.metrics;
        let (mut left, mut bytes) = (Vec::new(), 0);
        for row in rows {
            let Some((session, part, _)) = keys::parts_of_queued(&row.key) else { continue };
            if part == QueuePart::Outgoing as u8 {
                left.extend(progress::saved_delivery(&row.value));
            } else if part == QueuePart::Entry as u8 {
                let summary = Summary::of(row)?;
                let count = summary.count().unwrap_or_default() as u64;
                if !summary.has_groups().unwrap_or_default() {
                    metrics.dropped_for_leaving.inc_by(count);
                    continue;
                }
                let stamps = summary.stamp..=summary.stamp;
                match queue::page(&*self.engine, Stamp(session), stamps, (1, 1)).await {
                    Ok((entries, lost)) => {
                        metrics.dropped_for_damage.inc_by(lost);
                        left.extend(entries.into_iter().flat_map(|entry| entry.deliveries));
                    }
                    Err(error @ Error::Unavailable(_)) => return Err(error),
                    Err(_) => _ = metrics.dropped_for_damage.inc_by(count),
                }
                bytes += summary.bytes;
                if bytes >= POST_BYTES_MAX {
                    self.pass_on(&mut left).await?;
                    bytes = 0;
                }
            }
        }
        self.pass_on(&mut left).await
    }

    /// Takes out of `left` what it has passed on or counted, which is all unless it fails.
    async fn pass_on(self: &Arc<Self>, left: &mut Vec<Delivery>) -> Result<(), Error> {
        let others = left.extract_if(.., |delivery| delivery.group.is_none()).count();
        self.options.metrics.dropped_for_leaving.inc_by(others as u64);
        while !left.is_empty() {
            let (mut count, mut bytes) = (0, 0);
            while count < left.len() && bytes < POST_BYTES_MAX {
                (count, bytes) = (count + 1, bytes + left[count].message.bytes());
            }
            let mut write = Write::to_catalog(Vec::new());
            let turn = self.turn.lock().await;
            let unwanted = self.route_again(&left[..count], &mut write);
            let commit = self.engine.submit(write).await;
            drop(turn);
            commit.await?;
            self.options.metrics.dropped_for_leaving.inc_by(unwanted as u64);
            left.drain(..count);
        }
        Ok(())
    }
}
