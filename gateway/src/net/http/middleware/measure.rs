//! The measuring of requests.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;

use crate::base::metrics::Metrics;

/// Counts every request, and times the queries.
pub async fn measure(
    State(metrics): State<Arc<Metrics>>,
    request: Request,
    next: Next,
) -> Response {
    let (start, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let (name, status) = (route.as_ref().map_or("other", MatchedPath::as_str), response.status());
    metrics.count_request(name, status.as_u16());
    tracing::debug!(%method, route = name, status = status.as_u16(), "answered");
    let is_query = |route: &MatchedPath| {
        let rest = route.as_str().strip_prefix("/api/v1/");
        rest.is_some_and(|rest| rest != "status" && !rest.ends_with("/live"))
    };
    match route.filter(is_query) {
        Some(route) if method == Method::GET && status.is_success() => response.map(|body| {
            let timer = QueryTimer { route, start, metrics };
            // The body owns the timer through this closure, and keeps its known length.
            Body::new(body.map_err(move |error| {
                let _ = &timer;
                error
            }))
        }),
        _ => response,
    }
}

/// Answers stream, so a query's time runs until its body is dropped.
struct QueryTimer {
    route: MatchedPath,
    start: Instant,
    metrics: Arc<Metrics>,
}

impl Drop for QueryTimer {
    fn drop(&mut self) {
        self.metrics.time_query(self.route.as_str(), self.start.elapsed());
    }
}
