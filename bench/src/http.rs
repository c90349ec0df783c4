//! One blocking HTTP client for every server, so that none is measured through a slower one.

use std::net::SocketAddr;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body};

use crate::process::PATIENCE;

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .max_idle_connections(64)
        .max_idle_connections_per_host(16)
        // Not one overall limit: that would start a thread to resolve each request's address.
        .timeout_send_body(Some(PATIENCE))
        .timeout_recv_response(Some(PATIENCE))
        .timeout_recv_body(Some(PATIENCE));
    config.build().into()
});

pub fn url(address: SocketAddr, path: &str, query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!("http://{address}{path}{}{query}", if query.is_empty() { "" } else { "?" })
}

pub fn get(url: &str) -> Result<Vec<u8>> {
    body(url, AGENT.get(url).call())
}

/// `None` for a 404.
pub fn get_if_found(url: &str) -> Result<Option<Vec<u8>>> {
    match AGENT.get(url).call() {
        Ok(response) if response.status() == StatusCode::NOT_FOUND => Ok(None),
        answer => body(url, answer).map(Some),
    }
}

pub fn post(url: &str, content: &[u8]) -> Result<Vec<u8>> {
    body(url, AGENT.post(url).content_type("text/plain").send(content))
}

pub fn put_json(url: &str, json: &str) -> Result<Vec<u8>> {
    body(url, AGENT.put(url).content_type("application/json").send(json))
}

pub fn delete(url: &str) -> Result<Vec<u8>> {
    body(url, AGENT.delete(url).call())
}

fn body(url: &str, answer: Result<Response<Body>, ureq::Error>) -> Result<Vec<u8>> {
    let path = url.split('?').next().unwrap_or(url);
    let mut response = answer.with_context(|| format!("no answer from {path}"))?;
    let body = response.body_mut().with_config().read_to_vec();
    let body = body.with_context(|| format!("the answer of {path} broke off"))?;
    let status = response.status();
    let start = String::from_utf8_lossy(&body[..body.len().min(300)]);
    ensure!(status.is_success(), "{path} answered {status}: {}", start.trim());
    Ok(body)
}
