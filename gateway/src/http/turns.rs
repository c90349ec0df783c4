//! Bounds the requests and queries at once. Each counts until the last byte of its answer has left.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{ConnectInfo, MatchedPath, Request};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use http_body::{Frame, SizeHint};
use tokio::sync::OwnedSemaphorePermit;

use super::{Problem, Shared};
use crate::capacity::Capacity;
use crate::limits::QUERIES_MAX;
use crate::tls::Peer;

/// Those whose answers can take megabytes. Aggregates have slots of their own.
const QUERIES: [&str; 4] =
    ["/api/v1/devices/{device}/points", "/api/v1/devices", "/api/v1/latest", "/api/v1/rejects"];

pub async fn count_request(
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let busy = peer.seat.occupy().map_err(|limit| {
        let detail = format!("{limit} requests are open, which is the limit (max_http_requests)");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    })?;
    Ok(keeping(busy, next.run(request).await))
}

pub async fn count_query(
    gateway: Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let route = request.extensions().get::<MatchedPath>();
    if !matches!(*request.method(), Method::GET | Method::HEAD)
        || !route.is_some_and(|route| QUERIES.contains(&route.as_str()))
    {
        return Ok(next.run(request).await);
    }
    let slot = query_slot(&gateway.capacity).await?;
    Ok(keeping(slot, next.run(request).await))
}

pub async fn query_slot(capacity: &Capacity) -> Result<OwnedSemaphorePermit, Problem> {
    capacity.query_slot().await.ok_or_else(|| {
        let detail = format!("{QUERIES_MAX} queries are running, which is the limit; ask again");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    })
}

fn keeping(guard: impl Send + Sync + 'static, response: Response) -> Response {
    response.map(|body| Body::new(Keeping { inner: body, guard: Arc::new(guard) }))
}

/// A body or a part of one. The server drops a body once it has the last part, sent or not.
struct Keeping<T> {
    inner: T,
    guard: Arc<dyn Send + Sync>,
}

impl AsRef<[u8]> for Keeping<Bytes> {
    fn as_ref(&self) -> &[u8] {
        &self.inner
    }
}

impl HttpBody for Keeping<Body> {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.inner).poll_frame(context);
        let keep = |inner: Bytes| Bytes::from_owner(Keeping { inner, guard: self.guard.clone() });
        frame.map_ok(|frame| frame.map_data(keep))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
