//! Queries, and the points that they bring. `saltline.Reader` and `saltline.Points` wrap them.

use arrow_array::RecordBatchIterator;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyString};
use saltline_sdk::wire::Batch;
use saltline_sdk::{Reader, Selection, Timestamp};

use crate::client::{TlsFiles, seconds};
use crate::columns::record_batch;
use crate::errors::{self, raise};
use crate::fork::OwnProcess;
use crate::objects::to_python;
use crate::pending::Pending;
use crate::values::time_of;

#[pyclass(frozen)]
pub struct Queries(OwnProcess<Reader>);

#[pymethods]
impl Queries {
    #[new]
    fn new(
        url: &str,
        token: Option<String>,
        tls: Option<TlsFiles>,
        allow_plaintext: bool,
        timeout: f64,
    ) -> PyResult<Self> {
        let reader = match tls {
            Some(files) => Reader::with_tls(url, &files.load()?),
            None => Reader::new(url),
        };
        let reader = reader.map_err(errors::of_reader)?.allow_plaintext(allow_plaintext);
        let reader = token.into_iter().fold(reader, Reader::with_token);
        Ok(Self(OwnProcess::new(reader.with_timeout(seconds("timeout", timeout)?))))
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// Those of the last hour, unless `times` has a start and an end. Either may be `None`.
    fn points(
        &self,
        device: String,
        times: Option<[Option<Bound<'_, PyAny>>; 2]>,
        metrics: Vec<String>,
    ) -> PyResult<Pending> {
        let bound = |time: &Option<_>, open| time.as_ref().map_or(Ok(open), time_of);
        let range = |[start, end]: [_; 2]| {
            Ok(bound(&start, Timestamp::EPOCH)?..bound(&end, Timestamp::MAX)?)
        };
        let times: Option<PyResult<_>> = times.map(range);
        let (reader, times) = (self.0.get()?.clone(), times.transpose()?);
        Ok(Pending::new(
            async move { reader.batches(&device, times, &metrics).await },
            |py, batches| Batches(batches.map_err(errors::of_reader)?).into_py_any(py),
        ))
    }

    fn latest(&self, device: String) -> PyResult<Pending> {
        let reader = self.0.get()?.clone();
        Ok(Pending::new(async move { reader.latest(&device).await }, |py, latest| {
            let dict = PyDict::new(py);
            for (name, latest) in latest.map_err(errors::of_reader)? {
                dict.set_item(name, (latest.time.as_nanos(), to_python(py, &latest.value)?))?;
            }
            dict.into_py_any(py)
        }))
    }

    fn devices(&self, prefix: Option<String>, tags: Vec<(String, String)>) -> PyResult<Pending> {
        let selection = prefix.into_iter().fold(Selection::all(), Selection::prefix);
        let selection = tags.into_iter().fold(selection, |it, (key, value)| it.tag(&key, &value));
        let reader = self.0.get()?.clone();
        Ok(Pending::new(async move { reader.devices(&selection).await }, |py, devices| {
            let devices = devices.map_err(errors::of_reader)?;
            Vec::from_iter(devices.into_iter().map(|device| device.id)).into_py_any(py)
        }))
    }
}

/// One device's points, oldest first.
#[pyclass(frozen)]
pub struct Batches(Vec<Batch>);

#[pymethods]
impl Batches {
    fn __len__(&self, py: Python<'_>) -> usize {
        py.detach(|| {
            let (mut count, mut last) = (0, None);
            for batch in &self.0 {
                batch.for_each_point(|point| {
                    count += usize::from(last.replace(point.time) != Some(point.time))
                });
            }
            count
        })
    }

    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Vec<(i64, Bound<'py, PyDict>)>> {
        let (mut rows, mut outcome) = (Vec::<(_, Bound<'py, PyDict>)>::new(), Ok(()));
        for batch in &self.0 {
            py.check_signals()?;
            let keys = |names: &Vec<String>| {
                Vec::from_iter(names.iter().map(|name| PyString::new(py, name)))
            };
            let shapes = Vec::from_iter(batch.shapes().iter().map(keys));
            batch.for_each_point(|point| {
                let time = point.time.as_nanos();
                let (_, dict) = rows
                    .pop_if(|(last, _)| *last == time)
                    .unwrap_or_else(|| (time, PyDict::new(py)));
                let mut pairs = shapes[point.shape].iter().zip(point.values);
                let put = |(name, value): (_, &saltline_sdk::wire::Reading<'_>)| {
                    dict.set_item(name, to_python(py, &value.to_value())?)
                };
                if outcome.is_ok() {
                    outcome = pairs.try_for_each(put);
                }
                rows.push((time, dict));
            });
        }
        outcome.map(|()| rows)
    }

    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let columns =
            py.detach(|| record_batch(&self.0)).map_err(|error| raise("ReadError", error))?;
        let schema = columns.schema();
        let stream =
            FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new([Ok(columns)], schema)));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}
