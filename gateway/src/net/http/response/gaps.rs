//! Marking an answer as partial.

use axum::response::AppendHeaders;
use itertools::Itertools;
use saltline_engine::{Gap, Partial};
use serde::Serialize;
use utoipa::ToSchema;

use super::json::Time;
use crate::base::time::Unit;

/// The ids of the losses that a partial answer has met. CSV has no other place to say so.
pub const PARTIAL_HEADER: &str = "saltline-partial";

/// Times in which damage may have cost a device points.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Gap)]
pub struct GapView {
    loss: u64,
    /// Null stands for any device.
    #[schema(required)]
    device: Option<String>,
    from: Time,
    /// The time that it stops before.
    to: Time,
}

impl GapView {
    pub fn new(Gap { loss, device, times }: &Gap, epoch: Option<Unit>) -> Self {
        let device = (!device.is_empty()).then(|| device.to_string());
        Self { loss: *loss, device, from: Time(times.start, epoch), to: Time(times.end, epoch) }
    }
}

/// What an answer lacks so far. `None` while it is whole.
pub fn views(partial: Option<&Partial>, epoch: Option<Unit>) -> Option<Vec<GapView>> {
    let gaps = Some(partial?.gaps()).filter(|gaps| !gaps.is_empty())?;
    Some(gaps.iter().map(|gap| GapView::new(gap, epoch)).collect())
}

/// The member `partial`, after a comma. Empty while the answer is whole.
pub fn member(partial: Option<&Partial>, epoch: Option<Unit>) -> Vec<u8> {
    let list = views(partial, epoch).and_then(|views| serde_json::to_vec(&views).ok());
    list.map(|list| [&b",\"partial\":"[..], &list].concat()).unwrap_or_default()
}

pub fn header(partial: Option<&Partial>) -> AppendHeaders<Option<(&'static str, String)>> {
    let gaps = partial.map(Partial::gaps).unwrap_or_default();
    let ids = gaps.iter().map(|gap| gap.loss).sorted().dedup().join(", ");
    AppendHeaders((!ids.is_empty()).then_some((PARTIAL_HEADER, ids)))
}

/// For CSV: fails if the answer has become partial since its headers said that it was not.
pub fn check_marked(
    partial: Option<&Partial>,
    is_marked: bool,
) -> Result<(), saltline_engine::Error> {
    let late = partial.filter(|_| !is_marked).and_then(|partial| partial.gaps().pop());
    late.map_or(Ok(()), |gap| Err(saltline_engine::Error::Lost(gap)))
}
