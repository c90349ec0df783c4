//! Times and values, from Python. Only the built-in types are read here, and `saltline._values` has the rest.

use pyo3::exceptions::PyOverflowError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyType};
use saltline_sdk::{self as sdk, Value};

use crate::errors::raise;

/// A time to the nanosecond, which a `datetime` cannot hold.
#[pyclass(module = "saltline", frozen, eq, ord, hash)]
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    /// Nanoseconds since 1970.
    #[pyo3(get)]
    nanos: i64,
}

#[pymethods]
impl Timestamp {
    #[new]
    #[pyo3(signature = (*, nanos))]
    fn new(nanos: i64) -> Self {
        Self { nanos }
    }

    /// The system clock's time.
    #[staticmethod]
    fn now() -> Self {
        Self { nanos: sdk::Timestamp::now().as_nanos() }
    }

    fn __getnewargs_ex__(&self) -> ((), std::collections::HashMap<&str, i64>) {
        ((), [("nanos", self.nanos)].into())
    }

    fn __repr__(&self) -> String {
        format!("Timestamp(nanos={})", self.nanos)
    }
}

pub fn time_of(time: &Bound<'_, PyAny>) -> PyResult<sdk::Timestamp> {
    static DATETIME: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static EPOCH: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static NANOS_OF: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = time.py();
    if let Ok(time) = time.cast_exact::<Timestamp>() {
        return Ok(sdk::Timestamp::from_nanos(time.get().nanos));
    }
    // A naive one cannot be subtracted, and gets its error below.
    let nanos: i128 = if time.is_exact_instance(DATETIME.import(py, "datetime", "datetime")?)
        && let Ok(since) = time.sub(EPOCH.import(py, "saltline._values", "EPOCH")?)
    {
        let part = |name| since.getattr(name)?.extract::<i64>().map(i128::from);
        let seconds = part(intern!(py, "days"))? * 86_400 + part(intern!(py, "seconds"))?;
        seconds * 1_000_000_000 + part(intern!(py, "microseconds"))? * 1000
    } else {
        NANOS_OF.import(py, "saltline._values", "nanos_of")?.call1((time,))?.extract()?
    };
    Ok(sdk::Timestamp::from_nanos(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64))
}

#[inline]
pub fn value_of(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Value> {
    static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    if let Ok(float) = value.cast_exact::<PyFloat>() {
        Ok(float.value().into())
    } else if let Ok(boolean) = value.cast_exact::<PyBool>() {
        Ok(boolean.is_true().into())
    } else if value.is_exact_instance_of::<PyInt>() {
        let whole = value.extract::<i64>().map(Value::from);
        whole.or_else(|_| value.extract::<u64>().map(Value::from)).map_err(|error| {
            let message = format!("the value of {name:?} does not fit in 64 bits");
            if error.is_instance_of::<PyOverflowError>(py) {
                raise("InvalidPointError", message)
            } else {
                error
            }
        })
    } else if let Ok(text) = value.cast::<PyString>() {
        Ok(text.to_str()?.into())
    } else if value.is_none() {
        Ok(None::<f64>.into())
    } else {
        value_of(name, &PLAIN.import(py, "saltline._values", "plain")?.call1((name, value))?)
    }
}
