//! Saltline's storage engines.
