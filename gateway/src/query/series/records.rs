//! Reading what the store has of devices, a few at a time.

use std::sync::Arc;

use futures_util::TryStreamExt;
use saltline_engine::{Catalog, Cell, Error, Latest, LatestScan, Order, Partial, Points, Scan};

use super::layout::{Kind, Record};
use crate::base::limits::PAGE_BYTES_MAX;
use crate::store::{claims, keys, tags};

const STEP_DEVICES_MAX: usize = 512;
const OUTAGE_POINTS_MAX: usize = 10_000;
const STEP_METRICS: usize = 50_000;

type Metrics = Vec<(Arc<str>, Kind)>;

pub struct Records {
    /// Without those that have expired.
    pub points: Arc<dyn Points>,
    pub catalog: Arc<dyn Catalog>,
}

impl Records {
    /// `ids` are sorted, and with `are_neighbours` no other device lies between them.
    ///
    /// Also returns how many to read next, which follows the number of their metrics.
    pub async fn read(
        &self,
        ids: &[Arc<str>],
        are_neighbours: bool,
    ) -> Result<(Vec<Record>, usize), Error> {
        let Some((first, last)) = ids.first().zip(ids.last()) else { return Ok((Vec::new(), 1)) };
        let (catalog, names) = (&*self.catalog, Vec::from_iter(ids.iter().map(|id| &**id)));
        let metrics = self.metrics(ids).await?;
        // Most fleets have no tags or no claims, which one look shows for all of them.
        let has_any = |from: Vec<u8>, to: Vec<u8>| async move {
            let found = catalog.catalog_scan(from..keys::under(&to).end, Order::Ascending, 1);
            Ok::<_, Error>(!found.await?.is_empty())
        };
        let tags = if are_neighbours {
            tags::of_neighbours(catalog, &names).await?
        } else if has_any(keys::tag(first, ""), keys::tag(last, "")).await? {
            tags::of_each(catalog, &names).await?
        } else {
            Vec::new()
        };
        let origins = if has_any(keys::claims(first), keys::claims(last)).await? {
            claims::origins(catalog, &names).await?
        } else {
            Vec::new()
        };

        let widest = metrics.iter().map(Vec::len).max();
        let next = STEP_METRICS / widest.unwrap_or(0).max(1);
        let (mut tags, mut origins) = (tags.into_iter(), origins.into_iter());
        let records = ids.iter().zip(metrics).map(|(id, metrics)| Record {
            id: id.clone(),
            metrics,
            tags: tags.next().unwrap_or_default(),
            origins: origins.next().unwrap_or_default(),
        });
        Ok((records.collect(), next.clamp(1, 16 * ids.len()).min(STEP_DEVICES_MAX)))
    }

    async fn metrics(&self, ids: &[Arc<str>]) -> Result<Vec<Metrics>, Error> {
        let mut all = Vec::new();
        while let rest @ [first, ..] = &ids[all.len()..] {
            let some = self.points.read_latest(scan(rest, Vec::new(), PAGE_BYTES_MAX)).await?;
            if some.is_empty() {
                all.push(self.metrics_of_large(first).await?);
            }
            for (id, latest) in rest.iter().zip(some) {
                let mut metrics = kinds(&latest);
                for (one, (_, kind)) in latest.iter().zip(&mut metrics) {
                    if is_outage(&one.value) && self.had_number(id, one).await? {
                        *kind = Kind::Number;
                    }
                }
                all.push(metrics);
            }
        }
        Ok(all)
    }

    /// Whether a number is among the metric's last values.
    async fn had_number(&self, id: &Arc<str>, latest: &Latest) -> Result<bool, Error> {
        let (metrics, partial) = (vec![latest.metric.clone()], Some(Partial::default()));
        let scan = Scan {
            metrics,
            partial,
            limit: Some(OUTAGE_POINTS_MAX),
            ..Scan::new(id.clone(), 0..latest.time)
        };
        let (mut chunks, mut points) = (self.points.scan(scan), 0);
        while points < OUTAGE_POINTS_MAX
            && let Some(chunk) = chunks.try_next().await?
        {
            let mut values = chunk.columns.iter().flat_map(|column| column.values.iter().rev());
            if let Some(value) = values.find(|value| !is_outage(value)) {
                return Ok(value.as_f64().is_some());
            }
            points += chunk.len();
        }
        Ok(false)
    }

    /// For a device whose values are too large to read together.
    async fn metrics_of_large(&self, id: &Arc<str>) -> Result<Metrics, Error> {
        let names = self.points.latest_times(id).await?;
        let (mut left, mut metrics, mut count) = (&names[..], Vec::new(), 1);
        while !left.is_empty() {
            let wanted = Vec::from_iter(left.iter().take(count).map(|(name, _)| name.clone()));
            let (asked, bytes_max) =
                (wanted.len(), if count == 1 { usize::MAX } else { PAGE_BYTES_MAX });
            let mut found =
                self.points.read_latest(scan(std::slice::from_ref(id), wanted, bytes_max)).await?;
            if found.is_empty() && count > 1 {
                count /= 2;
            } else {
                metrics.extend(kinds(&found.pop().unwrap_or_default()));
                (left, count) = (&left[asked..], 2 * asked);
            }
        }
        Ok(metrics)
    }
}

fn scan(ids: &[Arc<str>], metrics: Vec<Arc<str>>, bytes_max: usize) -> LatestScan {
    LatestScan {
        metrics,
        bytes_max,
        partial: Some(Partial::default()),
        ..LatestScan::new(ids.to_vec())
    }
}

/// What sensors send in place of a number.
fn is_outage(value: &Cell<impl AsRef<str>>) -> bool {
    let words = ["unavailable", "unknown", "offline", "error", "fault", "none", "nan", "n/a"];
    matches!(value, Cell::Text(text) if words.iter().any(|word| word.eq_ignore_ascii_case(text.as_ref())))
}

fn kinds(latest: &[Latest]) -> Metrics {
    latest.iter().map(|one| (one.metric.clone(), Kind::of(one))).collect()
}
