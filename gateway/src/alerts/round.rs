//! Judging some devices: which of their alerts need a look, and what is stored of the findings.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::{CatalogChange, Error, Latest, LatestScan, Partial, Points};

use super::filter::{Coverage, LATE, Rules};
use super::look::{Found, Look, Request, spanning};
use super::rule::Rule;
use super::service::Alerts;
use super::values::Values;
use crate::base::limits::PAGE_BYTES_MAX;
use crate::base::time::{self, SECOND};
use crate::store::alerts::imports::Import;
use crate::store::alerts::marks::{Mark, Subject};
use crate::store::alerts::notices::{Channel, Queue};
use crate::store::alerts::{Incident, Stage, State, Watch};
use crate::store::tags;

const LOOKS_IN_FLIGHT: usize = 16;
/// After a change of state, since writes that were under way, or at other gateways, went by the old one.
const LOOKS_AGAIN_AFTER: [i64; 4] = [SECOND / 2, 3 * SECOND / 2, 4 * SECOND, 30 * SECOND];
const USUAL_PATIENCE: i64 = 2 * SECOND;

/// An alert and a device that is about to fire, fires, or has just done so.
#[derive(Clone, Copy)]
pub struct Watched {
    pub watch: Watch,
    pub due: i64,
    pub changed: i64,
    patience: i64,
}

/// By alert.
pub type Watches = BTreeMap<Arc<str>, Watched>;

pub struct Device {
    pub id: Arc<str>,
    /// Each after the time at which its write arrived.
    pub marks: Vec<(i64, Mark)>,
    pub watches: Watches,
}

/// A look that is to be taken. `device` is a place in the round.
struct Task<'a> {
    device: usize,
    alert: Arc<str>,
    rule: Option<&'a Rule>,
    request: Request,
    patience: i64,
}

impl Watched {
    /// One that is due.
    pub fn new(watch: Watch, now: i64) -> Self {
        Self { watch, due: now, changed: now, patience: USUAL_PATIENCE }
    }
}

impl Device {
    fn has_changed(&self) -> bool {
        self.marks.iter().any(|(_, mark)| mark.subject == Subject::Device)
    }
}

/// The larger the write, the likelier is a backlog behind it, and the longer the next takes to arrive.
fn patience(points: u64) -> i64 {
    if points < 100 { USUAL_PATIENCE } else { 5 * SECOND }
}

/// Shows `visit` each device's place, and its latest values of `metrics`, which are sorted.
pub async fn each_latest(
    points: &dyn Points,
    devices: &[Arc<str>],
    metrics: &[Arc<str>],
    mut visit: impl FnMut(usize, &[Latest]) + Send,
) -> Result<(), Error> {
    let (mut done, mut is_wide) = (0, false);
    while done < devices.len() && !metrics.is_empty() {
        let (count, bytes_max) = if is_wide { (1, usize::MAX) } else { (1024, PAGE_BYTES_MAX) };
        let some = LatestScan::new(devices[done..].iter().take(count).cloned().collect());
        let (metrics, partial) = (metrics.into(), Some(Partial::default()));
        let answers =
            points.read_latest(LatestScan { metrics, bytes_max, partial, ..some }).await?;
        is_wide = answers.is_empty();
        for values in answers {
            visit(done, &values);
            done += 1;
        }
    }
    Ok(())
}

