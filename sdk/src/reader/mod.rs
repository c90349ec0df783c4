//! The reading side of the SDK.

mod aggregate;
mod answers;
mod fleet;
mod http;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Url};

use crate::{InvalidName, Timestamp, Value, check_device_id};
pub use aggregate::{Aggregate, Bucket, Series};
use answers::{LatestValues, Points};
pub use fleet::{Device, Selection};
use http::Http;

const LAST_HOUR: &str = "points?epoch=ns&last=1h";
const LATEST: &str = "latest?epoch=ns";

/// What a device reported at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// When. It converts to a `SystemTime` or a `DateTime<Utc>` with `into`.
    pub time: Timestamp,
    /// The values, by name.
    pub metrics: BTreeMap<String, Value>,
}

/// A metric's newest value.
#[derive(Clone, Debug, PartialEq)]
pub struct Latest {
    /// The time of its point.
    pub time: Timestamp,
    /// The value.
    pub value: Value,
}

/// Why a [`Reader`] has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The gateway's address is not valid.
    #[error("the gateway's HTTP address {0}")]
    Address(&'static str),
    /// The device id is not valid.
    #[error("the device id {0}")]
    DeviceId(InvalidName),
    /// The gateway could not be reached, or its answer broke off.
    #[error("{0}")]
    Connection(String),
    /// The gateway answered with an error, such as 404 for a device that it has never seen.
    #[error("the gateway answered {status}: {detail}")]
    Status {
        /// The HTTP status.
        status: u16,
        /// The gateway's explanation.
        detail: String,
    },
    /// The answer is not what a gateway sends.
    #[error("the answer is not a Saltline gateway's: {0}")]
    Malformed(String),
}

/// Queries a gateway over HTTP, under any async runtime or none. Needs the feature `query`.
///
/// ```no_run
/// # async fn example() -> Result<(), saltline_sdk::ReadError> {
/// let reader = saltline_sdk::Reader::new("http://localhost:8183")?;
/// for point in reader.last_hour("boiler-1").await? {
///     println!("{:?}: {:?}", point.time, point.metrics.get("temp"));
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Reader {
    base: String,
    token: Option<String>,
    http: Arc<Http>,
}

impl Reader {
    /// A reader for the gateway at `http://HOST:PORT`. It connects at the first query.
    pub fn new(url: impl AsRef<str>) -> Result<Self, ReadError> {
        let url = match Url::parse(url.as_ref()) {
            Ok(url) if url.scheme() == "http" && url.query().or(url.fragment()).is_none() => url,
            Ok(url) if url.scheme() == "https" => {
                return Err(ReadError::Address(
                    "asks for TLS, which this release does not support",
                ));
            }
            _ => return Err(ReadError::Address("must look like http://localhost:8183")),
        };
        let base = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self { base, token: None, http: Arc::new(Http::start(&url)?) })
    }

    /// Sends this access token with each query, as a bearer token.
    #[must_use]
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// The device's points from an hour ago on, by the gateway's clock, newest first.
    pub async fn last_hour(&self, device_id: &str) -> Result<Vec<Point>, ReadError> {
        self.http.get::<Points>(self.request(device_id, LAST_HOUR)?).await.map(Into::into)
    }

    /// The device's points from `times.start` up to but not including `times.end`, newest first.
    /// `Timestamp::EPOCH..Timestamp::MAX` is all of them.
    pub async fn range(
        &self,
        device_id: &str,
        times: Range<impl Into<Timestamp>>,
    ) -> Result<Vec<Point>, ReadError> {
        let Some(query) = range_query(times) else { return Ok(Vec::new()) };
        self.http.get::<Points>(self.request(device_id, &query)?).await.map(Into::into)
    }

    /// The newest value of each of the device's metrics, however old.
    pub async fn latest(&self, device_id: &str) -> Result<BTreeMap<String, Latest>, ReadError> {
        self.http.get::<LatestValues>(self.request(device_id, LATEST)?).await.map(Into::into)
    }

    /// [`last_hour`](Self::last_hour), for programs that are not async.
    pub fn last_hour_blocking(&self, device_id: &str) -> Result<Vec<Point>, ReadError> {
        self.http.get_blocking::<Points>(self.request(device_id, LAST_HOUR)?).map(Into::into)
    }

    /// [`range`](Self::range), for programs that are not async.
    pub fn range_blocking(
        &self,
        device_id: &str,
        times: Range<impl Into<Timestamp>>,
    ) -> Result<Vec<Point>, ReadError> {
        let Some(query) = range_query(times) else { return Ok(Vec::new()) };
        self.http.get_blocking::<Points>(self.request(device_id, &query)?).map(Into::into)
    }

    /// [`latest`](Self::latest), for programs that are not async.
    pub fn latest_blocking(&self, device_id: &str) -> Result<BTreeMap<String, Latest>, ReadError> {
        self.http.get_blocking::<LatestValues>(self.request(device_id, LATEST)?).map(Into::into)
    }

    fn request(&self, device_id: &str, query: &str) -> Result<RequestBuilder, ReadError> {
        Ok(self.call(Method::GET, &device_path(device_id, query)?))
    }

    /// A request to a path that takes a selection.
    fn select(&self, path: &str, selection: &Selection) -> RequestBuilder {
        let parameter = |(name, value): &(&str, String)| {
            format!("&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        };
        let query: String = selection.query.iter().map(parameter).collect();
        self.call(Method::GET, &format!("{path}?epoch=ns{query}"))
    }

    fn call(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.client.request(method, format!("{}/api/v1/{path}", self.base));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }
}

fn device_path(device_id: &str, rest: &str) -> Result<String, ReadError> {
    check_device_id(device_id).map_err(ReadError::DeviceId)?;
    Ok(format!("devices/{}/{rest}", utf8_percent_encode(device_id, NON_ALPHANUMERIC)))
}

/// `None` if no time is in the range.
fn range_query(times: Range<impl Into<Timestamp>>) -> Option<String> {
    let (from, to) = range_bounds(times)?;
    Some(format!(
        "points?epoch=ns&from={from}{}",
        to.map_or(String::new(), |to| format!("&to={to}"))
    ))
}

/// The values of `from` and, unless it is open, `to`. `None` if no time is in the range.
fn range_bounds(times: Range<impl Into<Timestamp>>) -> Option<(String, Option<String>)> {
    // The gateway tells an epoch's unit from its size, and only seconds are right for every year.
    let seconds = |time: Timestamp| match time.as_nanos() {
        0 => "0".to_owned(),
        nanos => format!("{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000),
    };
    let (from, to) = (times.start.into().max(Timestamp::EPOCH), times.end.into());
    (from < to).then(|| (seconds(from), (to != Timestamp::MAX).then(|| seconds(to))))
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reader").finish_non_exhaustive()
    }
}
