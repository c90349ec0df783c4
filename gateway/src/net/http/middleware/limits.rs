//! Bounds the requests and queries at once. Each counts until the last byte of its answer has left.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use foldhash::HashSet;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use saltline_sdk::http::ID_HEADER;

use super::auth::offered_secrets;
use crate::base::secret;
use crate::net::connections::LimitReached;
use crate::net::http::response::problem::Problem;
use crate::net::tls::Peer;
use crate::query::Queries;

/// The ids that clients have given to the requests that are open, so that they can ask after them.
#[derive(Clone, Default)]
pub struct OpenRequests(Arc<Mutex<HashSet<u64>>>);

struct Listed(OpenRequests, u64);

impl OpenRequests {
    pub fn has(&self, id: u64) -> bool {
        self.0.lock().contains(&id)
    }

    fn list(self, request: &Request) -> Option<Listed> {
        let id = request.headers().get(ID_HEADER)?.to_str().ok()?.parse().ok()?;
        let is_new = self.0.lock().insert(id);
        is_new.then(|| Listed(self, id))
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

pub async fn count_request(
    ConnectInfo(peer): ConnectInfo<Peer>,
    State(open): State<OpenRequests>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // Those who fill the limit must not take the gateway for dead, and a probe must not take their place.
    if request.uri().path() == "/healthz" && peer.slot.is_at_limit() {
        return Ok(next.run(request).await);
    }
    // Not checked yet, but a request with a wrong token is soon over.
    let offered = offered_secrets(request.headers(), request.uri());
    let token = offered.iter().map(|text| text.trim()).find(|text| secret::is_token(text));
    let active = peer.slot.activate(token.unwrap_or_default()).map_err(|LimitReached(limit)| {
        Problem::unavailable(format!(
            "{limit} requests are open, which is the limit (max_http_requests)"
        ))
    })?;
    let listed = open.list(&request);
    Ok(keeping((active, listed), next.run(request).await))
}

/// For the routes whose answers are made in one step, and can take megabytes.
pub async fn hold_memory(
    State(queries): State<Arc<Queries>>,
    request: Request,
    next: Next,
) -> Response {
    let mut memory = queries.step().await;
    let response = next.run(request).await;
    // Its buffer grew by doubling.
    memory.resize(2 * response.body().size_hint().lower() as usize);
    keeping(memory, response)
}

/// For a range of points, which holds a scan between its steps.
pub async fn count_query(
    State(queries): State<Arc<Queries>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let slot = queries.slot().await?;
    Ok(keeping(slot, next.run(request).await))
}

fn keeping(guard: impl Send + Sync + 'static, response: Response) -> Response {
    response.map(|body| Body::new(Keeping { inner: body, guard: Arc::new(guard) }))
}

/// A part of a body, which drops `guard` once it has left.
pub fn kept_until_sent(part: Vec<u8>, guard: impl Send + Sync + 'static) -> Bytes {
    Bytes::from_owner(Keeping { inner: Bytes::from(part), guard: Arc::new(guard) })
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