/// Brings the incidents and the watches of `devices` up to date, in the store and in the filter.
pub async fn judge(
    alerts: &Alerts,
    rules: &Arc<Rules>,
    devices: &mut [Device],
) -> Result<(), Error> {
    note_imports(alerts, devices).await?;
    let coverages = coverages(alerts, rules, devices).await?;
    let passing = passing_rules(alerts, rules, devices, &coverages).await?;
    // Before any read, so that nothing counts as held beyond what the read has seen.
    let (now, outages) = (time::now(), alerts.filter.uptime.outages());
    let (mut tasks, mut ids) = (Vec::new(), Vec::new());
    for (place, device) in devices.iter().enumerate() {
        let before = tasks.len();
        add_tasks(rules, (place, device), &coverages[place], &passing[place], now, &mut tasks);
        ids.extend((tasks.len() > before).then(|| device.id.clone()));
    }
    if tasks.is_empty() {
        return Ok(());
    }
    let known = alerts.queries.points.devices_by_id(ids).await?.into_iter().flatten();
    let last_seen = HashMap::from_iter(known.map(|device| (device.id, device.last_seen)));

    let mut looks = Vec::new();
    for Task { device: place, alert, rule, request, patience } in tasks {
        let (id, watches) = (&devices[place].id, &devices[place].watches);
        let (points, partial) = (&*alerts.queries.points, Some(Partial::default()));
        let look = Look {
            queries: &alerts.queries,
            catalog: &*alerts.engine,
            values: Values { points, device: id.clone(), partial },
            outages: &outages,
            alert: alert.clone(),
            last_seen: last_seen.get(id).copied(),
            patience,
            now,
            found: Found::default(),
        };
        let old = watches.get(&alert).map(|watched| watched.watch);
        looks.push(async move {
            let found = match Box::pin(look.run(rule, old, request)).await {
                // One device's damage must not hold up the others.
                Err(error @ (Error::Damaged(_) | Error::Lost(_))) => {
                    tracing::error!(%alert, "a device cannot be judged: {error}");
                    let due = old.map(|_| now + 60 * SECOND);
                    Found { watch: old.unwrap_or_default(), due, changes: Vec::new() }
                }
                found => found?,
            };
            Ok::<_, Error>((place, alert, patience, found))
        });
    }
    let findings: Vec<_> =
        stream::iter(looks).buffer_unordered(LOOKS_IN_FLIGHT).try_collect().await?;

    let mut steps = Steps::default();
    for (place, alert, patience, Found { watch, due, changes }) in findings {
        let Device { id, watches, .. } = &mut devices[place];
        let old = watches.remove(&alert);
        let old_stage = old.map_or(Stage::Idle, |old| old.watch.stage);
        // Whether a silence is near makes no difference to the filter.
        let is_silence = rules.place(&alert).is_some_and(|it| rules.all[it].threshold().is_none());
        let has_changed = !changes.is_empty() || watch.stage != old_stage && !is_silence;
        let changed = if has_changed { now } else { old.map_or(0, |old| old.changed) };
        let again = LOOKS_AGAIN_AFTER.iter().map(|after| changed + after).find(|time| *time > now);
        let due = due.into_iter().chain(again.filter(|_| watch.stage != Stage::Pending)).min();
        let new = due.map(|due| Watched { watch, due, changed, patience });
        if new.map(|it| it.watch) != old.map(|it| it.watch) {
            steps.watches.push(Watch::change(&alert, id, new.as_ref().map(|it| &it.watch)));
        }
        watches.extend(new.map(|new| (alert, new)));
        for (old, new) in changes {
            steps.add(alerts, old.as_ref(), &new, now).await?;
        }
    }
    for Device { id, watches, .. } in devices {
        let placed = watches.iter().filter_map(|(alert, it)| Some((rules.place(alert)?, it.watch)));
        alerts.filter.set_watches(rules, id, placed.collect());
    }
    let Steps { notices, incidents, watches, fired, announced } = steps;
    alerts.write_in_order([notices, incidents, watches]).await?;
    alerts.metrics.incidents.inc_by(fired);
    if !announced.is_empty() {
        alerts.queued.send_modify(|all| {
            announced.into_iter().for_each(|it| *all.entry(it).or_default() += 1)
        });
    }
    Ok(())
}

async fn note_imports(alerts: &Alerts, devices: &[Device]) -> Result<(), Error> {
    let mut imports = Vec::new();
    for Device { id, marks, .. } in devices {
        let marks = marks.iter().filter(|(_, mark)| mark.subject == Subject::Import);
        let each = marks.map(|(arrival, mark)| Import { arrival: *arrival, newest: mark.last });
        imports.extend(each.reduce(Import::join).map(|import| (&**id, import)));
    }
    Import::note(&*alerts.engine, imports).await
}

async fn coverages(
    alerts: &Alerts,
    rules: &Arc<Rules>,
    devices: &[Device],
) -> Result<Vec<Arc<Coverage>>, Error> {
    let (mut known, mut missing) = (Vec::new(), Vec::new());
    for device in devices {
        // A survey has read the tags after they were remembered.
        let is_surveyed = device.marks.iter().any(|it| matches!(it.1.subject, Subject::Alert(_)));
        let is_stale = device.has_changed() || is_surveyed;
        let coverage = alerts.filter.coverage(rules, &device.id).filter(|_| !is_stale);
        missing.extend(coverage.is_none().then_some(&*device.id));
        known.push(coverage);
    }
    let mut tags = Vec::new().into_iter();
    if !rules.tag_keys.is_empty() && !missing.is_empty() {
        tags = tags::of_each(&*alerts.engine, &missing).await?.into_iter();
    }
    let mut cover = |id| alerts.filter.cover(rules, id, &tags.next().unwrap_or_default());
    Ok(known
        .into_iter()
        .zip(devices)
        .map(|(known, it)| known.unwrap_or_else(|| cover(&it.id)))
        .collect())
}

