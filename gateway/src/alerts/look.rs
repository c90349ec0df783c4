//! Judging one alert for one device from what is stored. Doing it twice changes nothing.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use saltline_engine::{Catalog, Error};

use super::filter::LATE;
use super::judge::{Judge, Span};
use super::rule::{Rule, Test, Threshold};
use super::uptime::Outages;
use super::values::Values;
use crate::base::time::SECOND;
use crate::query::Queries;
use crate::store::alerts::imports::Import;
use crate::store::alerts::{Ending, Incident, PutOff, Stage, Watch, history};

/// How long points that land behind newer ones can put off their judgement.
const PUT_OFF_MAX: i64 = 60 * SECOND;
/// How long after an outage a held value waits for what its device has kept meanwhile.
const CATCH_UP_MAX: i64 = 30 * SECOND;
/// How long an incident whose value has lapsed waits for the points that tell its true end.
const LAPSE_WATCHED_FOR: i64 = 7 * 86_400 * SECOND;
/// A note of an import may lag behind the import by this much.
const IMPORT_LAG_MAX: i64 = 10 * SECOND;
const FIRING_LOOK_EVERY: i64 = 600 * SECOND;

/// What marks have asked for.
#[derive(Default)]
pub struct Request {
    /// The first and last time of points that came in time, and of those that came late.
    pub timely: Option<[i64; 2]>,
    pub late: Option<[i64; 2]>,
    /// From when on the alert selects the device, or has its present rule.
    pub selected: Option<i64>,
    /// The first arrival that ends a silence.
    pub heard: Option<i64>,
}

pub struct Look<'a> {
    pub catalog: &'a dyn Catalog,
    pub queries: &'a Queries,
    pub values: Values<'a>,
    pub outages: &'a Outages,
    pub alert: Arc<str>,
    pub last_seen: Option<i64>,
    /// How long a device that sends late points may pause before its last value counts as held.
    pub patience: i64,
    pub now: i64,
    pub found: Found,
}

#[derive(Default)]
pub struct Found {
    pub watch: Watch,
    /// When to look again if no mark comes.
    pub due: Option<i64>,
    /// Each incident that has changed, after what it was.
    pub changes: Vec<(Option<Incident>, Incident)>,
}

/// Spans that have ended and yet begin no incident.
#[derive(Default)]
struct Exemptions {
    /// Those within these times were imported.
    imported: Range<i64>,
    /// The last time of a backlog that is still arriving. What seems to hold from there has only a gap behind it.
    backlog_end: Option<i64>,
}

impl Exemptions {
    fn covers(&self, span: &Span) -> bool {
        let Some((until, _)) = span.end else { return false };
        self.imported.contains(&span.since) && self.imported.contains(&until)
            || self.backlog_end.is_some_and(|time| (span.since..until).contains(&time))
    }
}

/// The least range that has both.
pub fn spanning(range: Option<[i64; 2]>, [first, last]: [i64; 2]) -> [i64; 2] {
    range.map_or([first, last], |[start, end]| [start.min(first), end.max(last)])
}

