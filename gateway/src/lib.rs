//! An IoT time-series gateway that acknowledges only what it has stored.
