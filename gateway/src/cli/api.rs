//! The client commands' way to a gateway.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use clap::builder::BoolishValueParser;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{Method, Url};
use saltline_sdk::{Tls, is_loopback_host};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Default, clap::Args)]
pub struct Connection {
    /// The gateway's HTTP address
    #[arg(long, env = "SALTLINE_URL", default_value = "http://127.0.0.1:8183", global = true)]
    pub url: String,
    /// A token to send with each request
    #[arg(long, env = "SALTLINE_TOKEN", hide_env_values = true, global = true)]
    pub token: Option<String>,
    /// For https://, trust the authorities in this PEM file [default: those that the system trusts]
    #[arg(long, env = "SALTLINE_CA", value_name = "FILE", global = true)]
    pub ca: Option<PathBuf>,
    /// For https://, a device's certificate, in place of a token
    #[arg(long, env = "SALTLINE_CERT", value_name = "FILE", global = true)]
    pub cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, env = "SALTLINE_KEY", value_name = "FILE", global = true)]
    pub key: Option<PathBuf>,
    /// Send the token over http:// to another machine
    #[arg(long, env = "SALTLINE_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new(), global = true)]
    pub allow_plaintext: bool,
}

impl Connection {
    pub fn is_loopback(&self) -> anyhow::Result<bool> {
        Ok(self.base()?.host_str().is_some_and(is_loopback_host))
    }

    // No message repeats the address, which may hold a password.
    fn base(&self) -> anyhow::Result<Url> {
        let url = &self.url;
        let base = if url.contains("://") { url.parse() } else { format!("http://{url}").parse() };
        let base: Url = base.context("--url must look like http://HOST:8183")?;
        ensure!(
            matches!(base.scheme(), "http" | "https"),
            "--url must start with http:// or https://"
        );
        ensure!(
            base.username().is_empty() && base.password().is_none(),
            "give the token with --token or SALTLINE_TOKEN, not in --url"
        );
        Ok(base)
    }
}

pub struct Api {
    client: Client,
    base: Url,
    token: Option<String>,
}

/// Query parameters. Those without a value are left out.
pub type Query<'a> = [(&'a str, Option<&'a str>)];

impl Api {
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        let Connection { token, ca, cert, key, allow_plaintext, .. } = connection;
        let base = connection.base()?;
        let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let tls = if base.scheme() == "https" {
            crate::tls::client(ca.as_deref(), cert.as_deref(), key.as_deref())?
        } else {
            ensure!(
                token.is_none() || *allow_plaintext || connection.is_loopback()?,
                "the token would cross the network unencrypted; use https://, or accept that with --allow-plaintext"
            );
            Tls::trusting_no_one()?
        };
        let client = Client::builder()
            // No time limit: a long range streams for as long as it takes.
            .timeout(None)
            .no_proxy()
            .tls_backend_preconfigured(rustls::ClientConfig::clone(&tls.config()))
            .build()?;
        Ok(Self { client, base, token: token.map(Into::into) })
    }

    /// A request for `path` under `/api/v1`.
    pub fn request(&self, method: Method, path: &[&str], query: &Query<'_>) -> RequestBuilder {
        self.request_at(method, ["api", "v1"].iter().chain(path), query)
    }

    /// A request for `path` under the gateway's root.
    pub fn request_at(
        &self,
        method: Method,
        path: impl IntoIterator<Item: AsRef<str>>,
        query: &Query<'_>,
    ) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url.query_pairs_mut()
            .extend_pairs(query.iter().filter_map(|(name, value)| Some((name, (*value)?))));
        let request = self.client.request(method, url);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// Sends a request, and turns a problem into an error.
    pub fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        #[derive(Deserialize)]
        struct Problem {
            detail: String,
        }

        let response = self.reach(request)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match serde_json::from_slice::<Problem>(&response.bytes()?) {
            Ok(problem) => bail!("{}", problem.detail),
            Err(_) => bail!("{} answered {status}; is it a Saltline gateway?", self.base),
        }
    }

    /// Sends a request, whatever the answer may be.
    pub fn reach(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        request.send().map_err(|error| {
            anyhow!(
                "cannot reach a gateway at {}: {}",
                self.base,
                anyhow::Error::from(error).root_cause()
            )
        })
    }

    pub fn get(&self, path: &[&str], query: &Query<'_>) -> anyhow::Result<Response> {
        self.send(self.request(Method::GET, path, query))
    }

    pub fn get_json<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &Query<'_>,
    ) -> anyhow::Result<T> {
        serde_json::from_slice(&self.get(path, query)?.bytes()?)
            .context("the gateway's answer is not what was expected")
    }

    /// Every metric that a device has had, sorted.
    pub fn metric_names(&self, device: &str) -> anyhow::Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Latest {
            metrics: std::collections::BTreeMap<String, serde::de::IgnoredAny>,
        }

        Ok(self
            .get_json::<Latest>(&["devices", device, "latest"], &[])?
            .metrics
            .into_keys()
            .collect())
    }
}

/// A parameter for each of `values`.
pub fn repeated<'a>(
    name: &'a str,
    values: &'a [String],
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    values.iter().map(move |value| (name, Some(value.as_str())))
}

/// For clap: a device id. A URL would quietly drop the dots and line breaks of an invalid one.
pub fn device_id(text: &str) -> Result<String, String> {
    saltline_sdk::check_device_id(text)
        .map(|()| text.into())
        .map_err(|error| format!("the device id {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_loopback_unencrypted_only_with_the_flag() {
        let fault = |url: &str, token: Option<&str>, allow_plaintext| {
            let token = token.map(Into::into);
            let connection =
                Connection { url: url.into(), token, allow_plaintext, ..Default::default() };
            Api::new(&connection).err().map(|error| format!("{error:#}"))
        };
        assert!(fault("gateway:8183", Some("t"), false).unwrap().contains("--allow-plaintext"));
        assert_eq!(fault("gateway:8183", Some("t"), true), None);
        assert_eq!(fault("gateway:8183", None, false), None);
        assert_eq!(fault("http://[::1]:8183", Some("t"), false), None);
        for url in ["http://me:secret@localhost", "ftp://me:secret@a", "http://me:secret@a:x"] {
            assert!(!fault(url, None, false).unwrap().contains("secret"));
        }
    }
}
