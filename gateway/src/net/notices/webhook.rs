//! Posting to a webhook. Its URL is a secret, so no error names it.

use std::error::Error as _;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Url, redirect};
use saltline_sdk::{Tls, is_loopback_host};

const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(600);

pub struct Failure {
    pub cause: String,
    /// How long the receiver has asked to be left alone.
    pub wait: Duration,
}

impl<T: ToString> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self { cause: cause.to_string(), wait: Duration::ZERO }
    }
}

pub struct Webhook {
    url: Url,
    client: Client,
}

impl Webhook {
    /// This blocks, to read the system's authorities.
    pub fn new(url: &str) -> Result<Self, Failure> {
        static SYSTEM: OnceLock<Tls> = OnceLock::new();
        let url = Url::parse(url)?;
        let tls = match SYSTEM.get() {
            _ if url.scheme() != "https" => Tls::trusting_no_one()?.config(),
            Some(tls) => tls.config(),
            None => Tls::with_system_roots().map(|tls| SYSTEM.get_or_init(|| tls))?.config(),
        };
        let mut builder = Client::builder()
            .user_agent(concat!("saltline/", env!("CARGO_PKG_VERSION")))
            .timeout(TIMEOUT)
            // Else the receiver would choose where the gateway's requests go.
            .redirect(redirect::Policy::none())
            .tls_backend_preconfigured(rustls::ClientConfig::clone(&tls));
        if url.host_str().is_some_and(is_loopback_host) {
            builder = builder.no_proxy();
        }
        Ok(Self { url, client: builder.build()? })
    }

    pub async fn post(&self, (headers, body): (HeaderMap, String)) -> Result<(), Failure> {
        let request = self.client.post(self.url.clone()).headers(headers).body(body);
        let mut response = request.send().await.map_err(|error| {
            let error = error.without_url();
            let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
            match root {
                _ if error.is_timeout() => format!("the webhook did not answer within {TIMEOUT:?}"),
                Some(cause) => format!("the webhook cannot be reached: {cause}"),
                None => format!("the webhook cannot be reached: {error}"),
            }
        })?;
        let status = response.status();
        if status.is_success() {
            // So that the connection can be used again.
            let _ = tokio::time::timeout(Duration::from_millis(50), response.chunk()).await;
            return Ok(());
        }
        let seconds =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let wait = Duration::from_secs(seconds.unwrap_or(0)).min(RETRY_AFTER_MAX);
        Err(Failure { cause: format!("the webhook answered {status}"), wait })
    }
}
