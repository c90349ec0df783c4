//! Write sensor readings to a Saltline gateway without losing them.
