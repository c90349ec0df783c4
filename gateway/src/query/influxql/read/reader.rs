//! Running a plan: its subqueries, or else each of its measurements.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use saltline_engine::{Gap, Partial};

use super::feed::{Feed, Reading};
use super::merge::merge;
use super::scan::scan_each;
use super::selection::Selection;
use super::{latest, summaries};
use crate::query::influxql::compute::{Collected, Collector, Consumer, Projection, Stage};
use crate::query::influxql::error::Result;
use crate::query::influxql::plan::{Origin, Plan};
use crate::query::influxql::session::Session;
use crate::query::series::{Matcher, Part, Scope, TELEMETRY, Tables, TagFilter};
use crate::query::{self, QueryError};

/// Hands the plan's series to `next`, and finishes it.
pub fn read(
    session: &Session,
    plan: Arc<Plan>,
    next: Box<dyn Consumer>,
) -> BoxFuture<'_, Result<()>> {
    let stage = Stage::new(plan.clone(), next, &session.memory);
    async move {
        match &plan.origin {
            Origin::Measurements(..) => read_measurements(session, &plan, stage).await,
            Origin::Subqueries(inner) if inner.len() == 1 => {
                let projection = Projection::new(&inner[0], plan.clone(), Box::new(stage));
                read(session, inner[0].clone(), Box::new(projection)).await
            }
            Origin::Subqueries(inner) => read_subqueries(session, &plan, inner, stage).await,
        }
    }
    .boxed()
}

async fn read_subqueries(
    session: &Session,
    plan: &Arc<Plan>,
    inner: &[Arc<Plan>],
    mut stage: Stage,
) -> Result<()> {
    let all =
        Arc::new(Mutex::new(Collected { series: Vec::new(), memory: session.memory.share() }));
    for one in inner {
        let projection = Projection::new(one, plan.clone(), Box::new(Collector(all.clone())));
        read(session, one.clone(), Box::new(projection)).await?;
    }
    let (keys, is_descending) = (plan.group_by.len(), plan.is_descending);
    let replay = move || {
        let Collected { series, .. } = &mut *all.lock();
        series.sort_by(|one, other| {
            let order = (&one.0, &one.1[..keys]).cmp(&(&other.0, &other.1[..keys]));
            if is_descending { order.reverse() } else { order }
        });
        for (name, tags, rows) in series.drain(..) {
            stage.begin(&name, &tags)?;
            stage.take(rows)?;
        }
        stage.finish()
    };
    session.compute(replay).await
}

async fn read_measurements(session: &Session, plan: &Arc<Plan>, stage: Stage) -> Result<()> {
    let Origin::Measurements(measurements, filter) = &plan.origin else { return Ok(()) };
    let stage = Arc::new(Mutex::new(stage));
    for number in (0..measurements.len()).take_while(|_| !plan.times.is_empty()) {
        let at = if plan.is_descending { measurements.len() - 1 - number } else { number };
        let (name, scope) = measurements[at].clone();
        let gaps = gaps_in(session, plan, &name, &scope).await?;
        let (tables, memory) = (session.index.current().await?, session.memory.share());
        let (own, filter) = (plan.clone(), filter.clone());
        let select = move || {
            let wanted = (&name, &scope, &filter);
            check_losses(gaps, wanted, &tables)?;
            Ok(Reading { selection: Selection::new(&own, wanted, &tables, memory)?, plan: own })
        };
        let mut feed = Feed::new(session, session.compute(select).await?, stage.clone());
        read_series(&mut feed).await?;
        feed.flush().await?;
    }
    session.compute(move || stage.lock().finish()).await
}

async fn read_series(feed: &mut Feed<'_>) -> Result<()> {
    let reading = feed.reading.clone();
    let Reading { plan, selection } = &*reading;
    let mut sources = &selection.sources[..];
    if latest::can_answer(plan) {
        return latest::read(feed, sources).await;
    } else if summaries::can_answer(plan) {
        return summaries::read(feed, sources).await;
    } else if !plan.needs_order() {
        return scan_each(feed, sources).await;
    }
    while !sources.is_empty() {
        // The series that are each a group, and then the first group of several.
        let pair = sources.windows(2).position(|pair| selection.are_of_one_group(pair[0], pair[1]));
        let (single, rest) = sources.split_at(pair.unwrap_or(sources.len()));
        let count =
            rest.iter().take_while(|&&one| selection.are_of_one_group(rest[0], one)).count();
        scan_each(feed, single).await?;
        merge(feed, &rest[..count]).await?;
        sources = &rest[count..];
    }
    Ok(())
}

/// Without those of devices that have metrics, and none of this measurement.
async fn gaps_in(session: &Session, plan: &Plan, name: &str, scope: &Scope) -> Result<Vec<Gap>> {
    let devices = query::Selection { prefix: scope.prefix().into(), ..query::Selection::default() };
    let gaps = session.queries.gaps(&devices, &plan.times).await?;
    if name == TELEMETRY || gaps.len() == Partial::GAPS_MAX {
        return Ok(gaps);
    }
    let (start, mut kept) = (format!("{name}."), Vec::new());
    for gap in gaps {
        let metrics = session.queries.points.metric_names(vec![gap.device.clone()]).await?.concat();
        // A long name is cut short, and may have lost the end of its measurement.
        let may_be_of_it = |metric: &Arc<str>| metric.starts_with(&start) || metric.contains('~');
        if metrics.is_empty() || metrics.iter().any(may_be_of_it) {
            kept.push(gap);
        }
    }
    Ok(kept)
}

/// A loss may have taken a device's series from the index too. So it counts unless the device still has the
/// measurement, and the condition rules out all its series there.
fn check_losses(
    mut gaps: Vec<Gap>,
    (name, scope, filter): (&Arc<str>, &Scope, &TagFilter),
    tables: &Tables,
) -> Result<()> {
    if (1..Partial::GAPS_MAX).contains(&gaps.len()) {
        let damaged = foldhash::HashSet::from_iter(
            gaps.iter().filter_map(|gap| tables.symbols.find(&gap.device)),
        );
        let (mut listed, mut chosen) = (foldhash::HashSet::default(), foldhash::HashSet::default());
        let mut matcher = Matcher::new(filter, &tables.symbols);
        for part in tables.parts(scope).filter(|part| part.measurement() == &**name) {
            let is_damaged = |id: &u32| damaged.contains(id);
            listed.extend(part.rows().map(|row| row[Part::ID]).filter(is_damaged));
            chosen.extend(matcher.rows(part).map(|(row, _)| row[Part::ID]).filter(is_damaged));
        }
        let is_ruled_out = |id| listed.contains(&id) && !chosen.contains(&id);
        gaps.retain(|gap| !tables.symbols.find(&gap.device).is_some_and(is_ruled_out));
    }
    if gaps.is_empty() { Ok(()) } else { Err(QueryError::Lost(gaps).into()) }
}
