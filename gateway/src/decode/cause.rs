//! Why a point or a message cannot be stored.

use saltline_engine::{NumberError, ShapeError};

use crate::base::time::TimeError;
use crate::base::{secret, tag};

/// The kind of cause, for programs. `docs/mqtt.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    NoRule,
    NotAuthorized,
    InvalidJson,
    InvalidLine,
    SecondDatabase,
    InvalidBatch,
    InvalidSparkplug,
    /// A Sparkplug alias or datatype for which no birth is known to hold.
    NoBirth,
    UnknownVersion,
    InvalidDevice,
    InvalidMetric,
    InvalidTag,
    InvalidValue,
    InvalidTime,
    /// A local time that needs a zone, or that its zone's clocks showed twice.
    AmbiguousTime,
    /// An uptime, of a boot that ended before it had learned the time.
    UnknownTime,
    TimeTooOld,
    TimeInFuture,
    Expired,
    /// Expired by the system clock, which may have jumped, and not yet by the clock that erases.
    SeemsExpired,
    NoMetrics,
    TooLarge,
    TooManyDevices,
    TooManyMetrics,
    /// Only told to an MQTT sender. The points are stored, so it is in no reject.
    TooManyRetained,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoRule => "no_rule",
            Self::NotAuthorized => "not_authorized",
            Self::InvalidJson => "invalid_json",
            Self::InvalidLine => "invalid_line",
            Self::SecondDatabase => "second_database",
            Self::InvalidBatch => "invalid_batch",
            Self::InvalidSparkplug => "invalid_sparkplug",
            Self::NoBirth => "no_birth",
            Self::UnknownVersion => "unknown_version",
            Self::InvalidDevice => "invalid_device",
            Self::InvalidMetric => "invalid_metric",
            Self::InvalidTag => "invalid_tag",
            Self::InvalidValue => "invalid_value",
            Self::InvalidTime => "invalid_time",
            Self::AmbiguousTime => "ambiguous_time",
            Self::UnknownTime => "unknown_time",
            Self::TimeTooOld => "time_too_old",
            Self::TimeInFuture => "time_in_future",
            Self::Expired | Self::SeemsExpired => "expired",
            Self::NoMetrics => "no_metrics",
            Self::TooLarge => "too_large",
            Self::TooManyDevices => "too_many_devices",
            Self::TooManyMetrics => "too_many_metrics",
            Self::TooManyRetained => "too_many_retained",
        }
    }

    /// False where the fault may be the gateway's, so that an SDK device keeps the point and tries again.
    pub fn is_permanent(self) -> bool {
        !matches!(
            self,
            Self::NotAuthorized
                | Self::UnknownVersion
                | Self::TimeInFuture
                | Self::SeemsExpired
                | Self::TooManyDevices
                | Self::TooManyMetrics
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub code: Code,
    pub reason: String,
}

impl Cause {
    pub fn new(code: Code, reason: impl Into<String>) -> Self {
        Self { code, reason: secret::mask(&reason.into()).into() }
    }

    pub fn bad_time(text: &[u8], error: TimeError) -> Self {
        Self::new(Code::InvalidTime, format!("the time {} {error}", quoted(text)))
    }

    #[cold]
    pub fn bad_value(name: &[u8], text: &[u8], error: NumberError) -> Self {
        let fault = match error {
            NumberError::Syntax => "is not a number, a boolean or a text in double quotes".into(),
            range => range.to_string(),
        };
        Self::new(
            Code::InvalidValue,
            format!("the value {} of {} {fault}", quoted(text), quoted(name)),
        )
    }

    pub fn not_a_point() -> Self {
        Self::new(Code::InvalidJson, r#"a point must be an object, such as {"temp":21.5}"#)
    }

    pub fn check_tag(key: &str, value: &str) -> Result<(), Self> {
        tag::check(key, Some(value)).map_err(|error| Self::new(Code::InvalidTag, error.to_string()))
    }

    #[inline]
    pub fn check_device(id: &str) -> Result<(), Self> {
        saltline_sdk::check_device_id(id).map_err(|error| {
            Self::new(
                Code::InvalidDevice,
                format!("the device id {} {error}", quoted(id.as_bytes())),
            )
        })
    }
}

impl From<ShapeError> for Cause {
    fn from(error: ShapeError) -> Self {
        Self::new(Code::InvalidMetric, error.to_string())
    }
}

/// A sender's text, short and with control characters escaped, to go into a reason.
pub fn quoted(text: &[u8]) -> String {
    const BYTES_MAX: usize = 80;
    let ellipsis = if text.len() > BYTES_MAX { "…" } else { "" };
    format!("{:?}{ellipsis}", String::from_utf8_lossy(&text[..text.len().min(BYTES_MAX)]))
}
