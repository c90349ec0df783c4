//! The one check that every point passes, wherever it came from.

mod context;
mod draft;
mod outcome;

use std::sync::Arc;

use saltline_engine::{Cells, Error, Row, Shape};
use saltline_sdk::limits::POINT_METRICS_MAX;
use saltline_sdk::{BootId, Timestamp};

pub use self::context::MessageContext;
pub use self::draft::Draft;
pub use self::outcome::{Failure, Outcome};
use super::Delivery;
use super::memory::{Arrival, COPY_WINDOW_NANOS, RepeatedHours, time_by_values};
use crate::base::limits::{DECODED_BYTES_MAX, LARGE_MESSAGE_BYTES};
use crate::base::time::{self, TimeError};
use crate::decode::births::{Header, Known};
use crate::decode::time::{PointTime, is_plausible};
use crate::decode::{Cause, Claims, Code, Point, PointSink, quoted, too_many_metrics};
use crate::ingest::quota::Quotas;
use crate::store::access::Rights;

/// Admits the points of one message into a draft.
pub struct Admission<'a, 'd> {
    context: &'a MessageContext<'a>,
    draft: &'a mut Draft<'d>,
    quotas: Option<&'a Quotas>,
    /// The Sparkplug node that sent the message. The right to write it covers its devices.
    node: Option<Box<str>>,
    /// Whether that node's count shows the message to be new, and next in order.
    is_next: bool,
    latest_time: i64,
    /// Where the draft ended before the message.
    points: (usize, usize),
    events: (usize, usize),
    tags: usize,
    bytes: usize,
    /// How many of the draft's claims are those of points that were admitted.
    claims: usize,
    /// Points that had no readings.
    empty: usize,
    outcome: Outcome,
}

impl<'a> Draft<'a> {
    /// Has `decode` read a message of `bytes`. If that takes a look at the store, it is read again after it.
    #[inline]
    pub async fn admit<T>(
        &mut self,
        context: &MessageContext<'_>,
        bytes: usize,
        mut decode: impl FnMut(&mut Admission<'_, 'a>) -> T,
    ) -> Result<(Outcome, T), Error> {
        let mut has_hours = self.clocks.hours.is_some();
        loop {
            let mut admission = Admission::new(context, self);
            let decoded = if bytes > LARGE_MESSAGE_BYTES {
                tokio::task::block_in_place(|| decode(&mut admission))
            } else {
                decode(&mut admission)
            };
            let is_lacking = admission.draft.claims.mark() > 0
                || admission.draft.clocks.lacks_any()
                || admission.draft.nodes.lacks_any();
            if !is_lacking && admission.draft.clocks.is_empty() && admission.draft.nodes.is_idle() {
                return Ok((admission.finish(), decoded));
            }
            let unplaced = || admission.draft.clocks.unplaced.clone();
            let hours = (!is_lacking && !has_hours).then(unplaced).and_then(RepeatedHours::find);
            if !is_lacking && hours.is_none() {
                let mut outcome = admission.finish();
                self.settle_node(&mut outcome);
                self.settle_clocks(context.delivery, outcome.admitted > 0);
                return Ok((outcome, decoded));
            }
            admission.take_back();
            if let Some(hours) = hours {
                (self.clocks.hours, has_hours) = (Some(Arc::new(hours)), true);
            }
            Box::pin(self.look_up()).await?;
        }
    }
}

impl PointSink for Admission<'_, '_> {
    fn arrival(&self) -> i64 {
        self.context.arrival
    }

    fn is_backfill(&self) -> bool {
        self.outcome.backfill
    }

    fn set_backfill(&mut self, backfill: bool) {
        self.outcome.backfill = backfill;
    }

    fn boot_start(&self, boot: BootId) -> Option<i64> {
        self.context.boot_start.filter(|(placed, _)| *placed == boot).map(|(_, start)| start)
    }

    fn point(&mut self, point: Point<'_>) -> Result<(), Cause> {
        let checked =
            Cause::check_device(point.device).and_then(|()| self.check_rights(point.device));
        let admitted = checked.and_then(|()| match point.duplicates.copies {
            Some(_) if self.context.delivery != Delivery::Replayed || self.context.is_in_order => {
                self.admit_originals(point)
            }
            _ => self.admit(&point),
        });
        // Taken apart, since handing on the whole `Result` costs a twentieth of a line's time.
        if let Err(cause) = admitted {
            self.draft.claims.truncate(self.claims);
            self.claims = self.draft.claims.mark();
            return Err(cause);
        }
        self.claims = self.draft.claims.mark();
        Ok(())
    }

    fn skip_point(&mut self) {
        self.empty += 1;
    }

    fn admitted(&self) -> usize {
        self.outcome.admitted
    }

    /// It costs a look-up if the device has it.
    fn tag(&mut self, device: &str, key: &str, value: &str) -> Result<(), Cause> {
        self.check_rights(device)?;
        if !self.draft.tags.has(device, key, value) {
            Cause::check_device(device)?;
            Cause::check_tag(key, value)?;
            self.check_size()?;
            self.draft.tags.force(device, key, None, Some(value));
        }
        Ok(())
    }

