//! A gateway's address, whom to trust there, and the token to show.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Url, redirect};

use super::request::{TIMEOUT, Watch};
use super::{Error, Request};
use crate::is_loopback_host;
use crate::runtime::Runtime;

/// A host's addresses share it, so that one which is dead does not use up the whole timeout.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Options {
    /// In place of the system's authorities.
    #[cfg(feature = "tls")]
    pub tls: Option<crate::Tls>,
    /// No proxy, and no redirect: one turns a POST into a GET, whose success would pass for that of the write.
    pub is_direct: bool,
    /// Where to connect, whatever the host name resolves to.
    pub address: Option<SocketAddr>,
}

#[derive(Clone)]
pub struct Client {
    pub token: Option<String>,
    pub allow_plaintext: bool,
    /// How long the gateway may give no sign of a request.
    pub timeout: Duration,
    base: Url,
    transport: reqwest::Client,
    pub(crate) runtime: Arc<Runtime>,
}

/// The parameters of a query.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Params(Vec<(&'static str, String)>);

impl Params {
    /// Adds one for each of `values`, which may be an `Option`.
    pub fn with(mut self, name: &'static str, values: impl IntoIterator<Item: ToString>) -> Self {
        self.0.extend(values.into_iter().map(|value| (name, value.to_string())));
        self
    }
}

impl Client {
    pub fn parse_url(text: &str) -> Result<Url, Error> {
        let url = Url::parse(text).map_err(|_| Error::Url)?;
        if !matches!(url.scheme(), "http" | "https") || url.query().or(url.fragment()).is_some() {
            return Err(Error::Url);
        }
        let is_bare = url.username().is_empty() && url.password().is_none();
        is_bare.then_some(url).ok_or(Error::Credentials)
    }

    /// It connects at the first request.
    pub fn new(base: Url, options: Options) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder();
        if options.is_direct || base.host_str().is_some_and(is_loopback_host) {
            builder = builder.no_proxy();
        }
        builder = if options.is_direct {
            builder.redirect(redirect::Policy::none())
        } else {
            builder.connect_timeout(CONNECT_TIMEOUT)
        };
        if let Some((host, address)) = base.domain().zip(options.address) {
            builder = builder.resolve(host, address);
        }
        #[cfg(feature = "tls")]
        {
            let tls = match (options.tls, base.scheme()) {
                (Some(tls), _) => tls,
                (None, "https") => crate::Tls::with_system_roots()?,
                (None, _) => crate::Tls::trusting_no_one()?,
            };
            builder = builder.tls_backend_preconfigured(rustls::ClientConfig::clone(&tls.config()));
        }
        let transport =
            builder.build().map_err(|error| Error::Unreachable(base.to_string(), error))?;
        let runtime = Runtime::start("saltline-http")?.into();
        Ok(Self { token: None, allow_plaintext: false, timeout: TIMEOUT, base, transport, runtime })
    }

    /// Fails if others on the network could read the token.
    pub fn check_token(&self) -> Result<(), Error> {
        let is_private =
            self.base.scheme() == "https" || self.base.host_str().is_some_and(is_loopback_host);
        let is_safe = is_private || self.allow_plaintext || self.token.is_none();
        is_safe.then_some(()).ok_or(Error::Plaintext)
    }

    pub fn get(&self, path: &[&str], params: &Params) -> Request {
        self.request(Method::GET, path, params)
    }

    /// A request for `path` under `/api/v1`.
    pub fn request(&self, method: Method, path: &[&str], params: &Params) -> Request {
        self.request_at(method, &[&["api", "v1"], path].concat(), params)
    }

    /// A request for `path` under the gateway's root.
    pub fn request_at(&self, method: Method, path: &[&str], params: &Params) -> Request {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url.query_pairs_mut().extend_pairs(&params.0);
        let builder = self
            .token
            .iter()
            .fold(self.transport.request(method, url), RequestBuilder::bearer_auth);
        let watch = Watch {
            transport: self.transport.clone(),
            runtime: self.runtime.clone(),
            base: self.base.as_str().trim_end_matches('/').into(),
            timeout: self.timeout,
            id: fastrand::u64(..),
        };
        Request { builder: self.check_token().map(|()| builder), watch }
    }
}
