//! The routes that answer questions.

pub mod aggregate;
pub mod count;
pub mod devices;
pub mod influxql;
pub mod live;
pub mod messages;
pub mod points;
pub mod tag_history;

use std::sync::Arc;

use axum::extract::State;

use crate::query::Queries;

type ReadState = State<Arc<Queries>>;
