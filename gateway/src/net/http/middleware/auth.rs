//! Lets a request through only if its route states a need, and its sender meets it.

use std::io;
use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::{StreamExt, stream};

use crate::net::http::request::params::DeviceId;
use crate::net::http::response::influx_error::InfluxError;
use crate::net::http::response::problem::Problem;
use crate::net::tls::Peer;
use crate::store::access::{Access, Denial, Principal};

/// Their clients send tokens, and read errors, in their own ways.
const INFLUX_PATHS: [&str; 3] = ["/query", "/write", "/api/v2/write"];

/// Whoever sent the request. A public route may have none.
pub type Caller = Extension<Arc<Principal>>;

/// What a route asks of a request's sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// Any token. The handler checks each statement.
    Token,
    /// To write some device. Admission checks each point.
    Write,
    /// To write the device in the path.
    WriteDevice,
    /// To read some device. The handler keeps to those, as `Devices::within` does.
    Read,
    /// To read the device in the path.
    ReadDevice,
    ReadAll,
    /// To publish on the command topic of the device in the path, by a filter.
    Command,
    /// That, or to read the device.
    ReadCommands,
    Admin,
    /// An admin's token, on an open gateway too.
    AdminToken,
}

/// The method, route and need of everything that can be reached.
pub type Needs = Vec<(Method, String, Need)>;

pub async fn guard(
    State((access, needs)): State<(Arc<Access>, Arc<Needs>)>,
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
    let is_influx = INFLUX_PATHS.contains(&route.as_str());
    let principal = match authorize(&access, &mut parts, need).await {
        Ok(principal) => principal,
        Err(_) if need == Need::Nothing => return next.run(Request::from_parts(parts, body)).await,
        Err(problem) => return refusal(problem, is_influx),
    };
    parts.extensions.insert(principal.clone());
    let answering = next.run(Request::from_parts(parts, body));
    // A delete is never stopped halfway, and it may be the one that revokes this very token.
    if principal.is_open() || method == Method::DELETE {
        return answering.await;
    }
    match principal.revoked.run_until_cancelled(answering).await {
        Some(response) => response.map(|body| until_revoked(body, principal.clone())),
        None => refusal(Denial::Unknown.into(), is_influx),
    }
}

async fn authorize(
    access: &Access,
    parts: &mut Parts,
    need: Need,
) -> Result<Arc<Principal>, Problem> {
    let offered = offered_secrets(&parts.headers, &parts.uri);
    let offered: Vec<_> = offered.iter().map(String::as_str).collect();
    let peer = parts.extensions.get::<ConnectInfo<Peer>>();
    // A browser shows its certificate on behalf of any page, and a device sends no Origin.
    let certificate = peer.and_then(|peer| peer.certificate());
    let certificate = certificate.filter(|_| !parts.headers.contains_key(header::ORIGIN));
    let admitted = match need {
        Need::AdminToken => access.identify(&offered, certificate).await,
        _ => access.admit(&offered, certificate).await,
    };
    let principal = admitted.map_err(|denial| {
        if let Some(peer) = peer.filter(|_| need != Need::Nothing) {
            peer.note_refusal(denial.refusal(), None);
        }
        match (denial, need) {
            (Denial::Missing, Need::AdminToken) => Problem::new(
                StatusCode::UNAUTHORIZED,
                "making a token needs an admin token, such as admin-token in the data folder",
            ),
            (denial, _) => denial.into(),
        }
    })?;
    let rights = &principal.rights;
    let is_met = match need {
        _ if rights.is_admin() => true,
        Need::Nothing | Need::Token => true,
        Need::Write => rights.writes(),
        Need::WriteDevice => rights.may_write(&DeviceId::from_request_parts(parts, &()).await?.0),
        Need::Read => rights.reads(),
        Need::ReadDevice => rights.may_read(&DeviceId::from_request_parts(parts, &()).await?.0),
        Need::ReadAll => rights.reads_all(),
        Need::Command | Need::ReadCommands => {
            let DeviceId(device) = DeviceId::from_request_parts(parts, &()).await?;
            rights.may_command(&device) || (need == Need::ReadCommands && rights.may_read(&device))
        }
        Need::Admin | Need::AdminToken => false,
    };
    if is_met { Ok(principal) } else { Err(Problem::forbidden(rights)) }
}

/// The texts of a request that could be a token.
pub fn offered_secrets(headers: &HeaderMap, uri: &Uri) -> Vec<String> {
    let authorization = headers.get(header::AUTHORIZATION);
    let given = authorization.and_then(|value| value.to_str().ok()?.split_once(' '));
    let text = given.and_then(|(scheme, text)| match scheme.to_ascii_lowercase().as_str() {
        "bearer" | "token" => Some(text.to_owned()),
        "basic" => String::from_utf8(BASE64_STANDARD.decode(text.trim()).ok()?).ok(),
        _ => None,
    });
    // `user:password`, in Basic and in the Token header of InfluxDB 1.8.
    let mut offered: Vec<_> =
        text.iter().flat_map(|text| text.rsplitn(2, ':')).map(String::from).collect();
    if INFLUX_PATHS.contains(&uri.path()) {
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        offered.extend(query.filter(|(name, _)| name == "p").map(|(_, value)| value.into_owned()));
    }
    offered
}

impl From<Denial> for Problem {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Unchecked(error) => {
                // Its sender is not known, so the cause goes to the log alone.
                tracing::debug!("a token could not be checked: {error}");
                let detail = "the token cannot be checked while storage is away";
                Self::unavailable(detail)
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
fn until_revoked(body: Body, principal: Arc<Principal>) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    Body::from_stream(stream::unfold(
        (body.into_data_stream(), principal),
        |(mut parts, principal)| async {
            let revoked = || Some(Err(axum::Error::new(io::Error::other("the token has ended"))));
            let part = principal
                .revoked
                .run_until_cancelled(parts.next())
                .await
                .unwrap_or_else(revoked)?;
            Some((part, (parts, principal)))
        },
    ))
}
