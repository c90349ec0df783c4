//! Which messages are kept as they came, and under which devices.

use std::sync::Arc;

use itertools::Itertools;

use super::PendingWrite;
use super::keeping::Kept;
use crate::ingest::Outcome;
use crate::store::raw::Message;
use crate::store::rejects::{Origin, Reject};

impl PendingWrite<'_> {
    /// Keeps the message that has just been admitted. `before` is the draft's counts from then.
    pub(super) fn keep_raw(
        &mut self,
        origin: Origin,
        topic: &str,
        payload: &[u8],
        outcome: &Outcome,
        before: (usize, usize),
    ) {
        // No rule reads a batch, and the reject log has what failed whole.
        if saltline_sdk::wire::batch_topic_client(topic).is_some()
            || outcome.admitted == 0 && outcome.failed > 0
        {
            return;
        }
        let mut others = self.writable(outcome);
        if outcome.admitted == 0 {
            // Without a device, no delete would find it.
            let device = self.decoder.topic_device(topic).filter(|_| origin == Origin::Mqtt);
            let Some(device) = device.filter(|id| self.may_file_under(id)) else { return };
            others.push(device.into());
        }
        let rights = Some(self.context.rights).filter(|rights| !rights.is_admin()).cloned();
        let masked =
            Reject { topic: topic.into(), payload: payload.into(), ..Reject::default() }.masked();
        let is_readable =
            masked.topic == topic && masked.payload == payload && outcome.known.is_none();
        let message = Message {
            at: self.context.arrival,
            origin: if is_readable { origin } else { Origin::Unread },
            topic: masked.topic,
            payload: masked.payload,
            rights,
            backfill: outcome.backfill,
            is_partial: outcome.failed > 0,
            others,
            ..Message::default()
        };
        let ((points, events), untimed) = (self.draft.counts(), self.draft.untimed_points());
        self.keeping.bytes += 256 + 2 * payload.len();
        self.keeping.kept.push(Kept {
            message,
            points: before.0..points,
            events: before.1..events,
            untimed,
        });
    }

    /// The devices of the points that failed, but for those among whose messages the sender has no place.
    pub(super) fn writable(&self, outcome: &Outcome) -> Vec<Arc<str>> {
        let devices = outcome.failures.iter().filter_map(|failure| failure.device.as_deref());
        devices.filter(|id| self.may_file_under(id)).unique().map(Arc::from).collect()
    }

    fn may_file_under(&self, device: &str) -> bool {
        self.context.may_write(device) && saltline_sdk::check_device_id(device).is_ok()
    }
}
