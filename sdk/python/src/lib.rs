//! The native part of the Python SDK. The package `saltline` beside it has the interface that programs use.

mod client;
mod columns;
mod errors;
mod fork;
mod frame;
mod objects;
mod pending;
mod reader;
mod values;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::client::Writer;
    #[pymodule_export]
    use crate::fork::after_fork;
    #[pymodule_export]
    use crate::pending::Pending;
    #[pymodule_export]
    use crate::reader::{Batches, Queries};
    #[pymodule_export]
    use crate::values::Timestamp;
}
