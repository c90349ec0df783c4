//! What can go wrong for a [`Client`](crate::Client).

use std::path::PathBuf;
use std::sync::Arc;

use crate::{InvalidName, RefusedPoint, Timestamp, limits};

/// Why a [`Client`](crate::Client) could not do what it was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address or a setting is not valid.
    #[error("{0}")]
    Config(String),
    /// The point is not valid, and was not written.
    #[error(transparent)]
    InvalidPoint(#[from] InvalidPoint),
    /// The spool is at its cap, and the point was not written.
    #[error("the spool is full: it holds its cap of {bytes_max} bytes")]
    SpoolFull {
        /// The cap.
        bytes_max: u64,
    },
    /// Another client has this spool folder open.
    #[error("the spool {} is in use by another client", .0.display())]
    SpoolLocked(PathBuf),
    /// A later release wrote the spool.
    #[error("{} has format version {found}, which is newer than this release", path.display())]
    NewerSpool {
        /// The file.
        path: PathBuf,
        /// Its version.
        found: u32,
    },
    /// The disk is full or failing. An open client keeps trying, and recovers when the disk does.
    #[error("the spool failed: {0}")]
    Disk(Arc<dyn std::error::Error + Send + Sync>),
    /// A flush ran out of time. The points are still queued, and the client keeps trying.
    #[error("timed out with {queued} points still to send: {cause}")]
    Timeout {
        /// How many points have no receipt yet.
        queued: u64,
        /// The latest obstacle.
        cause: String,
    },
    /// The gateway found points invalid for good, and keeps them in its reject log.
    #[error("the gateway rejected {points} points; the latest was {latest}")]
    Rejected {
        /// How many, since the last flush that reported any.
        points: u64,
        /// The latest of them, with its cause.
        latest: Box<RefusedPoint>,
    },
    /// The gateway refuses points for now. They stay in the spool, and the client keeps trying.
    #[error("{points} points are refused for now and stay in the spool; the latest was {latest}")]
    Refused {
        /// How many of those that were written since the last flush.
        points: u64,
        /// The latest of them, with its cause.
        latest: Box<RefusedPoint>,
    },
    /// Points will never be sent: the spool was damaged, or
    /// [`WhenFull::DropOldest`](crate::WhenFull::DropOldest) dropped them.
    #[error("{points} points were dropped from a full spool or lost to damage")]
    Lost {
        /// How many, since the last flush that reported any.
        points: u64,
    },
    /// The client's own thread could not start, or has ended.
    #[error("the client's thread is not running")]
    Stopped,
}

/// What is wrong with a point.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidPoint {
    /// Its device id is not valid.
    #[error("the device id {0}")]
    DeviceId(InvalidName),
    /// This metric name is not valid.
    #[error("the metric name {0:?} {1}")]
    MetricName(String, InvalidName),
    /// It has this metric twice.
    #[error("the metric {0:?} appears twice in one point")]
    RepeatedMetric(String),
    /// It has no metrics.
    #[error("the point has no metrics")]
    NoMetrics,
    /// It has more than [`limits::POINT_METRICS_MAX`] metrics.
    #[error("the point has over {} metrics", limits::POINT_METRICS_MAX)]
    TooManyMetrics,
    /// This metric's text is longer than [`limits::TEXT_BYTES_MAX`].
    #[error("the text of {0:?} is over the limit of {limit} bytes", limit = limits::TEXT_BYTES_MAX)]
    TextTooLong(String),
    /// Its names and texts together are longer than [`limits::POINT_BYTES_MAX`].
    #[error("the point's names and texts are over the limit of {} bytes", limits::POINT_BYTES_MAX)]
    TooLarge,
    /// Its time is before 1970 or after 2262.
    #[error("the time is before 1970 or after 2262")]
    TimeOutOfRange,
    /// Its time is before 2000, and the client was not opened for backfill.
    #[error(
        "the time, {} s after 1970, is before 2000: set the clock, use `write_now`, or open the client with `backfill`",
        .0.as_nanos() / 1_000_000_000
    )]
    UnsetClock(Timestamp),
}

impl From<saltline_log::Error> for Error {
    fn from(error: saltline_log::Error) -> Self {
        match error {
            saltline_log::Error::Locked(folder) => Self::SpoolLocked(folder),
            saltline_log::Error::NewerVersion { path, found } => Self::NewerSpool { path, found },
            other => Self::Disk(Arc::new(other)),
        }
    }
}
