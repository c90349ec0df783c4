//! What a repair is to do.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::scale::Scale;

pub struct Repair {
    pub action: Action,
    /// Sorted.
    pub devices: Vec<Arc<str>>,
    /// Of points, or for a reprocessing of the messages' arrivals.
    pub times: Range<i64>,
    pub conflicts: Conflicts,
}

/// Its names are valid.
pub enum Action {
    RenameDevice { to: Arc<str>, merge: bool },
    RenameMetric { metric: Arc<str>, to: Arc<str> },
    Delete { metric: Option<Arc<str>> },
    Scale { metric: Arc<str>, scale: Scale, again: bool },
    Reprocess,
}

/// What happens where another value is stored in the place of a new one.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Conflicts {
    /// Change nothing, and name the first
    #[default]
    Refuse,
    /// The value that is there stays, and the other is dropped
    Keep,
    /// The value that is there is replaced
    Overwrite,
}
