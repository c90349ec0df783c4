//! Keeps web pages of other origins out of an open gateway. A browser can reach one for any site.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use saltline_sdk::is_loopback_host;

use super::{Problem, Shared};
use crate::access::Mode;

pub async fn guard(gateway: Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let (host, origin) = (text(&request, header::HOST), text(&request, header::ORIGIN));
    check(gateway.access.mode, &gateway.settings.allowed_hosts, host, origin)
        .map_err(|detail| Problem::new(StatusCode::FORBIDDEN, detail))?;
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn check(
    mode: Mode,
    allowed_hosts: &[String],
    host: Option<&str>,
    origin: Option<&str>,
) -> Result<(), &'static str> {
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
        return Err(
            "without tokens, the Host header must be localhost, the gateway's address or in allowed_hosts",
        );
    }
    if origin.is_some_and(|origin| {
        origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != host)
    }) {
        return Err("requests from web pages of another origin are refused");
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
