//! Values as Python objects.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use saltline_sdk::Value;

pub fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Int(integer) => integer.into_bound_py_any(py),
        Value::UInt(integer) => integer.into_bound_py_any(py),
        Value::Float(float) => float.into_bound_py_any(py),
        Value::Bool(boolean) => boolean.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
    }
}

pub fn metrics_dict<'py>(
    py: Python<'py>,
    metrics: &[(String, Value)],
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    metrics.iter().try_for_each(|(name, value)| dict.set_item(name, to_python(py, value)?))?;
    Ok(dict)
}
