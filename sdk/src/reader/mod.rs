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

#[cfg(feature = "tls")]
use crate::Tls;
use crate::{InvalidName, Timestamp, Value, check_device_id, is_loopback_host};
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
    /// Whether others on the network could read the queries.
    is_exposed: bool,
    allow_plaintext: bool,
    http: Arc<Http>,
}

impl Reader {
    /// A reader for the gateway at `http://HOST:PORT`, or `https://` with the feature `tls`. It
    /// connects at the first query.
    pub fn new(url: impl AsRef<str>) -> Result<Self, ReadError> {
        let url = parse_url(url.as_ref())?;
        let client = reqwest::Client::builder();
        #[cfg(feature = "tls")]
        let client = {
            let tls = match url.scheme() {
                "https" => Tls::with_system_roots(),
                _ => Tls::trusting_no_one(),
            };
            trusting(client, &tls.map_err(|error| ReadError::Connection(error.to_string()))?)
        };
        Self::start(&url, client)
    }

    /// A reader for `https://HOST:PORT` that trusts as `tls` says. Needs the feature `tls`.
    #[cfg(feature = "tls")]
    pub fn with_tls(url: impl AsRef<str>, tls: &Tls) -> Result<Self, ReadError> {
        match parse_url(url.as_ref())? {
            url if url.scheme() == "https" => {
                Self::start(&url, trusting(reqwest::Client::builder(), tls))
            }
            _ => Err(ReadError::Address("must start with https:// to use TLS")),
        }
    }

    fn start(url: &Url, client: reqwest::ClientBuilder) -> Result<Self, ReadError> {
        let is_local = url.host_str().is_some_and(is_loopback_host);
        Ok(Self {
            base: url.as_str().trim_end_matches('/').to_owned(),
            token: None,
            is_exposed: !is_local && url.scheme() == "http",
            allow_plaintext: false,
            http: Arc::new(Http::start(if is_local { client.no_proxy() } else { client })?),
        })
    }

    /// Sends this access token with each query, as a bearer token.
    #[must_use]
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into().trim().into());
        self
    }

    /// Lets the token go to another machine over `http://`, where others can read it. Without this,
    /// such a query fails with [`ReadError::Address`].
    #[must_use]
    pub fn allow_plaintext(mut self, allow: bool) -> Self {
        self.allow_plaintext = allow;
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
        self.call(Method::GET, &device_path(device_id, query)?)
    }

    /// A request to a path that takes a selection.
    fn select(&self, path: &str, selection: &Selection) -> Result<RequestBuilder, ReadError> {
        let parameter = |(name, value): &(&str, String)| {
            format!("&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        };
        let query: String = selection.query.iter().map(parameter).collect();
        self.call(Method::GET, &format!("{path}?epoch=ns{query}"))
    }

    fn call(&self, method: Method, path: &str) -> Result<RequestBuilder, ReadError> {
        if self.token.is_some() && self.is_exposed && !self.allow_plaintext {
            return Err(ReadError::Address(
                "would carry the token unencrypted; use https://, or accept that with allow_plaintext",
            ));
        }
        let request = self.http.client.request(method, format!("{}/api/v1/{path}", self.base));
        Ok(self.token.iter().fold(request, RequestBuilder::bearer_auth))
    }
}

fn parse_url(text: &str) -> Result<Url, ReadError> {
    const EXPECTED: &str = "must look like http://localhost:8183";
    let url = Url::parse(text).map_err(|_| ReadError::Address(EXPECTED))?;
    let fault = match url.scheme() {
        _ if url.query().or(url.fragment()).is_some() => EXPECTED,
        _ if !url.username().is_empty() || url.password().is_some() => {
            "cannot hold credentials; give the token to `with_token`"
        }
        "https" if !cfg!(feature = "tls") => "asks for TLS, which needs the SDK's feature `tls`",
        "http" | "https" => return Ok(url),
        _ => EXPECTED,
    };
    Err(ReadError::Address(fault))
}

#[cfg(feature = "tls")]
fn trusting(client: reqwest::ClientBuilder, tls: &Tls) -> reqwest::ClientBuilder {
    client.tls_backend_preconfigured(rustls::ClientConfig::clone(&tls.config()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_loopback_unencrypted_only_when_allowed() {
        let is_built = |reader: Reader| reader.request("a", LATEST).is_ok();
        let reader = |url| Reader::new(url).unwrap();
        assert!(!is_built(reader("http://gateway:8183").with_token("t")));
        assert!(is_built(reader("http://gateway:8183").with_token("t").allow_plaintext(true)));
        assert!(is_built(reader("http://gateway:8183")));
        assert!(is_built(reader("http://localhost:8183").with_token("t")));
        assert!(!Reader::new("http://me:secret@a").unwrap_err().to_string().contains("secret"));
    }
}