/// For each device whose tags have changed, the rules whose condition its latest values pass.
async fn passing_rules(
    alerts: &Alerts,
    rules: &Rules,
    devices: &[Device],
    coverages: &[Arc<Coverage>],
) -> Result<Vec<Vec<usize>>, Error> {
    let is_asked =
        |place: &usize| devices[*place].has_changed() && !coverages[*place].rules.is_empty();
    let places = Vec::from_iter((0..devices.len()).filter(is_asked));
    let ids = Vec::from_iter(places.iter().map(|place| devices[*place].id.clone()));
    let mut passing = vec![Vec::new(); devices.len()];
    let visit = |index: usize, values: &[Latest]| {
        let passes =
            |rule: &usize| rules.all[*rule].threshold().is_some_and(|it| it.when.holds(values));
        passing[places[index]] =
            coverages[places[index]].rules.iter().copied().filter(passes).collect();
    };
    each_latest(&*alerts.queries.points, &ids, &rules.metrics, visit).await?;
    Ok(passing)
}

fn add_tasks<'a>(
    rules: &'a Rules,
    (place, device): (usize, &Device),
    coverage: &Coverage,
    passing: &[usize],
    now: i64,
    tasks: &mut Vec<Task<'a>>,
) {
    let mut add = |alert: &Arc<str>, rule, request, patience| {
        tasks.push(Task { device: place, alert: alert.clone(), rule, request, patience });
    };
    for alert in device.watches.keys() {
        if rules.place(alert).is_none_or(|rule| coverage.rules.binary_search(&rule).is_err()) {
            add(alert, None, Request::default(), USUAL_PATIENCE);
        }
    }
    for &number in &coverage.rules {
        let (rule, mut request) = (&rules.all[number], Request::default());
        let (watched, threshold) = (device.watches.get(&rule.name), rule.threshold());
        let mut is_asked = watched.is_some_and(|watched| watched.due <= now);
        let mut longest = None;
        for (arrival, mark) in &device.marks {
            let earliest =
                |time: Option<i64>| Some(time.map_or(mark.first, |it| it.min(mark.first)));
            match (&mark.subject, threshold) {
                (Subject::Alert(name), _) if *name == rule.name => {
                    request.selected = earliest(request.selected);
                }
                (Subject::Device, _)
                    if threshold.is_none() || watched.is_some() || passing.contains(&number) =>
                {
                    request.selected = earliest(request.selected);
                }
                (Subject::Silence, None)
                    if watched.is_some_and(|it| it.watch.stage == Stage::Firing) =>
                {
                    request.heard = earliest(request.heard);
                }
                (Subject::Metric(metric), Some(threshold)) if *metric == threshold.metric => {
                    let stage = watched.map_or(Stage::Idle, |watched| watched.watch.stage);
                    let [low, high] = threshold.steady_numbers(stage == Stage::Firing);
                    let is_steady = low < mark.values[0] && mark.values[1] < high;
                    let is_next = watched.is_none_or(|watched| mark.first > watched.watch.through);
                    if is_next && (is_steady || stage == Stage::Pending) {
                        continue;
                    }
                    let is_late = arrival - mark.last > LATE;
                    longest = longest.max(is_late.then(|| patience(mark.points)));
                    let range = if is_late { &mut request.late } else { &mut request.timely };
                    *range = Some(spanning(*range, [mark.first, mark.last]));
                }
                _ => continue,
            }
            is_asked = true;
        }
        if is_asked {
            let patience = longest.or(watched.map(|watched| watched.patience));
            add(&rule.name, Some(rule), request, patience.unwrap_or(USUAL_PATIENCE));
        }
    }
}

/// A shared store may keep any part of a write that fails. In this order, what is missing is found again.
#[derive(Default)]
struct Steps {
    notices: Vec<CatalogChange>,
    /// The entries by which a look knows them.
    incidents: Vec<CatalogChange>,
    watches: Vec<CatalogChange>,
    fired: u64,
    /// The alerts that have new notices.
    announced: HashSet<String>,
}

impl Steps {
    async fn add(
        &mut self,
        alerts: &Alerts,
        old: Option<&Incident>,
        new: &Incident,
        now: i64,
    ) -> Result<(), Error> {
        let [by_time, by_device, firing] = new.put();
        self.notices.extend([by_time, firing]);
        self.incidents.push(by_device);
        self.fired += u64::from(old.is_none());
        let entries = alerts.entries.borrow().clone();
        let is_news = old.map(Incident::state) != Some(new.state());
        let Some(entry) = entries.get(&new.alert).filter(|_| is_news) else { return Ok(()) };
        for channel in Channel::ALL.into_iter().filter(|it| entry.address(*it).is_some()) {
            let queue = Queue { alert: new.alert.clone(), channel };
            self.announced.insert(new.alert.clone());
            if new.state() == State::Firing {
                self.notices.extend(old.map(|_| queue.remove(new.id, State::Resolved)));
                self.notices.push(queue.put(new));
            } else if entry.is_muted(now)
                && (old.is_none() || queue.has_firing(&*alerts.engine, new.id).await?)
            {
                self.notices.push(queue.remove(new.id, State::Firing));
            } else {
                let start = Incident { end: None, ..new.clone() };
                self.notices.extend(old.is_none().then(|| queue.put(&start)));
                self.notices.push(queue.put(new));
            }
        }
        Ok(())
    }
}
