//! What a client tells its program about the fate of points.

use std::fmt;
use std::path::PathBuf;

use crate::{BootId, Timestamp, Value};

/// Where a client's points are, counted since it was opened.
///
/// Every point that it accepted or found in its spool is in exactly one of `queued`, `refused`,
/// `stored`, `rejected`, `superseded`, `discarded`, `dropped` and `lost`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Points that wait for a receipt.
    pub queued: u64,
    /// Points that the gateway refuses for now, set aside to be tried again.
    pub refused: u64,
    /// Points that the gateway has stored.
    pub stored: u64,
    /// Points that the gateway found invalid for good.
    pub rejected: u64,
    /// Refused points that were never sent again, because later writes replaced all their values.
    pub superseded: u64,
    /// Refused points that the program has [discarded](crate::Client::discard_refused).
    pub discarded: u64,
    /// Points dropped by [`WhenFull::DropOldest`](crate::WhenFull::DropOldest).
    pub dropped: u64,
    /// Points lost to damage in the spool.
    pub lost: u64,
    /// How many times a point was sent again.
    pub retried: u64,
    /// Bytes published, resends included.
    pub sent_bytes: u64,
    /// Bytes that count against the spool's cap.
    pub spool_bytes: u64,
    /// Whether there is a connection. A client connects only when it has something to send.
    pub connected: bool,
    /// What last kept points from being stored, until the next receipt.
    pub obstacle: Option<String>,
    /// Why the server refuses to send the commands that [`on_command`](crate::ClientBuilder::on_command) asks for.
    pub command_obstacle: Option<String>,
    /// How many times that callback panicked. Such a command is not acknowledged, and comes again with the next
    /// connection.
    pub command_panics: u64,
}

/// What a client found in its spool when it was opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// Intact points that an earlier client left to send.
    pub points: u64,
    /// Bytes of writes that a crash cut short. No sync had covered them.
    pub torn_bytes: u64,
    /// Bytes that fail their checksums.
    pub damaged_bytes: u64,
    /// Unsent points known to have been in those bytes. Points in a damaged last batch, or in a
    /// damaged file of refused points, cannot be counted.
    pub lost_points: u64,
    /// Where copies of the damaged files are kept.
    pub set_aside: Vec<PathBuf>,
}

/// A point that waits in the spool.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UnsentPoint {
    /// The device's id.
    pub device: String,
    /// The point's time. It is before 1970 if its boot never learned the time.
    pub time: Timestamp,
    /// The point's names and values.
    pub metrics: Vec<(String, Value)>,
}

/// A point that the gateway did not store, and why.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RefusedPoint {
    /// The device's id.
    pub device: String,
    /// The point's time. With a `boot`, it counts from that and not from 1970.
    pub time: Timestamp,
    /// The boot that ended before it had learned the time, if the point is from one.
    pub boot: Option<BootId>,
    /// The point's names and values.
    pub metrics: Vec<(String, Value)>,
    /// Whether it is invalid for good. If not, the client keeps it and tries again.
    pub permanent: bool,
    /// The cause, for programs.
    pub code: String,
    /// The cause, for people.
    pub reason: String,
}

impl fmt::Display for RefusedPoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, time, boot, code, reason, .. } = self;
        let since = if boot.is_some() { " after its boot" } else { "" };
        write!(formatter, "{device:?} at {} ns{since}: {reason} ({code})", time.as_nanos())
    }
}
