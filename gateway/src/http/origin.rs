//! Keeps web pages of other origins out. A browser on this machine can reach loopback for any site.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::Problem;

pub async fn guard(request: Request, next: Next) -> Result<Response, Problem> {
    check(text(&request, header::HOST), text(&request, header::ORIGIN))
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

fn check(host: Option<&str>, origin: Option<&str>) -> Result<(), &'static str> {
    // A site can point a name of its own at 127.0.0.1, and would then count as the same origin.
    if host.is_some_and(|host| !host.parse().is_ok_and(|host| names_loopback(&host))) {
        return Err("the Host header must be localhost or a loopback address");
    }
    if origin.is_some_and(|origin| {
        origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != host)
    }) {
        return Err("requests from web pages of another origin are refused");
    }
    Ok(())
}

fn names_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_pages_and_plain_clients_pass() {
        assert!(check(Some("localhost:8183"), None).is_ok());
        assert!(check(Some("[::1]:8183"), Some("http://[::1]:8183")).is_ok());
        assert!(check(Some("rebound.example:8183"), Some("http://rebound.example:8183")).is_err());
        assert!(check(Some("127.0.0.1:8183"), Some("http://127.0.0.1:3000")).is_err());
        assert!(check(Some("127.0.0.1:8183"), Some("null")).is_err());
    }
}
