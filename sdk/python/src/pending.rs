//! Work that goes on in the SDK's threads. Python waits for it in short steps, and so can be interrupted or cancelled.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::raise;
use crate::fork::OwnProcess;

pub const STEP: Duration = Duration::from_millis(50);

type Finish = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

enum State {
    Running(Pin<Box<dyn Future<Output = Finish> + Send>>),
    Done(Finish),
    Gone,
}

#[pyclass(frozen)]
pub struct Pending(OwnProcess<Mutex<State>>);

impl Pending {
    /// `finish` turns the outcome of `work` into Python's terms.
    pub fn new<T: Send + 'static>(
        work: impl Future<Output = T> + Send + 'static,
        finish: impl FnOnce(Python<'_>, T) -> PyResult<Py<PyAny>> + Send + 'static,
    ) -> Self {
        let work = async {
            let outcome = work.await;
            Box::new(move |py: Python<'_>| finish(py, outcome)) as Finish
        };
        Self(OwnProcess::new(Mutex::new(State::Running(Box::pin(work)))))
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[pymethods]
impl Pending {
    /// Waits a little, without the GIL, and tells whether the work has ended.
    fn wait(&self, py: Python<'_>) -> PyResult<bool> {
        let (state, until) = (self.0.get()?, Instant::now() + STEP);
        Ok(py.detach(|| {
            let waker = Waker::from(Arc::new(Unpark(thread::current())));
            loop {
                let mut state = state.lock();
                let State::Running(work) = &mut *state else { return true };
                if let Poll::Ready(finish) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                    *state = State::Done(finish);
                    return true;
                }
                drop(state);
                let Some(left) = until.checked_duration_since(Instant::now()) else { return false };
                thread::park_timeout(left);
            }
        }))
    }

    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let state = std::mem::replace(&mut *self.0.get()?.lock(), State::Gone);
        let State::Done(finish) = state else {
            return Err(raise("Error", "the call has not ended"));
        };
        finish(py)
    }

    /// Lets go of the work now, as a traceback may keep this object for long.
    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        let state = self.0.get()?;
        py.detach(|| *state.lock() = State::Gone);
        Ok(())
    }
}
