//! The latest values of a selection. Those of a device that are too large for a step come in parts.

use std::sync::Arc;

use itertools::Itertools;
use saltline_engine::{Latest, LatestScan, Partial};

use super::condition::Condition;
use super::selection::Members;
use super::{Member, Queries, QueryError};
use crate::base::limits::PAGE_BYTES_MAX;

const STEP_DEVICES_MAX: usize = 256;
/// So many values fit in a step, whatever they hold.
const PART_METRICS_MIN: usize = 3;

pub struct LatestQuery {
    /// Empty means all.
    pub metrics: Vec<String>,
    pub conditions: Vec<Condition>,
    pub partial: Option<Partial>,
}

/// A device's latest values, by name.
pub enum Values {
    Whole(Vec<Latest>),
    InParts(Parts),
}

pub enum LatestPage {
    /// With whether more devices pass.
    Whole(Vec<(Member, Vec<Latest>)>, bool),
    /// A device that has a page to itself. Others may follow.
    InParts(Member, Parts),
}

/// A place among a device's latest values.
pub struct Parts {
    /// Of one device, with all the metrics that are wanted.
    scan: LatestScan,
    /// The last name that is done.
    after: Arc<str>,
    /// How many are tried next.
    width: usize,
}

impl LatestQuery {
    fn scan(&self, devices: Vec<Arc<str>>) -> LatestScan {
        let metrics = self.metrics.iter().sorted().dedup().map(|name| name.as_str().into());
        LatestScan {
            metrics: metrics.collect(),
            bytes_max: PAGE_BYTES_MAX,
            partial: self.partial.clone(),
            ..LatestScan::new(devices)
        }
    }

    fn parts(&self, device: Arc<str>) -> Parts {
        Parts { scan: self.scan(vec![device]), after: Arc::default(), width: PART_METRICS_MIN }
    }
}

impl Queries {
    /// Those of one device, whatever the query's conditions.
    pub async fn latest_of(&self, device: &str, query: &LatestQuery) -> Result<Values, QueryError> {
        let whole = self.points.read_latest(query.scan(vec![device.into()])).await?.pop();
        let is_known = whole.as_ref().is_some_and(|values| !values.is_empty())
            || query.partial.as_ref().is_some_and(|partial| !partial.gaps().is_empty())
            || !self.points.latest_times(device).await?.is_empty();
        if !is_known {
            return Err(QueryError::UnknownDevice(device.into()));
        }
        Ok(whole.map_or_else(|| Values::InParts(query.parts(device.into())), Values::Whole))
    }

    /// The first devices of `selected` that pass, with their values. Wide ones make a short page.
    pub async fn latest(
        &self,
        query: &LatestQuery,
        mut selected: Members,
        limit: usize,
    ) -> Result<LatestPage, QueryError> {
        let (mut found, mut bytes, shown) = (Vec::new(), 0, query.scan(Vec::new()));
        let mut needed = shown.clone();
        if !needed.metrics.is_empty() {
            needed.metrics.extend(query.conditions.iter().map(|one| one.metric.as_str().into()));
            needed.metrics.sort_unstable();
        }
        let mut members = Vec::new().into_iter();
        loop {
            if members.as_slice().is_empty() {
                members = selected.next().await?.into_iter();
            }
            let next = members.as_slice().iter().take(STEP_DEVICES_MAX);
            let devices = Vec::from_iter(next.map(|member: &Member| member.id.clone()));
            if devices.is_empty() {
                return Ok(LatestPage::Whole(found, false));
            }
            let values = self.points.read_latest(LatestScan { devices, ..needed.clone() }).await?;
            if values.is_empty()
                && let Some(member) = members.next()
                && self.wide_device_passes(query, &member.id).await?
            {
                if !found.is_empty() {
                    return Ok(LatestPage::Whole(found, true));
                }
                let parts = query.parts(member.id.clone());
                return Ok(LatestPage::InParts(member, parts));
            }
            for (mut latest, member) in values.into_iter().zip(members.by_ref()) {
                let passes = query.conditions.iter().all(|condition| condition.holds(&latest));
                latest.retain(|one| shown.wants(&one.metric));
                if passes && (query.metrics.is_empty() || !latest.is_empty()) {
                    if found.len() == limit || bytes >= PAGE_BYTES_MAX {
                        return Ok(LatestPage::Whole(found, true));
                    }
                    latest.shrink_to_fit();
                    bytes += member.bytes() + latest.iter().map(Latest::bytes).sum::<usize>();
                    found.push((member, latest));
                }
            }
        }
    }

    async fn wide_device_passes(
        &self,
        query: &LatestQuery,
        id: &Arc<str>,
    ) -> Result<bool, QueryError> {
        let shown = query.scan(vec![id.clone()]);
        for condition in &query.conditions {
            let one =
                LatestScan { metrics: vec![condition.metric.as_str().into()], ..shown.clone() };
            if !condition.holds(&self.points.read_latest(one).await?.concat()) {
                return Ok(false);
            }
        }
        let has_any = |all: Vec<(Arc<str>, _)>| all.iter().any(|(name, _)| shown.wants(name));
        Ok(query.metrics.is_empty() || has_any(self.points.latest_times(id).await?))
    }

    /// The next values, which may be none before the end. It takes the memory of one step.
    pub async fn next_part(&self, parts: &mut Parts) -> Result<Option<Vec<Latest>>, QueryError> {
        // Read each time, so that a slow client holds no list of names.
        let mut names = self.points.metric_names(parts.scan.devices.clone()).await?.concat();
        names.retain(|name| *name > parts.after && parts.scan.wants(name));
        loop {
            names.truncate(parts.width);
            let Some(last) = names.last() else { return Ok(None) };
            let mut scan = LatestScan { metrics: names.clone(), ..parts.scan.clone() };
            if names.len() <= PART_METRICS_MIN {
                scan.bytes_max = usize::MAX;
            }
            let Some(values) = self.points.read_latest(scan).await?.pop() else {
                parts.width = PART_METRICS_MIN.max(names.len() / 8);
                continue;
            };
            let bytes = 1 + values.iter().map(Latest::bytes).sum::<usize>();
            let fitting = (names.len() * (PAGE_BYTES_MAX * 3 / 4) / bytes).min(8 * names.len());
            (parts.after, parts.width) = (last.clone(), fitting.max(PART_METRICS_MIN));
            return Ok(Some(values));
        }
    }
}
