//! Lets a request through only if its route states a need, and its sender meets it.

use std::io;
use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::{StreamExt, stream};

use super::Problem;
use super::influx::{self, InfluxError};
use super::params::DeviceId;
use crate::access::{Denial, Pass, Rights};
use crate::gateway::Gateway;
use crate::tls::Peer;

/// Whoever sent the request. A public route may have none.
pub type Caller = Extension<Arc<Pass>>;

/// What a route asks of a request's sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// To write some device. Admission checks each point.
    Write,
    /// To write the device in the path.
    WriteDevice,
    /// To read some device. The handler keeps to those, as `Params::selection` does.
    Read,
    /// To read the device in the path.
    ReadDevice,
    ReadAll,
    Admin,
}

/// The method, route and need of everything that can be reached.
pub type Needs = Vec<(Method, String, Need)>;

pub async fn guard(
    State((gateway, needs)): State<(Arc<Gateway>, Arc<Needs>)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let Some(route) = parts.extensions.get::<MatchedPath>().cloned() else {
        let detail = "no such path; a / in a device id is written %2F";
        return Problem::new(StatusCode::NOT_FOUND, detail).into_response();
    };
    let method = if parts.method == Method::HEAD { Method::GET } else { parts.method.clone() };
    let Some(&(_, _, need)) =
        needs.iter().find(|(known, path, _)| *known == method && path == route.as_str())
    else {
        let detail = "the path has no such method";
        return Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail).into_response();
    };
    let is_influx = influx::WRITE_PATHS.contains(&route.as_str());
    let pass = match authorize(&gateway, &mut parts, need, is_influx).await {
        Ok(pass) => pass,
        Err(_) if need == Need::Nothing => return next.run(Request::from_parts(parts, body)).await,
        Err(problem) => return refusal(problem, is_influx),
    };
    parts.extensions.insert(pass.clone());
    let answering = next.run(Request::from_parts(parts, body));
    // A delete is never stopped halfway, and it may be the one that revokes this very token.
    if pass.is_open() || method == Method::DELETE {
        return answering.await;
    }
    match pass.revoked.run_until_cancelled(answering).await {
        Some(response) => response.map(|body| until_revoked(body, pass.clone())),
        None => refusal(Denial::Unknown.into(), is_influx),
    }
}

async fn authorize(
    gateway: &Gateway,
    parts: &mut Parts,
    need: Need,
    is_influx: bool,
) -> Result<Arc<Pass>, Problem> {
    let offered = offered_secrets(parts, is_influx);
    let offered: Vec<_> = offered.iter().map(String::as_str).collect();
    // A browser shows its certificate on behalf of any page, and a device sends no Origin.
    let peer = parts.extensions.get::<ConnectInfo<Peer>>();
    let peer = peer.filter(|_| !parts.headers.contains_key(header::ORIGIN));
    let pass = gateway.access.admit(&offered, peer.and_then(|peer| peer.0.pass())).await?;
    let rights = &pass.rights;
    let is_met = match need {
        _ if rights.is_admin() => true,
        Need::Nothing => true,
        Need::Write => rights.writes(),
        Need::WriteDevice => rights.may_write(&DeviceId::from_request_parts(parts, &()).await?.0),
        Need::Read => rights.reads(),
        Need::ReadDevice => rights.may_read(&DeviceId::from_request_parts(parts, &()).await?.0),
        Need::ReadAll => rights.reads_all(),
        Need::Admin => false,
    };
    if is_met { Ok(pass) } else { Err(forbidden(rights)) }
}

/// The texts of a request that could be a token.
fn offered_secrets(parts: &Parts, is_influx: bool) -> Vec<String> {
    let authorization = parts.headers.get(header::AUTHORIZATION);
    let given = authorization.and_then(|value| value.to_str().ok()?.split_once(' '));
    let text = given.and_then(|(scheme, text)| match scheme.to_ascii_lowercase().as_str() {
        "bearer" | "token" => Some(text.to_owned()),
        "basic" => String::from_utf8(BASE64_STANDARD.decode(text.trim()).ok()?).ok(),
        _ => None,
    });
    // `user:password`, in Basic and in the Token header of InfluxDB 1.8.
    let mut offered: Vec<_> =
        text.iter().flat_map(|text| text.rsplitn(2, ':')).map(String::from).collect();
    if is_influx {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        offered.extend(query.filter(|(name, _)| name == "p").map(|(_, value)| value.into_owned()));
    }
    offered
}

pub fn forbidden(rights: &Rights) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, format!("the token may {rights}"))
}

impl From<Denial> for Problem {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Unchecked(error) => {
                // Its sender is not known, so the cause goes to the log alone.
                tracing::debug!("a token could not be checked: {error}");
                let detail = "the token cannot be checked while storage is away";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
            }
            other => Self::new(StatusCode::UNAUTHORIZED, other.to_string()),
        }
    }
}

fn refusal(problem: Problem, is_influx: bool) -> Response {
    let mut response = if is_influx {
        InfluxError::from(problem).into_response()
    } else {
        problem.into_response()
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        let headers = response.headers_mut();
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        // A certificate is checked again only on a new connection.
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Cuts off a streamed answer, so that it does not look complete.
fn until_revoked(body: Body, pass: Arc<Pass>) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    Body::from_stream(stream::unfold((body.into_data_stream(), pass), |(mut parts, pass)| async {
        let revoked = || Some(Err(axum::Error::new(io::Error::other("the token was revoked"))));
        let part = pass.revoked.run_until_cancelled(parts.next()).await.unwrap_or_else(revoked)?;
        Some((part, (parts, pass)))
    }))
}
