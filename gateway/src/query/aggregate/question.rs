//! What an aggregate asks.

use std::ops::Range;
use std::sync::Arc;

use saltline_engine::Partial;
use serde::{Deserialize, Serialize};

use super::{Buckets, Function};
use crate::query::Selection;

pub struct Aggregate {
    pub selection: Selection,
    /// Sorted and distinct. Empty means all.
    pub metrics: Vec<Arc<str>>,
    pub times: Range<i64>,
    pub buckets: Buckets,
    pub functions: Vec<Function>,
    /// From [`Fill::span`](super::Fill::span).
    pub fill: Option<Range<i64>>,
    /// Tag keys. Without them, each device stands alone.
    pub group_by: Option<Vec<String>>,
    /// Of devices or groups.
    pub limit: Option<usize>,
    /// The last device or group of the page before.
    pub after: Option<Subject>,
    pub partial: Option<Partial>,
}

/// Whose series something is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Subject {
    Device(String),
    /// The value of each `group_by` tag.
    Group(Vec<Option<String>>),
}

impl Aggregate {
    pub fn needs_increase(&self) -> bool {
        self.functions.iter().any(|function| function.needs_increase())
    }
}
