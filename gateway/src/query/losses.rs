//! Meeting the store's losses before an answer begins, while a failure can still name them.

use std::ops::Range;
use std::sync::Arc;

use saltline_engine::{Gap, Partial};

use super::{Queries, QueryError, Selection};
use crate::base::time;

impl Queries {
    /// Fails if `selection` may have lost points in `times`. With `partial`, it notes them there instead.
    pub async fn check_losses(
        &self,
        selection: &Selection,
        times: &Range<i64>,
        partial: Option<&Partial>,
    ) -> Result<(), QueryError> {
        meet(self.gaps(selection, times).await?, partial)
    }

    /// The same for the devices that a loss may have taken whole, which no list has.
    pub async fn check_vanished(
        &self,
        selection: &Selection,
        partial: Option<&Partial>,
    ) -> Result<(), QueryError> {
        meet(self.first_gaps(selection, &(0..i64::MAX), true).await?, partial)
    }

    /// The first of them. One with an empty id stands for any device.
    pub(super) async fn gaps(
        &self,
        selection: &Selection,
        times: &Range<i64>,
    ) -> Result<Vec<Gap>, QueryError> {
        self.first_gaps(selection, times, false).await
    }

    async fn first_gaps(
        &self,
        selection: &Selection,
        times: &Range<i64>,
        only_vanished: bool,
    ) -> Result<Vec<Gap>, QueryError> {
        let start = times.start.max(self.retention.oldest_kept(time::now()));
        let overlaps = |lost: &Range<i64>| lost.start.max(start) < lost.end.min(times.end);
        let mut gaps = Vec::new();
        for loss in self.admin.losses().into_iter().filter(|loss| overlaps(&loss.times)) {
            let gap = |device: &Arc<str>, times: &Range<i64>| Gap {
                loss: loss.id,
                device: device.clone(),
                times: times.clone(),
            };
            let Some(named) = &loss.devices else {
                let any = selection.ids.is_empty().then(Arc::default);
                let lost = selection.ids.iter().chain(&any).map(|id| gap(id, &loss.times));
                gaps.extend(self.unlisted(lost.collect(), only_vanished).await?);
                continue;
            };
            for some in named.chunks(Partial::GAPS_MAX) {
                let mut lost = Vec::new();
                for (id, times) in some {
                    if selection.admits_id(id) && overlaps(times) {
                        lost.push(gap(id, times));
                    }
                }
                if !lost.is_empty() && gaps.len() < Partial::GAPS_MAX {
                    let lost = self.unlisted(lost, only_vanished).await?;
                    let ids = lost.iter().map(|gap| gap.device.clone()).collect();
                    let passing = self.passing(selection, ids).await?;
                    gaps.extend(lost.into_iter().zip(passing).filter(|one| one.1).map(|one| one.0));
                }
            }
        }
        gaps.truncate(Partial::GAPS_MAX);
        Ok(gaps)
    }

    /// With `only_vanished`, it leaves out the gaps of devices that are still listed.
    async fn unlisted(
        &self,
        mut gaps: Vec<Gap>,
        only_vanished: bool,
    ) -> Result<Vec<Gap>, QueryError> {
        if only_vanished {
            let ids = gaps.iter().map(|gap| gap.device.clone()).collect();
            let mut devices = self.points.devices_by_id(ids).await?.into_iter();
            gaps.retain(|_| devices.next().flatten().is_none());
        }
        Ok(gaps)
    }
}

fn meet(gaps: Vec<Gap>, partial: Option<&Partial>) -> Result<(), QueryError> {
    match partial {
        Some(partial) => gaps.into_iter().for_each(|gap| partial.note(gap)),
        None if gaps.is_empty() => {}
        None => return Err(QueryError::Lost(gaps)),
    }
    Ok(())
}
