//! Errors, as `application/problem+json`.

use std::fmt::Display;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::gaps::GapView;
use crate::base::secret;
use crate::ingest::{EditError, Failure};
use crate::query::QueryError;
use crate::store::access::Rights;

/// RFC 9457.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Problem {
    /// For a write: why, for the first 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) causes: Option<Vec<RejectedPoint>>,
    /// The cause.
    pub detail: String,
    /// For a query that overlaps a loss: the first 1,000 devices and their times.
    #[serde(skip_serializing_if = "Option::is_none")]
    gaps: Option<Box<[GapView]>>,
    /// For a write: how many of its points were not stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rejected: Option<usize>,
    status: u16,
    /// For a write: how many of its points were stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stored: Option<usize>,
    title: &'static str,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Cause)]
pub struct RejectedPoint {
    code: &'static str,
    /// Which point of a JSON body, from 0. Null if the body is unreadable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<usize>)]
    index: Option<Option<usize>>,
    /// Which line of line protocol, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) line: Option<usize>,
    reason: String,
}

impl RejectedPoint {
    pub fn of_json(Failure { index, cause, .. }: &Failure) -> Self {
        Self {
            code: cause.code.as_str(),
            index: Some(*index),
            line: None,
            reason: cause.reason.clone(),
        }
    }

    pub fn of_line(failure: &Failure) -> Self {
        Self {
            index: None,
            line: Some(failure.index.unwrap_or_default() + 1),
            ..Self::of_json(failure)
        }
    }
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        let detail = secret::mask(&detail.to_string()).into();
        Self { status: status.as_u16(), title, detail, ..Self::default() }
    }

    pub fn bad_request(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn forbidden(rights: &Rights) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("the token may {rights}"))
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn of_write(self, stored: usize, rejected: usize, causes: Vec<RejectedPoint>) -> Self {
        Self { stored: Some(stored), rejected: Some(rejected), causes: Some(causes), ..self }
    }
}

impl From<saltline_engine::Error> for Problem {
    fn from(error: saltline_engine::Error) -> Self {
        match error {
            saltline_engine::Error::Unavailable(_) => return Self::unavailable(error),
            saltline_engine::Error::Lost(gap) => return QueryError::Lost(vec![gap]).into(),
            _ => tracing::error!("{error}"),
        }
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl From<EditError> for Problem {
    fn from(error: EditError) -> Self {
        match error {
            EditError::Conflict(detail) => Self::new(StatusCode::CONFLICT, detail),
            EditError::Engine(error) => error.into(),
        }
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        use QueryError::*;
        match error {
            UnknownDevice(_) => Self::new(StatusCode::NOT_FOUND, error),
            TooManyQueries(_) | TooManyAggregates | TooManyReaders => Self::unavailable(error),
            TooMuchToFill(_) | TooManyValues(_) | TooManyRetagged | Overflow(_) => {
                Self::bad_request(error)
            }
            Lost(ref gaps) => Self {
                gaps: Some(gaps.iter().map(|gap| GapView::new(gap, None)).collect()),
                ..Self::new(StatusCode::INTERNAL_SERVER_ERROR, &error)
            },
            Engine(error) => error.into(),
            Task(error) => error.into(),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status(), [(header::CONTENT_TYPE, "application/problem+json")], Json(self))
            .into_response()
    }
}
