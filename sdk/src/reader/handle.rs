//! What a program holds of a reader, and its errors.

use std::fmt;
use std::time::Duration;

use crate::http::{self, Client, Options};
use crate::{InvalidName, check_device_id};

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
    /// The gateway could not be reached or fell silent, or its answer broke off.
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
    /// [`Reader::figures`] was asked for a metric that no selected device has.
    #[error("the metric {name:?} is unknown{}", nearest.as_ref().map(|name| format!("; the nearest is {name:?}")).unwrap_or_default())]
    UnknownMetric {
        /// As it was asked for.
        name: String,
        /// A similar name that a device has.
        nearest: Option<String>,
    },
    /// The answer is not what a gateway sends.
    #[error("the answer is not a Saltline gateway's: {0}")]
    Malformed(String),
}

impl From<http::Error> for ReadError {
    fn from(error: http::Error) -> Self {
        use http::Error::{Credentials, Foreign, Malformed, Plaintext, Status, Url};
        match error {
            Url => Self::Address("must look like http://localhost:8183"),
            Credentials => Self::Address("cannot hold credentials; give the token to `with_token`"),
            Plaintext => Self::Address(
                "would carry the token unencrypted; use https://, or accept that with allow_plaintext",
            ),
            Status(status, detail) => Self::Status { status: status.into(), detail },
            Foreign(_, status) => {
                Self::Status { status: status.into(), detail: status.to_string() }
            }
            Malformed(cause) => Self::Malformed(cause.to_string()),
            other => Self::Connection(other.to_string()),
        }
    }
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
    pub(super) http: Client,
}

impl Reader {
    /// A reader for the gateway at `http://HOST:PORT`, or `https://` with the feature `tls`. It
    /// connects at the first query.
    pub fn new(url: impl AsRef<str>) -> Result<Self, ReadError> {
        let url = Client::parse_url(url.as_ref())?;
        if url.scheme() == "https" && !cfg!(feature = "tls") {
            return Err(ReadError::Address("asks for TLS, which needs the SDK's feature `tls`"));
        }
        Ok(Self { http: Client::new(url, Options::default())? })
    }

    /// A reader for `https://HOST:PORT` that trusts as `tls` says. Needs the feature `tls`.
    #[cfg(feature = "tls")]
    pub fn with_tls(url: impl AsRef<str>, tls: &crate::Tls) -> Result<Self, ReadError> {
        let url = Client::parse_url(url.as_ref())?;
        if url.scheme() != "https" {
            return Err(ReadError::Address("must start with https:// to use TLS"));
        }
        Ok(Self {
            http: Client::new(url, Options { tls: Some(tls.clone()), ..Options::default() })?,
        })
    }

    /// Sends this access token with each query, as a bearer token.
    #[must_use]
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.http.token = Some(token.into().trim().into());
        self
    }

    /// Lets the token go to another machine over `http://`, where others can read it. Without this,
    /// such a query fails with [`ReadError::Address`].
    #[must_use]
    pub fn allow_plaintext(mut self, allow: bool) -> Self {
        self.http.allow_plaintext = allow;
        self
    }

    /// How long the gateway may be silent before a query fails with [`ReadError::Connection`]: 30 s
    /// by default. A query takes as long as it needs while the gateway confirms that it works on it.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.http.timeout = timeout;
        self
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        query: impl Query<T>,
    ) -> Result<T, ReadError> {
        self.http.runtime.run(query).await.map_err(http::Error::Io)?
    }

    pub(super) fn run_blocking<T: Send + 'static>(
        &self,
        query: impl Query<T>,
    ) -> Result<T, ReadError> {
        self.http.runtime.run_blocking(query).map_err(http::Error::Io)?
    }
}

/// Work for the reader's own thread.
pub(super) trait Query<T>: Future<Output = Result<T, ReadError>> + Send + 'static {}

impl<T, Work: Future<Output = Result<T, ReadError>> + Send + 'static> Query<T> for Work {}

pub(super) fn device_path<'a>(id: &'a str, leaf: &'a str) -> Result<[&'a str; 3], ReadError> {
    check_device_id(id).map(|()| ["devices", id, leaf]).map_err(ReadError::DeviceId)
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
        let is_built = |reader: Reader| reader.http.get(&[], &Default::default()).builder.is_ok();
        let reader = |url| Reader::new(url).unwrap();
        assert!(!is_built(reader("http://gateway:8183").with_token("t")));
        assert!(is_built(reader("http://gateway:8183").with_token("t").allow_plaintext(true)));
        assert!(is_built(reader("http://gateway:8183")));
        assert!(is_built(reader("http://localhost:8183").with_token("t")));
        assert!(!Reader::new("http://me:secret@a").unwrap_err().to_string().contains("secret"));
    }
}
