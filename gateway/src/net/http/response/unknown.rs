//! Naming the metrics that were asked for and do not exist. They are no error, since they may yet be sent.

use serde::Serialize;
use utoipa::ToSchema;

use crate::query::UnknownMetric;

/// A metric that was asked for, and that no selected device has.
#[derive(Clone, Serialize, ToSchema)]
#[schema(as = UnknownMetric)]
pub struct UnknownView {
    name: String,
    /// The most similar name that one has.
    #[schema(required)]
    nearest: Option<String>,
}

/// `None` if all are known.
pub fn views(unknown: Vec<UnknownMetric>) -> Option<Vec<UnknownView>> {
    let view = |UnknownMetric { name, nearest }| UnknownView { name, nearest };
    (!unknown.is_empty()).then(|| unknown.into_iter().map(view).collect())
}

/// The member `unknown_metrics`, after a comma. Empty if all are known.
pub fn member(unknown: Vec<UnknownMetric>) -> Vec<u8> {
    let list = views(unknown).and_then(|views| serde_json::to_vec(&views).ok());
    list.map(|list| [&b",\"unknown_metrics\":"[..], &list].concat()).unwrap_or_default()
}
