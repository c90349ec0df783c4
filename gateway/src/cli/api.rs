//! The client commands' way to a gateway.

use anyhow::{Context, anyhow, bail};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(clap::Args)]
pub struct Connection {
    /// The gateway's HTTP address
    #[arg(long, env = "SALTLINE_URL", default_value = "http://127.0.0.1:8183", global = true)]
    pub url: String,
    /// A token to send with each request
    #[arg(long, env = "SALTLINE_TOKEN", hide_env_values = true, global = true)]
    pub token: Option<String>,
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
        let Connection { url, token } = connection;
        let base = if url.contains("://") { url.parse() } else { format!("http://{url}").parse() };
        let base: Url = base.with_context(|| format!("--url {url:?}"))?;
        anyhow::ensure!(base.scheme() == "http", "--url {url:?} must start with http://");
        // No time limit: a long range streams for as long as it takes.
        Ok(Self {
            client: Client::builder().timeout(None).no_proxy().build()?,
            base,
            token: token.clone(),
        })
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