    fn lost_claims(&mut self, device: &str, claims: &Arc<Claims>) -> Box<[usize]> {
        // A device's own token leaves no doubt of who it is.
        let is_settled = claims.measurement.is_empty() && self.context.device() == Some(device);
        if is_settled || !self.context.may_write(device) || Cause::check_device(device).is_err() {
            return Box::default();
        }
        self.draft.claims.lost(&self.draft.memory.owners, device, claims, self.context.arrival)
    }

    fn sparkplug(&mut self, header: Header<'_>) -> Result<Known, Cause> {
        Cause::check_device(header.device)?;
        self.node = Some(header.node.into());
        self.check_rights(header.node)?;
        let MessageContext { arrival, delivery, connection, link, known, .. } = *self.context;
        if delivery == Delivery::Replayed {
            return Ok(known.cloned().unwrap_or_default());
        }
        let how = Arrival { at: arrival, delivery, connection };
        let known = self.draft.nodes.follow(&self.draft.memory.nodes, header, how, link)?;
        self.is_next = known.is_next;
        Ok(known)
    }

    fn fail_point(&mut self, index: usize, device: Option<&str>, cause: Cause) {
        self.fail(Some(index), device, cause);
    }

    fn fail_message(&mut self, device: Option<&str>, cause: Cause) {
        self.start_over();
        self.fail(None, device, cause);
    }
}

impl<'a, 'd> Admission<'a, 'd> {
    #[inline]
    pub(super) fn new(context: &'a MessageContext<'a>, draft: &'a mut Draft<'d>) -> Self {
        draft.untimed.clear();
        Self {
            context,
            quotas: context.quotas,
            node: None,
            is_next: false,
            latest_time: context.arrival.saturating_add(time::nanos(context.max_future)),
            points: draft.write.points.mark(),
            events: draft.events.points.mark(),
            tags: draft.tags.mark(),
            bytes: draft.bytes(),
            claims: 0,
            draft,
            empty: 0,
            outcome: Outcome { backfill: context.backfill, ..Outcome::default() },
        }
    }

    #[inline(always)]
    fn admit(&mut self, point: &Point<'_>) -> Result<(), Cause> {
        let Point { device, shape, cells, .. } = *point;
        if shape.names().len() > POINT_METRICS_MAX {
            return Err(too_many_metrics());
        }
        self.check_size()?;
        // By its place in the message, so that it is the same in a replay in which others fare better.
        let arrival = self.context.arrival
            + (self.outcome.admitted + self.outcome.failed + self.empty) as i64;
        let (time, keep_both) = match point.time {
            PointTime::Arrival => (arrival, false),
            PointTime::At(time) => (self.check_time(device, time)?, point.duplicates.keep_both),
            PointTime::Local(local) => {
                let Draft { clocks, memory, .. } = self.draft;
                let row = Row::new(0, shape, cells);
                let MessageContext { delivery, connection, .. } = *self.context;
                let time = clocks.place(
                    &memory.clocks,
                    device,
                    local,
                    row,
                    Arrival { at: arrival, delivery, connection },
                )?;
                // Should the evidence mislead, the twin still stays.
                (self.check_time(device, time)?, point.duplicates.keep_both || local.occurs_twice())
            }
        };
        let row = Row::new(time, shape, cells);
        // Last, so that a point which fails for another cause takes none.
        if let Some(quotas) = self.quotas {
            quotas.admit(device, row)?;
        }
        if keep_both {
            self.add_event(device, row, arrival, point.duplicates.repeats);
        } else {
            // SenML states the message's arrival where a record has no time.
            if time == arrival || time == self.context.arrival {
                self.draft.untimed.push(self.draft.write.points.mark());
            }
            self.draft.write.points.push(device, row);
        }
        self.outcome.admitted += 1;
        Ok(())
    }

    fn add_event(&mut self, device: &str, row: Row<'_>, at: i64, repeats: u16) {
        let MessageContext { delivery, connection, is_divided, .. } = *self.context;
        if is_divided && !self.is_next {
            return self.draft.write.points.push(device, row.at(time_by_values(row)));
        }
        self.draft.events.points.push(device, row);
        let repeats = if self.is_next { u16::MAX } else { repeats };
        self.draft.events.arrivals.push((Arrival { at, delivery, connection }, repeats));
    }

    /// Admits the values that have not just come on another topic.
    #[inline(never)]
    fn admit_originals(&mut self, point: Point<'_>) -> Result<(), Cause> {
        let (row, MessageContext { token, arrival, .. }) =
            (Row::new(0, point.shape, point.cells), *self.context);
        let find = |copies| self.draft.memory.recent.find_copies(row, copies, token, arrival);
        let are_copies = point.duplicates.copies.map(find).unwrap_or_default();
        // A reading that waited somewhere says more than one that took its arrival time.
        let is_late =
            matches!(point.time, PointTime::At(time) if time.abs_diff(arrival) > COPY_WINDOW_NANOS);
        if is_late || !are_copies.contains(&true) {
            return self.admit(&point);
        }
        let (mut names, mut cells) = (Vec::new(), Cells::default());
        for ((name, cell), _) in row.metrics().zip(are_copies).filter(|(_, is_copy)| !is_copy) {
            names.push(name);
            cells.push(cell);
        }
        if names.is_empty() {
            self.skip_point();
            return Ok(());
        }
        self.admit(&Point { shape: &Shape::new(names)?, cells: &cells, ..point })
    }

