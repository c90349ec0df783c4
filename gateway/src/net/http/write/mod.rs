//! The routes that store points and tags.

pub mod commands;
pub mod influx;
pub mod points;
pub mod tags;

use std::sync::Arc;

use axum::extract::State;

use self::commands::Commanding;
use crate::alerts::Alerts;
use crate::ingest::Ingest;
use crate::net::receive::ReceiveBudget;

/// What these routes share.
pub struct Writes {
    pub ingest: Arc<Ingest>,
    pub receiving: Arc<ReceiveBudget>,
    pub commanding: Arc<Commanding>,
    pub alerts: Arc<Alerts>,
    /// The largest JSON body or batch.
    pub max_message_bytes: usize,
}

type WriteState = State<Arc<Writes>>;
