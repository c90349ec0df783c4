//! HTTP requests, on a thread of their own so that callers need no particular runtime.

use std::error::Error;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use reqwest::{ClientBuilder, RequestBuilder};
use serde::de::DeserializeOwned;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use super::ReadError;
use super::answers::Problem;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Http {
    pub(super) client: reqwest::Client,
    runtime: Handle,
    _keep_running: oneshot::Sender<()>,
}

impl Http {
    pub(super) fn start(builder: ClientBuilder) -> Result<Self, ReadError> {
        let builder = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(SILENCE_TIMEOUT);
        let (keep_running, stopped) = oneshot::channel::<()>();
        let (sender, started) = mpsc::sync_channel(1);
        let run = move || match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = sender.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(error) => drop(sender.send(Err(error))),
        };
        thread::Builder::new().name("saltline-http".into()).spawn(run).map_err(failed)?;
        let runtime = started.recv().map_err(failed)?.map_err(failed)?;
        Ok(Self { client: builder.build().map_err(failed)?, runtime, _keep_running: keep_running })
    }

    pub(super) async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, ReadError> {
        self.run(fetch(request)).await
    }

    pub(super) fn get_blocking<T: DeserializeOwned + Send + 'static>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, ReadError> {
        self.run_blocking(fetch(request))
    }

    /// Dropping this future closes the connection, so that the gateway stops the query.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, ReadError>> + Send + 'static,
    ) -> Result<T, ReadError> {
        let (mut sender, answer) = oneshot::channel();
        self.runtime.spawn(async move {
            tokio::select! {
                outcome = work => drop(sender.send(outcome)),
                () = sender.closed() => {}
            }
        });
        answer.await.map_err(failed)?
    }

    pub(super) fn run_blocking<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, ReadError>> + Send + 'static,
    ) -> Result<T, ReadError> {
        let (sender, answer) = mpsc::sync_channel(1);
        self.runtime.spawn(async move { drop(sender.send(work.await)) });
        answer.recv().map_err(failed)?
    }
}

pub(super) async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ReadError> {
    serde_json::from_slice(&send(request).await?)
        .map_err(|error| ReadError::Malformed(error.to_string()))
}

/// The body of a successful answer.
pub(super) async fn send(request: RequestBuilder) -> Result<Vec<u8>, ReadError> {
    let response = request.send().await.map_err(failed)?;
    let status = response.status();
    let body = response.bytes().await.map_err(failed)?;
    if status.is_success() {
        return Ok(body.into());
    }
    let detail = serde_json::from_slice(&body)
        .ok()
        .and_then(|problem: Problem| problem.detail.or(problem.title));
    Err(ReadError::Status {
        status: status.as_u16(),
        detail: detail.unwrap_or_else(|| status.to_string()),
    })
}

/// The outermost error only says that a request failed, and the innermost says why.
fn failed(error: impl Error) -> ReadError {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    ReadError::Connection(match causes.last() {
        Some(root) => format!("{error}: {root}"),
        None => error.to_string(),
    })
}
