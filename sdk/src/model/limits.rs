//! The largest point that the SDK and the gateway accept.

/// Metrics in one point.
pub const POINT_METRICS_MAX: usize = 10_000;

/// Bytes in one text value.
pub const TEXT_BYTES_MAX: usize = 1 << 20;

/// Bytes of metric names and texts in one point that the SDK writes.
pub const POINT_BYTES_MAX: usize = 4 << 20;
