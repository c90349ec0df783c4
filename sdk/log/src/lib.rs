//! The checksummed segment log under Saltline's spool and embedded engine.
