//! The latest values of a selection.

use saltline_engine::{Cell, Latest, Partial};

use super::condition::Condition;
use super::selection::Members;
use super::{Member, Queries, QueryError};
use crate::base::limits::PAGE_BYTES_MAX;

/// About what a value takes in an answer, besides its name and text.
const VALUE_BYTES: usize = 96;
/// The devices that are read at once. It starts with one, and follows their size.
const STEP_DEVICES_MAX: usize = 256;

pub struct LatestQuery {
    /// Empty means all.
    pub metrics: Vec<String>,
    pub conditions: Vec<Condition>,
    pub partial: Option<Partial>,
}

impl Queries {
    /// The newest value of each of a device's `metrics`, or of all.
    pub async fn latest_of(
        &self,
        device: &str,
        metrics: &[String],
        partial: Option<Partial>,
    ) -> Result<Vec<Latest>, QueryError> {
        let latest = self.points.latest_with(vec![device.into()], partial.clone()).await?.pop();
        let is_lost = || partial.is_some_and(|partial| !partial.gaps().is_empty());
        let latest = latest.filter(|all| !all.is_empty() || is_lost());
        let mut latest = latest.ok_or_else(|| QueryError::UnknownDevice(device.into()))?;
        keep_metrics(&mut latest, metrics);
        Ok(latest)
    }

    /// The first devices of `selected` that pass, with their values, and whether more do. Wide ones make a short page.
    pub async fn latest(
        &self,
        query: &LatestQuery,
        mut selected: Members,
        limit: usize,
    ) -> Result<(Vec<(Member, Vec<Latest>)>, bool), QueryError> {
        let (mut found, mut bytes, mut step) = (Vec::new(), 0, 1);
        loop {
            let mut members = selected.next().await?.into_iter();
            if members.as_slice().is_empty() {
                return Ok((found, false));
            }
            while !members.as_slice().is_empty() {
                let members: Vec<_> = members.by_ref().take(step).collect();
                let ids = members.iter().map(|member| member.id.clone()).collect();
                let mut widest = 1;
                let values = self.points.latest_with(ids, query.partial.clone()).await?;
                for (member, mut latest) in members.into_iter().zip(values) {
                    widest = widest.max(bytes_of(&latest));
                    let passes = query.conditions.iter().all(|condition| condition.holds(&latest));
                    keep_metrics(&mut latest, &query.metrics);
                    if passes && (query.metrics.is_empty() || !latest.is_empty()) {
                        if found.len() == limit || bytes >= PAGE_BYTES_MAX {
                            return Ok((found, true));
                        }
                        latest.shrink_to_fit();
                        bytes += member.bytes() + bytes_of(&latest);
                        found.push((member, latest));
                    }
                }
                step = (PAGE_BYTES_MAX / widest).clamp(1, 16 * step).min(STEP_DEVICES_MAX);
            }
        }
    }
}

fn bytes_of(latest: &[Latest]) -> usize {
    let text = |value: &Cell| if let Cell::Text(text) = value { text.len() } else { 0 };
    latest.iter().map(|one| VALUE_BYTES + one.metric.len() + text(&one.value)).sum()
}

/// Keeps only `metrics`, if any are named.
fn keep_metrics(latest: &mut Vec<Latest>, metrics: &[String]) {
    latest
        .retain(|latest| metrics.is_empty() || metrics.iter().any(|name| *name == *latest.metric));
}
