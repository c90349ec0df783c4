//! Requests that wait for as long as the gateway works on them, and no longer.
//!
//! A time limit cannot tell a long delete from a stopped gateway. So each request has an id, and while
//! nothing comes, the gateway is asked on another connection whether that request is still open.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::RequestBuilder;
use reqwest::header::{AsHeaderName, CONNECTION, CONTENT_TYPE, LOCATION};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::Error;
use crate::runtime::Runtime;

/// How long a gateway may give no sign of a request, by default.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// The header with a request's id.
pub const ID_HEADER: &str = "saltline-request-id";

#[must_use]
pub struct Request {
    pub(crate) builder: Result<RequestBuilder, Error>,
    pub(super) watch: Watch,
}

/// An answer whose head has come. Reading its body blocks.
pub struct Response {
    pub head: reqwest::Response,
    unread: Cursor<Vec<u8>>,
    watch: Watch,
}

pub(super) struct Watch {
    pub transport: reqwest::Client,
    pub runtime: Arc<Runtime>,
    pub base: String,
    pub timeout: Duration,
    pub id: u64,
}

#[derive(Default, Deserialize)]
struct Problem {
    title: Option<String>,
    detail: Option<String>,
}

impl Request {
    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        Self { builder: self.builder.map(|builder| builder.body(body)), ..self }
    }

    /// Blocks until the head of a successful answer has come.
    pub fn call(self) -> Result<Response, Error> {
        self.watch.runtime.clone().run_blocking(self.send())?
    }

    /// The same, whatever the answer's status.
    pub fn call_unchecked(self) -> Result<Response, Error> {
        self.watch.runtime.clone().run_blocking(self.send_unchecked())?
    }

    /// Blocks until all of a successful answer has come.
    pub fn json<T: DeserializeOwned + Send + 'static>(self) -> Result<T, Error> {
        self.watch.runtime.clone().run_blocking(self.fetch())?
    }

    pub(crate) async fn fetch<T: DeserializeOwned>(self) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.send().await?.body().await?)?)
    }

    pub(crate) async fn send(self) -> Result<Response, Error> {
        let mut response = self.send_unchecked().await?;
        let status = response.head.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem: Problem = serde_json::from_slice(&response.body().await?).unwrap_or_default();
        Err(match problem.detail.or(problem.title) {
            Some(detail) => Error::Status(status, detail),
            None => Error::Foreign(response.watch.base, status),
        })
    }

    async fn send_unchecked(self) -> Result<Response, Error> {
        let Self { builder, watch } = self;
        let head = watch.over(builder?.header(ID_HEADER, watch.id).send()).await?;
        let head = head.map_err(|error| Error::Unreachable(watch.base.clone(), error))?;
        let response = Response { head, unread: Cursor::default(), watch };
        match response.header(LOCATION).filter(|_| response.head.status().is_redirection()) {
            Some(other) => Err(Error::Redirect(response.watch.base.clone(), other.into())),
            None => Ok(response),
        }
    }
}

impl Response {
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.head.headers().get(name)?.to_str().ok()
    }

    pub fn bytes(mut self) -> Result<Vec<u8>, Error> {
        self.watch.runtime.clone().run_blocking(async move { self.body().await })?
    }

    async fn body(&mut self) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend(chunk);
        }
        Ok(body)
    }

    pub(crate) async fn chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        // A live stream has a heartbeat, so a pause in it shows a stall on the way here.
        let is_live = self.header(CONTENT_TYPE) == Some("text/event-stream");
        let pause_max = if is_live { self.watch.timeout.max(TIMEOUT) } else { Duration::MAX };
        let chunk = timeout(pause_max, self.watch.over(self.head.chunk())).await;
        let chunk = chunk.map_err(|_| Error::Stalled(pause_max))??;
        Ok(chunk.map_err(Error::BrokeOff)?.map(Into::into))
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.position() == self.unread.get_ref().len() as u64 {
            match self.watch.runtime.clone().handle.block_on(self.chunk()) {
                Ok(Some(chunk)) => self.unread = Cursor::new(chunk),
                Ok(None) => break,
                Err(error @ Error::BrokeOff(_)) => return Err(io::Error::other(error)),
                Err(silence) => return Err(io::Error::new(io::ErrorKind::TimedOut, silence)),
            }
        }
        self.unread.read(buffer)
    }
}

impl Watch {
    /// The outcome of `step`, unless the gateway falls silent first.
    async fn over<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<reqwest::Result<T>, Error> {
        let start = Instant::now();
        let waited = tokio::select! {
            biased;
            outcome = step => match outcome {
                Err(error) if error.is_timeout() => Duration::from_secs(start.elapsed().as_secs()),
                outcome => return Ok(outcome),
            },
            () = self.silence() => self.timeout,
        };
        Err(Error::Silent(self.base.clone(), waited))
    }

    /// Ends once the gateway has not confirmed the request for the whole timeout.
    async fn silence(&self) {
        let pause = self.timeout / 6;
        let confirmed = async || {
            // Behind a load balancer, only one of the gateways knows the request.
            while !self.is_open().await {
                sleep(pause / 10).await;
            }
        };
        sleep(pause).await;
        while timeout(self.timeout - pause, confirmed()).await.is_ok() {
            sleep(pause).await;
        }
    }

    async fn is_open(&self) -> bool {
        let probe = self.transport.get(format!("{}/healthz?request={}", self.base, self.id));
        let answer = async {
            probe.header(CONNECTION, "close").send().await?.error_for_status()?.bytes().await
        };
        answer.await.is_ok_and(|body| body.starts_with(b"ok"))
    }
}
