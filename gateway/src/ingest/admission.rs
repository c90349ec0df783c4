//! The one check that every point passes, wherever it came from.

use std::sync::Arc;

use saltline_engine::{Batch, Cells, Row, Shape};
use saltline_sdk::limits::POINT_METRICS_MAX;
use saltline_sdk::{NAME_BYTES_MAX, Timestamp, check_device_id};

use super::cause::{Cause, Code, quoted};
use crate::access::{DeviceSpan, Rights};
use crate::limits::DECODED_BYTES_MAX;
use crate::quota::Quotas;
use crate::settings::Settings;
use crate::tags::{self, StagedTags};
use crate::time::{self, TimeError};

/// How many of a message's failures are spelled out. The rest are counted.
const FAILURES_LISTED_MAX: usize = 100;

/// Admits the points of one message into a batch.
pub struct Admission<'a> {
    pub settings: &'a Settings,
    /// The sender's.
    pub rights: &'a Rights,
    /// Where it is set, it gathers every device that the message names, stored or not.
    pub devices: Option<&'a mut DeviceSpan>,
    /// Whether the sender vouches for times before 2000.
    pub backfill: bool,
    /// Earlier points are past the retention.
    pub oldest_kept: i64,
    /// Earlier points are past it beyond doubt.
    pub erased_before: i64,
    /// Without them, any device and metric is admitted.
    pub quotas: Option<&'a Quotas>,
    batch: &'a mut Batch,
    /// Where tags go, and its mark. Without it they are only checked.
    tags: Option<(&'a mut StagedTags, usize)>,
    tag_bytes: usize,
    start: (usize, usize),
    start_bytes: usize,
    arrival: i64,
    /// Points that had no readings.
    empty: usize,
    latest_time: i64,
    verdict: Verdict,
}

/// What became of a message.
#[derive(Debug, Default)]
pub struct Verdict {
    pub admitted: usize,
    pub failed: usize,
    /// The first few.
    pub failures: Vec<Failure>,
}

#[derive(Debug)]
pub struct Failure {
    /// Which of the message's points failed, from 0. `None` if the message is unreadable as a whole.
    pub index: Option<usize>,
    pub device: Option<String>,
    pub cause: Cause,
}

impl<'a> Admission<'a> {
    pub fn new(settings: &'a Settings, batch: &'a mut Batch, arrival: i64) -> Self {
        Self {
            settings,
            rights: Rights::ALL,
            devices: None,
            backfill: false,
            oldest_kept: 0,
            erased_before: 0,
            quotas: None,
            start: batch.mark(),
            start_bytes: batch.bytes(),
            batch,
            tags: None,
            tag_bytes: 0,
            arrival,
            empty: 0,
            latest_time: arrival.saturating_add(time::nanos(settings.max_future)),
            verdict: Verdict::default(),
        }
    }

    pub fn with_tags(self, tags: &'a mut StagedTags) -> Self {
        let mark = tags.mark();
        Self { tags: Some((tags, mark)), ..self }
    }

    /// Adds a point. Without a time it takes its arrival time.
    #[inline]
    pub fn admit(
        &mut self,
        device: &str,
        time: Option<i64>,
        shape: &Arc<Shape>,
        cells: &Cells,
    ) -> Result<(), Cause> {
        check_device(device)?;
        self.check_rights(device)?;
        if shape.names().len() > POINT_METRICS_MAX {
            return Err(too_many_metrics());
        }
        self.check_size()?;
        let time = match time {
            Some(time) => self.check_time(time)?,
            // By its place in the message, so that it is the same in a replay in which others fare better.
            None => {
                self.arrival + (self.verdict.admitted + self.verdict.failed + self.empty) as i64
            }
        };
        // Last, so that a point which fails for another cause takes none.
        if let Some(quotas) = self.quotas {
            quotas.admit(device, shape)?;
        }
        self.batch.push(device, Row::new(time, shape, cells));
        self.verdict.admitted += 1;
        Ok(())
    }

    /// Has `decode` admit many points, and asks the quotas about them all at once, which in a large
    /// fleet is several times as fast. If they refuse any, it starts over and asks point by point.
    pub fn in_bulk(&mut self, mut decode: impl FnMut(&mut Self)) {
        let quotas = self.quotas.take();
        decode(self);
        self.quotas = quotas;
        if quotas.is_some_and(|quotas| !quotas.admit_all(self.batch, self.start.0)) {
            self.start_over();
            decode(self);
        }
    }

    /// Gives a device a tag, in the same write as its points. It costs a look-up if the device has it.
    #[inline]
    pub fn tag(&mut self, device: &str, key: &str, value: &str) -> Result<(), Cause> {
        self.check_rights(device)?;
        if !self.tags.as_ref().is_some_and(|(tags, _)| tags.has(device, key, value)) {
            check_device(device)?;
            tags::check(key, Some(value)).map_err(|reason| Cause::new(Code::InvalidTag, reason))?;
            self.check_size()?;
            if let Some((tags, _)) = &mut self.tags {
                let before = tags.bytes();
                tags.force(device, key, None, Some(value));
                self.tag_bytes += tags.bytes() - before;
            }
        }
        Ok(())
    }

