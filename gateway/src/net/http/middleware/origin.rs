//! Keeps out of an open gateway what only seems to come from its machine: other sites' pages, and proxies.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use saltline_sdk::is_loopback_host;

use crate::net::http::response::problem::Problem;
use crate::net::tls::Peer;
use crate::store::access::Mode;
use crate::store::access::refusals::{Cause, Refusal};

pub struct Origins {
    pub mode: Mode,
    /// Whether the operator has said that a proxy may stand before an open gateway.
    pub allows_proxies: bool,
    /// Further names by which an open gateway may be asked.
    pub allowed_hosts: Vec<String>,
}

pub async fn guard(
    State(origins): State<Arc<Origins>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if origins.mode != Mode::Tokens
        && !origins.allows_proxies
        && let Some(name) = proxy_header(request.headers())
    {
        let words = "it came through a proxy, and tokens are off; see --auth";
        peer.note_refusal(Refusal(Cause::Proxy, words), None);
        let detail = format!(
            "this request came through a proxy (it has the header {name}), and the gateway asks for \
             no tokens; start it with --auth required, or with --auth open if the proxy lets in \
             only those who may read, write and delete everything"
        );
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    let (host, origin) = host_and_origin(request.headers());
    check(origins.mode, &origins.allowed_hosts, host, origin)?;
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

/// A header that proxies and tunnels add, and clients do not.
pub fn proxy_header(headers: &HeaderMap) -> Option<&str> {
    const NAMES: [&str; 3] = ["via", "cdn-loop", "x-ingress-path"];
    const STARTS: [&str; 4] = ["cf-", "tailscale-", "x-envoy-", "x-original-"];
    const PARTS: [&str; 6] =
        ["forwarded", "real-ip", "client-ip", "clientip", "connecting-ip", "originating-ip"];
    headers.keys().map(HeaderName::as_str).find(|name| {
        NAMES.contains(name)
            || STARTS.iter().any(|start| name.starts_with(start))
            || PARTS.iter().any(|part| name.contains(part))
    })
}

pub fn is_foreign_page(headers: &HeaderMap) -> bool {
    let (host, origin) = host_and_origin(headers);
    is_foreign(host, origin)
}

fn host_and_origin(headers: &HeaderMap) -> (Option<&str>, Option<&str>) {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    (text(header::HOST), text(header::ORIGIN))
}

fn is_foreign(host: Option<&str>, origin: Option<&str>) -> bool {
    origin.is_some_and(|origin| {
        origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != host)
    })
}

fn check(
    mode: Mode,
    allowed_hosts: &[String],
    host: Option<&str>,
    origin: Option<&str>,
) -> Result<(), Problem> {
    let refuse = |detail| Err(Problem::new(StatusCode::FORBIDDEN, detail));
    // A browser never adds a token by itself, so another site's page has none.
    if mode == Mode::Tokens {
        return Ok(());
    }
    // A site can point a name of its own at the gateway, and would then count as the same origin.
    let is_ours = |authority: Authority| {
        let name = authority.host();
        is_loopback_host(name)
            || allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
            || (mode == Mode::OpenToNetwork
                && name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok())
    };
    if host.is_some_and(|host| !host.parse().is_ok_and(is_ours)) {
        return refuse(
            "without tokens, the Host header must be localhost, the gateway's address or in allowed_hosts",
        );
    }
    if is_foreign(host, origin) {
        return refuse("requests from web pages of another origin are refused");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_pages_and_plain_clients_reach_an_open_gateway() {
        let passes = |mode, host, origin| check(mode, &["gw".into()], Some(host), origin).is_ok();
        for open in [Mode::OpenOnLoopback, Mode::OpenToNetwork] {
            assert!(passes(open, "localhost:8183", None) && passes(open, "GW:8183", None));
            assert!(passes(open, "[::1]:8183", Some("http://[::1]:8183")));
            assert!(!passes(open, "rebound.example:8183", Some("http://rebound.example:8183")));
            assert!(!passes(open, "127.0.0.1:8183", Some("http://127.0.0.1:3000")));
            assert!(!passes(open, "127.0.0.1:8183", Some("null")));
            assert_eq!(passes(open, "192.0.2.1:8183", None), open == Mode::OpenToNetwork);
        }
        assert!(passes(Mode::Tokens, "behind-a-proxy:8183", Some("https://public.example")));
    }
}