impl Look<'_> {
    /// Without a rule, the alert is gone or no longer selects the device.
    pub async fn run(
        mut self,
        rule: Option<&Rule>,
        old: Option<Watch>,
        request: Request,
    ) -> Result<Found, Error> {
        self.found.watch =
            Watch { rule: rule.map_or(0, |it| it.digest), ..old.unwrap_or_default() };
        let Some(rule) = rule else {
            self.found.watch = Watch { through: self.now, ..Watch::default() };
            return self.retire().await.map(|()| self.found);
        };
        if old.is_some_and(|old| old.rule != rule.digest) {
            let metric = rule.threshold().map(|threshold| &*threshold.metric);
            if self.firing().await?.0.is_some_and(|incident| incident.metric.as_deref() != metric) {
                self.found.watch =
                    Watch { rule: rule.digest, through: self.now, ..Watch::default() };
                return self.retire().await.map(|()| self.found);
            }
            self.found.watch.through = self.found.watch.through.max(rule.saved);
        }
        match &rule.test {
            Test::Value(threshold) => {
                self.condition(rule, threshold, old.is_some(), request).await?
            }
            Test::Silence(length) => self.silence(rule, *length, old, request.heard).await?,
        }
        Ok(self.found)
    }

    /// The incident that fires, and the end of the one before.
    async fn firing(&self) -> Result<(Option<Incident>, Option<i64>), Error> {
        let found = history::from(self.catalog, &self.alert, &self.values.device, i64::MAX).await;
        found.map(|(mut firing, before)| (firing.pop(), before))
    }

    async fn retire(&mut self) -> Result<(), Error> {
        if let (Some(incident), _) = self.firing().await? {
            self.remove(incident);
        }
        Ok(())
    }

    fn remove(&mut self, incident: Incident) {
        let mut ended = incident.ended(self.now, Ending::Removed);
        // It goes with the device's points.
        ended.value.take_if(|_| self.last_seen.is_none());
        self.found.changes.push((Some(incident), ended));
    }

    /// The last import into the device, if that was after the rule was saved.
    async fn import(&self, rule: &Rule) -> Result<Option<Import>, Error> {
        let import = Import::of(self.catalog, &self.values.device).await?;
        Ok(import.filter(|import| import.arrival >= rule.saved && self.last_seen.is_some()))
    }

    /// That import, if the device's newest point may be one of its own.
    async fn newest_import(&self, rule: &Rule) -> Result<Option<Import>, Error> {
        let import = self.import(rule).await?;
        Ok(import.filter(|it| self.may_be_running(it) || Some(it.newest) >= self.last_seen))
    }

    fn may_be_running(&self, import: &Import) -> bool {
        self.now - import.arrival < IMPORT_LAG_MAX
    }

    /// Whether the alert, a tag or a token names the device.
    async fn is_named(&self, rule: &Rule) -> Result<bool, Error> {
        Ok(!rule.selection.ids.is_empty() || self.queries.is_expected(&self.values.device).await?)
    }

    async fn silence(
        &mut self,
        rule: &Rule,
        length: i64,
        old: Option<Watch>,
        heard: Option<i64>,
    ) -> Result<(), Error> {
        let (device, now) = (self.values.device.clone(), self.now);
        let noticed = old.filter(|old| old.stage != Stage::Idle).map(|old| old.through);
        let import = self.newest_import(rule).await?;
        let start = match import {
            Some(import) => noticed.unwrap_or(import.arrival),
            None => self.last_seen.or(noticed).unwrap_or(now),
        };
        let due = self.outages.due(start, length);
        self.found.watch = Watch { rule: rule.digest, through: start, ..Watch::default() };
        // A later sweep finds it in time.
        let is_far = self.last_seen.is_some() && due - now > length / 2;
        if is_far && old.is_none() {
            return Ok(());
        }
        if self.last_seen.is_none() && !self.is_named(rule).await? {
            return self.retire().await;
        }
        let (firing, mut before) = self.firing().await?;
        let may_change = import.is_some_and(|import| self.may_be_running(&import));
        let again = now + if may_change { SECOND } else { FIRING_LOOK_EVERY };
        if let Some(incident) = firing {
            let is_later = |time: &i64| *time > incident.since;
            let arrival = self.last_seen.filter(|_| import.is_none()).filter(is_later);
            let Some(heard) = heard.filter(is_later).or(arrival) else {
                (self.found.watch.stage, self.found.due) = (Stage::Firing, Some(again));
                return Ok(());
            };
            before = Some(heard);
            self.found
                .changes
                .push((Some(incident.clone()), incident.ended(heard, Ending::Cleared)));
        }
        // A device that only old history names is not waited for.
        let is_old = !may_change && import.is_some_and(|it| it.arrival - it.newest > length);
        if is_far || is_old && !self.is_named(rule).await? {
            return Ok(());
        }
        if now < due || may_change {
            self.found.watch.stage = Stage::Pending;
            self.found.due = Some(if now < due { due } else { again });
        } else {
            let since = start.max(before.unwrap_or(0));
            self.found.changes.push((None, Incident::new(&self.alert, &device, since)));
            (self.found.watch.stage, self.found.due) = (Stage::Firing, Some(again));
        }
        Ok(())
    }

    async fn condition(
        &mut self,
        rule: &Rule,
        threshold: &Threshold,
        mut is_watched: bool,
        request: Request,
    ) -> Result<(), Error> {
        let mut ranges = Vec::from_iter(request.timely);
        if let Some(time) = request.selected
            && !is_watched
            && self.newest_import(rule).await?.is_none()
        {
            ranges.push([time, i64::MAX]);
        }
        if let Some([first, last]) = request.late {
            let newest = self.values.last_before(Some(&threshold.metric), i64::MAX).await?;
            let (newest, watch) = (newest.map_or(0, |(time, _)| time), &mut self.found.watch);
            if newest > last && (!is_watched || first <= watch.through) {
                // More may be on their way into the gap between these and the newer ones.
                let since = watch.put_off.map_or(self.now, |earlier| earlier.since);
                let times = spanning(watch.put_off.map(|earlier| earlier.times), [first, last]);
                let until = (self.now + self.patience).min(since + PUT_OFF_MAX);
                watch.put_off = Some(PutOff { times, since, until });
                if !std::mem::replace(&mut is_watched, true) {
                    watch.through = newest;
                }
            } else {
                ranges.push([first, last]);
            }
        }
        let mut exempt = Exemptions::default();
        if is_watched && let Some(import) = self.import(rule).await? {
            let marked =
                [request.timely, request.late].into_iter().flatten().map(|[first, _]| first);
            exempt.imported =
                self.found.watch.through + 1..marked.fold(import.newest + 1, i64::min);
        }
        let watch = &mut self.found.watch;
        if let Some(PutOff { times, since, until }) =
            watch.put_off.take_if(|it| it.until <= self.now)
        {
            ranges.push(times);
            if until >= since + PUT_OFF_MAX {
                let (since, until) = (self.now, self.now + self.patience);
                watch.put_off = Some(PutOff { times: [times[1]; 2], since, until });
                exempt.backlog_end = Some(times[1]);
            }
        }
        ranges.extend(is_watched.then_some([watch.through + 1, i64::MAX]));
        ranges.sort_unstable();

        let mut done = -1;
        for [first, last] in ranges {
            if last > done && done < i64::MAX {
                done = self.judge(threshold, [first.max(done + 1), last], &exempt).await?;
            }
        }
        let watch = &mut self.found.watch;
        if done < i64::MAX {
            watch.through = watch.through.max(done);
        }
        let kept_until = Some(watch.kept_until).filter(|time| *time > self.now);
        let dues = [self.found.due, watch.put_off.map(|it| it.until), kept_until];
        self.found.due = dues.into_iter().flatten().min();
        Ok(())
    }

    /// Judges the values from `first` to `last`, and on while a span is open. Returns how far it got.
    async fn judge(
        &mut self,
        threshold: &Threshold,
        [first, last]: [i64; 2],
        exempt: &Exemptions,
    ) -> Result<i64, Error> {
        let (values, metric) = (&self.values, &threshold.metric);
        // A value from a clock that is ahead waits for its time, or all before it would count as having held.
        let horizon = self.now + LATE;
        let first = first.min(horizon);
        let (mut stored, before) =
            history::from(self.catalog, &self.alert, &values.device, first).await?;
        // What an earlier rule has judged is not judged again.
        let removed = stored.iter().filter_map(|it| it.end).filter(|end| end.1 == Ending::Removed);
        let floor = removed.map(|(time, _)| time).max().max(before).map_or(0, |end| end + 1);
        let first = first.max(floor);
        stored.retain(|it| it.until() >= first && it.metric.as_deref() == Some(metric));

        let (mut judge, mut start) = (Judge::new(threshold, floor), first);
        match stored.first().filter(|incident| incident.since < first) {
            None => start = values.span_start(threshold, first).await?,
            Some(&Incident { since, .. }) => {
                if let Some((time, value)) = values.last_before(Some(metric), first).await? {
                    let has_cleared = threshold.clears(value.borrowed());
                    judge.open = Some(Span { since, end: None, value, has_fired: true });
                    judge.last = time;
                    if has_cleared {
                        judge.end(first, Ending::Cleared);
                    }
                }
            }
        }
        let mut ahead = &stored[..];
        let after_each = |judge: &mut Judge<'_>| {
            while let [passed, rest @ ..] = ahead
                && passed.until() <= judge.last
            {
                ahead = rest;
            }
            let known = ahead.first().filter(|incident| incident.since <= judge.last);
            match (&mut judge.open, known) {
                // What was announced stays an incident, however short late points make it.
                (Some(span), Some(known)) => span.has_fired |= span.since <= known.since,
                (None, None) if judge.last > last => return ControlFlow::Break(()),
                _ => {}
            }
            ControlFlow::Continue(())
        };
        let has_stopped = values.read_into(&mut judge, start..horizon, after_each).await?;
        let reached = if has_stopped { judge.last } else { i64::MAX };
        if !has_stopped {
            self.hold_until_now(&mut judge, first).await?;
            self.found.due = self.found.due.into_iter().chain(judge.ahead).min();
        }
        stored.retain(|incident| incident.since <= reached);
        let spans = judge.into_spans().filter(|span| span.until() >= first);
        self.reconcile(stored.into(), spans, metric, exempt);
        Ok(reached)
    }

    /// Has the last value hold as far as can be trusted, and notes the state that this leaves.
    async fn hold_until_now(&mut self, judge: &mut Judge<'_>, first: i64) -> Result<(), Error> {
        let (Threshold { lasting, hold, .. }, now) = (judge.threshold, self.now);
        let (last_seen, up_since) = (self.last_seen.unwrap_or(0), self.outages.up_since());
        let (mut newest, mut trusted_from) = (judge.last, 0);
        if let Some(since) = judge.open.as_ref().map(|span| span.since) {
            if last_seen - newest > LATE {
                newest = self.values.last_before(None, i64::MAX).await?.map_or(newest, |it| it.0);
            }
            if last_seen - newest > LATE {
                trusted_from = last_seen + self.patience;
            }
            if last_seen < up_since && last_seen < since + lasting {
                trusted_from = trusted_from.max(up_since + CATCH_UP_MAX.min(*lasting));
            }
            self.values
                .hold_until(judge, if now < trusted_from { newest.min(now) } else { now })
                .await?;
        }
        let watch = &mut self.found.watch;
        watch.through = judge.last.max(first - 1);
        if let Some((time, Ending::Lapsed)) = judge.ended.last().and_then(|span| span.end)
            && time > watch.through
        {
            (watch.through, watch.kept_until) = (time, now + LAPSE_WATCHED_FOR);
        }
        (watch.stage, self.found.due) = match &judge.open {
            None => (Stage::Idle, None),
            Some(span) if span.has_fired => {
                watch.through = watch.through.max(span.since);
                let lapses = (newest + hold + 1).max(trusted_from);
                (Stage::Firing, Some(lapses.min(now + FIRING_LOOK_EVERY)))
            }
            Some(span) => (Stage::Pending, Some((span.since + lasting).max(trusted_from))),
        };
        Ok(())
    }

    /// An incident keeps its id when late points move its start or its end.
    fn reconcile(
        &mut self,
        mut stored: VecDeque<Incident>,
        spans: impl Iterator<Item = Span>,
        metric: &str,
        exempt: &Exemptions,
    ) {
        for span in spans {
            let begun =
                stored.iter().take_while(|it| it.since < span.until() || it.since == span.since);
            let mut overlapping = Vec::from_iter(stored.drain(..begun.count()));
            overlapping.retain(|it| it.until() > span.since || it.since == span.since);
            let is_only = overlapping.len() == 1;
            let Some(old) = overlapping.pop() else {
                if !exempt.covers(&span) {
                    let new = span.incident(&self.alert, &self.values.device, metric);
                    self.found.changes.push((None, new));
                }
                continue;
            };
            let since = if is_only { span.since } else { old.since };
            let new = Incident { since, end: span.end, ..old.clone() };
            if new != old {
                self.found.changes.push((Some(old), new));
            }
        }
        // Its values were deleted or corrected.
        stored.into_iter().filter(|it| it.end.is_none()).for_each(|it| self.remove(it));
    }
}
