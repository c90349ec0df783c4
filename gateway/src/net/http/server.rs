//! Serving the routes on one listener.

use axum::Router;
use tokio_util::sync::CancellationToken;

use crate::net::acceptor::Acceptor;
use crate::net::tls::Peer;

/// Answers requests until `stopping`, then finishes those that have begun.
pub async fn serve(acceptor: Acceptor, router: Router, stopping: CancellationToken) {
    let server = axum::serve(acceptor, router.into_make_service_with_connect_info::<Peer>());
    if let Err(error) = server.with_graceful_shutdown(stopping.cancelled_owned()).await {
        tracing::error!("the HTTP listener stopped: {error}");
    }
}
