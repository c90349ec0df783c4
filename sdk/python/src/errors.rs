//! The SDK's errors, as the exceptions of `saltline._errors`.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use saltline_sdk::{Error, ReadError};

use crate::objects::metrics_dict;

pub fn raise(class: &str, message: impl ToString) -> PyErr {
    raise_with(class, message, |_| Ok(()))
}

/// `fill` gives the exception its attributes.
fn raise_with(
    class: &str,
    message: impl ToString,
    fill: impl FnOnce(&Bound<'_, PyDict>) -> PyResult<()>,
) -> PyErr {
    Python::attach(|py| {
        let (class, details) = (py.import("saltline._errors")?.getattr(class)?, PyDict::new(py));
        fill(&details)?;
        class.call((message.to_string(),), Some(&details)).map(PyErr::from_value)
    })
    .unwrap_or_else(|error| error)
}

pub fn of_client(error: Error) -> PyErr {
    of_client_at("", error)
}

/// `place` goes before its message.
pub fn of_client_at(place: &str, error: Error) -> PyErr {
    let class = match error {
        Error::Config(_) => "ConfigError",
        Error::InvalidPoint(_) => "InvalidPointError",
        Error::SpoolFull { .. } => "SpoolFullError",
        Error::SpoolLocked(_) => "SpoolLockedError",
        Error::NewerSpool { .. } | Error::Disk(_) => "DiskError",
        Error::Timeout { .. } => "FlushTimeoutError",
        Error::Rejected { .. } => "RejectedError",
        Error::Refused { .. } => "RefusedError",
        Error::Lost { .. } => "LostError",
        Error::Stopped => "ClosedError",
        _ => "Error",
    };
    raise_with(class, format_args!("{place}{error}"), |details| match &error {
        Error::Timeout { queued: points, .. } | Error::Lost { points } => {
            details.set_item("points", points)
        }
        Error::Rejected { points, latest } | Error::Refused { points, latest } => {
            let metrics = metrics_dict(details.py(), &latest.metrics)?;
            details.set_item("points", points)?;
            details.set_item("code", &latest.code)?;
            details.set_item("latest", (&latest.device, latest.time.as_nanos(), metrics))
        }
        _ => Ok(()),
    })
}

pub fn of_reader(error: ReadError) -> PyErr {
    match error {
        ReadError::Address(_) => raise("ConfigError", error),
        ReadError::Status { status, .. } => {
            raise_with("ReadError", error, |details| details.set_item("status", status))
        }
        _ => raise("ReadError", error),
    }
}
