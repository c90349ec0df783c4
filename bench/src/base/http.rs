//! One blocking HTTP client for every server, so that none is measured through a slower one.
//!
//! It is not the SDK's. That one hands each request to another thread, which would count in latencies
//! of a fraction of a millisecond, and it asks a slow server for signs of life that no peer gives.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body};

use crate::base::process::TIMEOUT;

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .max_idle_connections(64)
        .max_idle_connections_per_host(16)
        // Not one overall limit: that would start a thread to resolve each request's address.
        .timeout_send_body(Some(TIMEOUT))
        .timeout_recv_response(Some(TIMEOUT))
        .timeout_recv_body(Some(TIMEOUT));
    config.build().into()
});

pub fn url(address: SocketAddr, path: &str, query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!("http://{address}{path}{}{query}", if query.is_empty() { "" } else { "?" })
}

pub fn get(url: &str) -> Result<Vec<u8>> {
    body(url, AGENT.get(url).call())
}

pub fn get_json(url: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&get(url)?)?)
}

/// For an answer that is too large to keep, and may take long.
fn stream(url: &str) -> Result<impl BufRead> {
    let answer = AGENT.get(url).config().timeout_recv_body(Some(10 * TIMEOUT));
    let response = match answer.timeout_recv_response(Some(10 * TIMEOUT)).build().call() {
        Ok(response) if response.status().is_success() => response,
        failure => return Err(body(url, failure).err().context("no answer")?),
    };
    Ok(BufReader::with_capacity(64 << 10, response.into_body().into_reader()))
}

pub fn count_bytes(url: &str) -> Result<u64> {
    std::io::copy(&mut stream(url)?, &mut std::io::sink())
        .with_context(|| format!("{url} broke off"))
}

pub fn count_lines(url: &str) -> Result<u64> {
    let mut reader = stream(url)?;
    let mut lines = 0;
    while reader.skip_until(b'\n').with_context(|| format!("{url} broke off"))? > 0 {
        lines += 1;
    }
    Ok(lines)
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

/// For a server that may leave the request waiting.
pub fn post_within(limit: Duration, url: &str, content: &[u8]) -> Result<Vec<u8>> {
    body(url, AGENT.post(url).config().timeout_global(Some(limit)).build().send(content))
}

pub fn post_json_as(token: &str, url: &str, json: &str) -> Result<Value> {
    let request = AGENT.post(url).header("Authorization", format!("Bearer {token}"));
    Ok(serde_json::from_slice(&body(url, request.content_type("application/json").send(json))?)?)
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

/// The items of a JSON array, and none for anything else.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> + Clone {
    array.as_array().into_iter().flatten()
}