    /// Has `decode` admit many points, and asks the quotas about them all at once, which in a large
    /// fleet is several times as fast. If they refuse any, it starts over and asks point by point.
    pub fn in_bulk<T>(&mut self, mut decode: impl FnMut(&mut Self) -> T) -> T {
        let quotas = self.quotas.take();
        let decoded = decode(self);
        self.quotas = quotas;
        if quotas.is_some_and(|quotas| !quotas.admit_all(&self.draft.write.points, self.points.0)) {
            self.start_over();
            return decode(self);
        }
        decoded
    }

    #[inline]
    fn check_rights(&mut self, device: &str) -> Result<(), Cause> {
        self.note(device);
        let device = self.node.as_deref().unwrap_or(device);
        if self.context.may_write(device) {
            Ok(())
        } else {
            Err(not_authorized(self.context.rights, device))
        }
    }

    #[inline]
    fn note(&mut self, device: &str) {
        if let Some(devices) = &mut self.draft.devices {
            devices.add(self.node.as_deref().unwrap_or(device));
        }
    }

    #[inline]
    fn check_size(&self) -> Result<(), Cause> {
        if self.draft.bytes() > self.bytes + DECODED_BYTES_MAX {
            return Err(Cause::new(
                Code::TooLarge,
                format!("the message decodes to over {DECODED_BYTES_MAX} bytes"),
            ));
        }
        Ok(())
    }

    #[inline]
    fn check_time(&self, device: &str, time: i64) -> Result<i64, Cause> {
        if !Timestamp::from_nanos(time).is_storable() {
            return Err(Cause::bad_time(time.to_string().as_bytes(), TimeError::Range));
        }
        let (code, fault) = if time > self.latest_time {
            let allowed = self.context.max_future.as_secs();
            (Code::TimeInFuture, format!("is more than {allowed} s ahead of the gateway's clock"))
        } else if !is_plausible(time) && !self.outcome.backfill {
            (Code::TimeTooOld, "is before 2000, like an unset clock or an uptime; send it as backfill if it is right".into())
        } else if time < self.context.kept_by_all
            && let Some((oldest_kept, erased_before)) =
                self.context.retention.map(|it| it.bounds(device))
            && time < oldest_kept
        {
            (
                if time < erased_before { Code::Expired } else { Code::SeemsExpired },
                format!(
                    "is past the retention, which keeps points from {}",
                    time::rfc3339(oldest_kept)
                ),
            )
        } else {
            return Ok(time);
        };
        Err(Cause::new(code, format!("the time {} {fault}", time::rfc3339(time))))
    }

    /// Takes back all that the message seemed to hold, and all that it asked to have looked up.
    fn start_over(&mut self) {
        self.draft.claims.truncate(0);
        self.take_back();
    }

    /// Takes back all that the message seemed to hold.
    fn take_back(&mut self) {
        self.draft.write.points.truncate(self.points);
        self.draft.events.points.truncate(self.events);
        self.draft.events.arrivals.truncate(self.events.0);
        self.draft.untimed.clear();
        self.draft.tags.truncate(self.tags);
        self.draft.clocks.discard();
        self.draft.clocks.unplaced.clear();
        self.outcome = Outcome { backfill: self.outcome.backfill, ..Outcome::default() };
        (self.empty, self.claims) = (0, 0);
    }

    fn fail(&mut self, index: Option<usize>, device: Option<&str>, cause: Cause) {
        self.draft.claims.truncate(self.claims);
        device.into_iter().for_each(|device| self.note(device));
        self.outcome.add_failure(index, device, cause);
    }

    #[inline]
    pub(super) fn finish(self) -> Outcome {
        self.outcome
    }
}

#[cold]
fn not_authorized(rights: &Rights, device: &str) -> Cause {
    let device = quoted(device.as_bytes());
    Cause::new(Code::NotAuthorized, format!("no right to write {device}: the token may {rights}"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::decode::Decoder;
    use crate::ingest::{DeviceMemory, DryRun};

    #[test]
    fn a_device_keeps_a_point_that_only_the_system_clock_calls_expired() {
        const NOW: i64 = 1_800_000_000_000_000_000;
        let context = MessageContext {
            kept_by_all: NOW - 10,
            retention: Some(&(NOW - 10, NOW - 20)),
            ..MessageContext::new(NOW, Duration::ZERO)
        };
        let is_permanent = |age| {
            let point = format!(r#"{{"ts":{},"a":1}}"#, NOW - age);
            let dry_run = DryRun::run(&DeviceMemory::new(false), &context, |sink| {
                Decoder::default().json("d", point.as_bytes(), sink);
            });
            dry_run.outcome.into_first_cause().map(|cause| cause.code.is_permanent())
        };
        assert_eq!([10, 11, 21].map(is_permanent), [None, Some(false), Some(true)]);
    }
}
