//! Turns a request for a WebSocket into an MQTT connection, which then logs in like any other.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use hyper_util::rt::TokioIo;
use prometheus_client::metrics::gauge::Gauge;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tungstenite::handshake::server::create_response_with_body;

use super::origin::is_foreign_page;
use crate::net::http::response::problem::Problem;
use crate::net::mqtt;
use crate::net::tls::{Peer, Stream};
use crate::net::websocket::WebSocket;

/// Where clients connect unless they are told otherwise.
const PATHS: [&str; 2] = ["/mqtt", "/"];
const SUBPROTOCOLS: [&str; 2] = ["mqtt", "mqttv3.1"];

pub struct WebSockets {
    /// `None` while the gateway's own listener is off.
    pub service: Option<Arc<mqtt::Service>>,
    /// Of MQTT.
    pub connections: Gauge,
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}

pub async fn accept(
    State(sockets): State<Arc<WebSockets>>,
    ConnectInfo(mut peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let upgrade = request.headers().get(header::UPGRADE).map(HeaderValue::as_bytes);
    if !upgrade.is_some_and(|name| name.eq_ignore_ascii_case(b"websocket"))
        || !PATHS.contains(&request.uri().path())
    {
        return Ok(next.run(request).await);
    }
    let service = sockets.service.clone().ok_or_else(|| {
        let detail =
            "this gateway subscribes to a broker, and takes no MQTT clients without --mqtt";
        Problem::new(StatusCode::NOT_FOUND, detail)
    })?;
    let subprotocol = subprotocol(request.headers())
        .ok_or_else(|| Problem::bad_request("a WebSocket here needs the subprotocol mqtt"))?;
    let mut response =
        create_response_with_body(&request, Body::empty).map_err(Problem::bad_request)?;
    response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, subprotocol);
    // A browser shows its certificate on behalf of any page.
    if is_foreign_page(request.headers()) {
        peer.forget_certificate();
    }
    let upgrading = hyper::upgrade::on(&mut request);
    sockets.clone().tasks.spawn(async move {
        if let Ok(upgraded) = upgrading.await
            && peer.slot.become_mqtt(&sockets.connections)
        {
            let stream = Stream::Right(Box::new(WebSocket::new(TokioIo::new(upgraded))));
            mqtt::run(stream, peer, service, sockets.stopping.clone()).await;
        }
    });
    Ok(response)
}

/// The first that the client offers and the gateway speaks.
fn subprotocol(headers: &HeaderMap) -> Option<HeaderValue> {
    let lines = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter();
    let mut offered = lines.filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(','));
    offered.find(|name| SUBPROTOCOLS.contains(&name.trim()))?.trim().parse().ok()
}
