//! Walking through selections for what no write will mark: values that held before an alert, and silence.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use saltline_engine::{Error, Latest};
use tokio::time::sleep;

use super::round::each_latest;
use super::rule::{Rule, Test};
use super::service::Alerts;
use crate::base::time::{self, SECOND};
use crate::query::Selection;
use crate::store::alerts::definition::{self, Surveyed};
use crate::store::alerts::marks::{self, Mark, Subject};
use crate::store::keys::AlertPart;

const PAUSE: Duration = Duration::from_millis(100);
const SWEEP_EVERY_MAX: i64 = 3600 * SECOND;

/// Those with the same selection share a walk.
fn by_selection(rules: Vec<&Rule>) -> Vec<Vec<&Rule>> {
    let mut groups = Vec::<Vec<&Rule>>::new();
    for rule in rules {
        match groups.iter_mut().find(|group| group[0].selection == rule.selection) {
            Some(group) => group.push(rule),
            None => groups.push(vec![rule]),
        }
    }
    groups
}

fn mark(rule: &Rule, device: &Arc<str>) -> Mark {
    Mark::at(device.clone(), Subject::Alert(rule.name.clone()), rule.saved)
}

/// Marks the devices whose latest value passes a new condition.
pub async fn new_rules(alerts: &Alerts) -> Result<(), Error> {
    let mut changes = alerts.entries.subscribe();
    loop {
        // Until the writes that went by the old rules are stored.
        sleep(alerts.spreading_time().max(PAUSE)).await;
        let (rules, mut new) = (alerts.filter.rules(), Vec::new());
        let entries = definition::all(&*alerts.engine).await?;
        let surveyed = |rule: &Rule| Surveyed { rule: rule.digest, saved: rule.saved };
        for rule in rules.all.iter().filter(|rule| rule.threshold().is_some()) {
            let done = entries.get(&*rule.name).and_then(|entry| entry.surveyed);
            new.extend((done != Some(surveyed(rule))).then_some(rule));
        }
        if !new.is_empty() {
            sleep(alerts.spreading_time()).await;
            alerts.engine.catalog_write(Vec::new()).await?;
        }
        for group in by_selection(new) {
            survey(alerts, &group).await?;
            let note =
                |it: &&Rule| definition::change(&it.name, AlertPart::Survey, Some(&surveyed(it)));
            let notes = Vec::from_iter(group.iter().map(note));
            alerts.write_in_order([notes]).await?;
        }
        let _ = changes.changed().await;
    }
}

async fn survey(alerts: &Alerts, rules: &[&Rule]) -> Result<(), Error> {
    let mut metrics =
        Vec::from_iter(rules.iter().filter_map(|it| Some(it.threshold()?.metric.clone())));
    metrics.sort_unstable();
    metrics.dedup();
    let selection = rules[0].selection.clone();
    let mut members = alerts.queries.members(selection, None, usize::MAX).without_tags();
    loop {
        let ids = Vec::from_iter(members.next().await?.into_iter().map(|member| member.id));
        if ids.is_empty() {
            return Ok(());
        }
        let mut found = Vec::new();
        let visit = |place: usize, values: &[Latest]| {
            let passes = |rule: &&&Rule| rule.threshold().is_some_and(|it| it.when.holds(values));
            found.extend(rules.iter().filter(passes).map(|rule| mark(rule, &ids[place])));
        };
        each_latest(&*alerts.queries.points, &ids, &metrics, visit).await?;
        alerts.write_in_order([marks::put(time::now(), &found)]).await?;
    }
}

/// Marks the devices that are over halfway to a silence, three times in its length. So no point costs anything.
pub async fn silences(alerts: &Alerts) -> Result<(), Error> {
    let (mut changes, mut swept) = (alerts.entries.subscribe(), HashMap::<u64, Instant>::default());
    loop {
        let (rules, now, mut due, mut next) =
            (alerts.filter.rules(), Instant::now(), vec![], HashMap::default());
        for rule in &rules.all {
            let Test::Silence(length) = rule.test else { continue };
            let key = rule.digest ^ rule.saved.unsigned_abs();
            let waits = swept.get(&key).copied().filter(|until| *until > now);
            due.extend(waits.is_none().then_some(rule));
            let every = Duration::from_nanos((length / 3).min(SWEEP_EVERY_MAX).unsigned_abs());
            next.insert(key, waits.unwrap_or(now + every));
        }
        swept = next;
        for group in by_selection(due) {
            sweep(alerts, &group).await?;
        }
        // However large the fleet, sweeps take no more than half of the time.
        sleep(now.elapsed()).await;
        let until = swept.values().min().copied().unwrap_or(now + Duration::from_secs(3600));
        let _ = tokio::time::timeout_at(until.into(), changes.changed()).await;
    }
}

async fn sweep(alerts: &Alerts, rules: &[&Rule]) -> Result<(), Error> {
    let length = |rule: &Rule| if let Test::Silence(length) = rule.test { length } else { 0 };
    let shortest = rules.iter().map(|rule| length(rule)).min().unwrap_or(0);
    let (last_seen_before, includes_unseen) = (Some(time::now() - shortest / 2), true);
    let selection = Selection { last_seen_before, includes_unseen, ..rules[0].selection.clone() };
    let mut members = alerts.queries.members(selection, None, usize::MAX).without_tags();
    loop {
        let (page, mut found) = (members.next().await?, Vec::new());
        if page.is_empty() {
            return Ok(());
        }
        let (now, outages) = (time::now(), alerts.filter.uptime.outages());
        for member in &page {
            for &rule in rules {
                let is_near = |seen| outages.due(seen, length(rule)) - now <= length(rule) / 2;
                if member.last_seen.is_none_or(is_near)
                    && !alerts.filter.is_watched(&rule.name, &member.id)
                {
                    found.push(mark(rule, &member.id));
                }
            }
        }
        alerts.write_in_order([marks::put(now, &found)]).await?;
    }
}