    #[inline]
    fn check_rights(&mut self, device: &str) -> Result<(), Cause> {
        self.note(device);
        if self.rights.may_write(device) {
            Ok(())
        } else {
            Err(not_authorized(self.rights, device))
        }
    }

    #[inline]
    fn note(&mut self, device: &str) {
        if let Some(devices) = &mut self.devices {
            devices.add(device);
        }
    }

    #[inline]
    fn check_size(&self) -> Result<(), Cause> {
        if self.batch.bytes() + self.tag_bytes - self.start_bytes > DECODED_BYTES_MAX {
            return Err(Cause::new(
                Code::TooLarge,
                format!("the message decodes to over {DECODED_BYTES_MAX} bytes"),
            ));
        }
        Ok(())
    }

    /// Notes a point that has no readings.
    pub fn skip_point(&mut self) {
        self.empty += 1;
    }

    /// When the message arrived.
    pub fn arrival(&self) -> i64 {
        self.arrival
    }

    #[inline]
    pub fn check_time(&self, time: i64) -> Result<i64, Cause> {
        if !Timestamp::from_nanos(time).is_storable() {
            return Err(Cause::bad_time(time.to_string().as_bytes(), TimeError::Range));
        }
        let (code, fault) = if time > self.latest_time {
            let allowed = self.settings.max_future.as_secs();
            (Code::TimeInFuture, format!("is more than {allowed} s ahead of the gateway's clock"))
        } else if time < Timestamp::EARLIEST_PLAUSIBLE.as_nanos() && !self.backfill {
            (Code::TimeTooOld, "is before 2000, like an unset clock or an uptime; send it as backfill if it is right".into())
        } else if time < self.oldest_kept {
            (
                if time < self.erased_before { Code::Expired } else { Code::SeemsExpired },
                format!(
                    "is past the retention, which keeps points from {}",
                    time::rfc3339(self.oldest_kept)
                ),
            )
        } else {
            return Ok(time);
        };
        Err(Cause::new(code, format!("the time {} {fault}", time::rfc3339(time))))
    }

    /// Notes that the message's point number `index` cannot be stored. The others are not affected.
    pub fn fail_point(&mut self, index: usize, device: Option<&str>, cause: Cause) {
        self.fail(Some(index), device, cause);
    }

    /// Notes that the message is unreadable, and takes back the points and tags that it seemed to hold.
    pub fn fail_message(&mut self, device: Option<&str>, cause: Cause) {
        self.start_over();
        self.fail(None, device, cause);
    }

    /// Takes back all that the message seemed to hold.
    #[inline]
    pub fn start_over(&mut self) {
        self.batch.truncate(self.start);
        if let Some((tags, mark)) = &mut self.tags {
            tags.truncate(*mark);
        }
        (self.verdict, self.empty, self.tag_bytes) = (Verdict::default(), 0, 0);
    }

    /// How many points it has taken so far.
    pub fn admitted(&self) -> usize {
        self.verdict.admitted
    }

    fn fail(&mut self, index: Option<usize>, device: Option<&str>, cause: Cause) {
        self.verdict.failed += 1;
        if let Some(device) = device {
            self.note(device);
        }
        if self.verdict.failures.len() < FAILURES_LISTED_MAX {
            let device = device.map(|id| id[..id.floor_char_boundary(NAME_BYTES_MAX)].to_owned());
            self.verdict.failures.push(Failure { index, device, cause });
        }
    }

    pub fn finish(self) -> Verdict {
        self.verdict
    }
}

#[inline]
fn check_device(id: &str) -> Result<(), Cause> {
    check_device_id(id).map_err(|error| {
        Cause::new(Code::InvalidDevice, format!("the device id {} {error}", quoted(id.as_bytes())))
    })
}

#[cold]
fn not_authorized(rights: &Rights, device: &str) -> Cause {
    let device = quoted(device.as_bytes());
    Cause::new(Code::NotAuthorized, format!("no right to write {device}: the token may {rights}"))
}

pub fn too_many_metrics() -> Cause {
    Cause::new(Code::TooLarge, format!("a point has more than {POINT_METRICS_MAX} metrics"))
}

impl Verdict {
    /// The first cause, and how much of the message shares its fate.
    pub fn summary(&self) -> String {
        let total = self.admitted + self.failed;
        match self.failures.first() {
            Some(Failure { index: Some(index), cause, .. }) if total > 1 => {
                format!(
                    "{} of {total} points rejected; point {}: {}",
                    self.failed,
                    index + 1,
                    cause.reason
                )
            }
            first => first.map(|failure| failure.cause.reason.clone()).unwrap_or_default(),
        }
    }

    pub fn into_first_cause(self) -> Option<Cause> {
        Some(Cause::new(self.failures.first()?.cause.code, self.summary()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_keeps_a_point_that_only_the_system_clock_calls_expired() {
        const NOW: i64 = 1_800_000_000_000_000_000;
        let (settings, mut batch) = (Settings::default(), Batch::default());
        let mut admission = Admission::new(&settings, &mut batch, NOW);
        (admission.oldest_kept, admission.erased_before) = (NOW - 10, NOW - 20);
        let is_permanent =
            |age| admission.check_time(NOW - age).err().map(|cause| cause.code.is_permanent());
        assert_eq!([10, 11, 21].map(is_permanent), [None, Some(false), Some(true)]);
    }
}
