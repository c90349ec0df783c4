//! Errors, as InfluxDB's clients expect them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::problem::{Problem, RejectedPoint};

pub const INFLUX_HEADERS: [(&str, &str); 2] =
    [("x-influxdb-build", "Saltline"), ("x-influxdb-version", env!("CARGO_PKG_VERSION"))];

/// An error as InfluxDB's clients read it.
#[derive(Serialize, ToSchema)]
#[schema(as = InfluxProblem)]
pub struct InfluxError {
    #[serde(skip_serializing_if = "Option::is_none")]
    causes: Option<Vec<RejectedPoint>>,
    code: &'static str,
    /// The same as `message`, for clients of version 1.
    error: String,
    /// The first line that was rejected, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rejected: Option<usize>,
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<usize>,
}

impl From<Problem> for InfluxError {
    fn from(problem: Problem) -> Self {
        let status = problem.status();
        let code = match status {
            StatusCode::BAD_REQUEST => "invalid",
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::PAYLOAD_TOO_LARGE => "request too large",
            StatusCode::UNSUPPORTED_MEDIA_TYPE => "unsupported media type",
            StatusCode::TOO_MANY_REQUESTS => "too many requests",
            StatusCode::SERVICE_UNAVAILABLE => "unavailable",
            _ => "internal error",
        };
        let Problem { detail: message, stored, rejected, causes, .. } = problem;
        let line = causes.iter().flatten().find_map(|cause| cause.line);
        Self { status, code, error: message.clone(), message, line, stored, rejected, causes }
    }
}

impl IntoResponse for InfluxError {
    fn into_response(self) -> Response {
        (self.status, [("x-platform-error-code", self.code)], Json(self)).into_response()
    }
}
