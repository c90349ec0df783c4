//! What became of a message.

use saltline_sdk::NAME_BYTES_MAX;

use crate::decode::Cause;
use crate::decode::births::Known;

/// How many of a message's failures are spelled out. The rest are counted.
const FAILURES_LISTED_MAX: usize = 100;

#[derive(Debug, Default)]
pub struct Outcome {
    pub admitted: usize,
    pub failed: usize,
    pub has_permanent_failure: bool,
    /// The first few.
    pub failures: Vec<Failure>,
    /// Whether the sender, or the message itself, vouched for times before 2000.
    pub backfill: bool,
    /// What a Sparkplug message was read with.
    pub known: Option<Box<Known>>,
    /// Whether to ask its node for its births.
    pub wants_births: bool,
}

#[derive(Debug)]
pub struct Failure {
    /// Which of the message's points failed, from 0. `None` if the message is unreadable as a whole.
    pub index: Option<usize>,
    pub device: Option<String>,
    pub cause: Cause,
}

impl Outcome {
    pub fn add_failure(&mut self, index: Option<usize>, device: Option<&str>, cause: Cause) {
        self.failed += 1;
        self.has_permanent_failure |= cause.code.is_permanent();
        if self.failures.len() < FAILURES_LISTED_MAX {
            let device = device.map(|id| id[..id.floor_char_boundary(NAME_BYTES_MAX)].to_owned());
            self.failures.push(Failure { index, device, cause });
        }
    }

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
