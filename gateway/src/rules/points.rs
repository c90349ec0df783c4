//! The formats `json`, `value` and `text`: finding a message's points, and the parts of each.

use super::flatten::Flattener;
use super::pattern::Captures;
use super::rule::{Records, Step};
use super::template::Scope;
use super::tree::Node;
use super::{Rule, times};
use crate::ingest::{Admission, Cause, Code, Fields};
use crate::limits::RULE_LOOKUPS_MAX;

pub fn read_json(
    rule: &Rule,
    captures: Captures<'_>,
    message: &Node,
    admission: &mut Admission<'_>,
) -> Result<(), Cause> {
    let (mut fields, mut index) = (Fields::default(), 0);
    // Each point may search the keys of the whole message for its device or time.
    let keys = if let Node::Object(members) = message { members.len() } else { 0 };
    let is_keyed = matches!(rule.points.as_deref(), Some([Step::EachKey(_), ..]));
    let mut read = |scope: Scope<'_>| {
        if !is_keyed && index * keys > RULE_LOOKUPS_MAX {
            return Err(Cause::new(Code::TooLarge, "the message has too many points and keys"));
        }
        // The keys of a keyed message name its devices, so nothing else is to be found among them.
        let scope = if is_keyed { Scope { message: scope.point, ..scope } } else { scope };
        read_point(rule, &scope, index, &mut fields, admission, add_metrics);
        index += 1;
        Ok(())
    };
    let scope = Scope { captures, point: message, message };
    match (&rule.points, &rule.records) {
        (None, Some(records)) if records.path.is_empty() => read(scope),
        (steps, _) => walk(steps.as_deref().unwrap_or_default(), scope, &mut read),
    }
}

pub fn read_value(
    rule: &Rule,
    captures: Captures<'_>,
    value: &Node,
    admission: &mut Admission<'_>,
) {
    let scope = Scope::of_topic(captures);
    read_point(rule, &scope, 0, &mut Fields::default(), admission, |metrics, _| {
        metrics.add_here(value);
        Ok(())
    });
}

/// Follows `steps` from the scope's point. An array at their end holds several points.
fn walk<'a>(
    steps: &[Step],
    mut scope: Scope<'a>,
    visit: &mut impl FnMut(Scope<'a>) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let lacks =
        |what| Cause::new(Code::NoMetrics, format!("the message has no {what} for its points"));
    match (steps.split_first(), scope.point) {
        (None, node) => node.each().iter().try_for_each(|point| {
            scope.point = point;
            visit(scope)
        }),
        (Some((Step::Key(key), rest)), node) => {
            let point = node.at(key).ok_or_else(|| lacks(format!("{key:?}")))?;
            walk(rest, Scope { point, ..scope }, visit)
        }
        (Some((Step::EachKey(slot), rest)), Node::Object(members)) => {
            members.iter().try_for_each(|(key, point)| {
                scope.captures[*slot] = Some(key);
                scope.point = point;
                walk(rest, scope, visit)
            })
        }
        _ => Err(lacks("object".into())),
    }
}

fn read_point(
    rule: &Rule,
    scope: &Scope<'_>,
    index: usize,
    fields: &mut Fields,
    admission: &mut Admission<'_>,
    add_metrics: impl FnOnce(&mut Flattener<'_>, &Node) -> Result<(), Cause>,
) {
    let device = match rule.device(scope) {
        Ok(device) => device,
        Err(cause) => return admission.fail_point(index, None, cause),
    };
    let read = || {
        let tags = rule.tags.iter().map(|(_, template)| template);
        let templates = rule.device.iter().chain(&rule.metric).chain(tags);
        let mut used: Vec<_> = templates.flat_map(|template| template.sources(scope)).collect();
        let time = times::find(rule, scope, admission, &mut used)?;
        let name = match &rule.metric {
            None => String::new(),
            Some(template) => template.fill(scope, ".").ok_or_else(|| {
                let reason = format!("the message has no {} to name its metric", template.text);
                Cause::new(Code::InvalidMetric, reason)
            })?,
        };
        fields.clear();
        add_metrics(&mut Flattener { rule, fields, used: &used, name }, scope.point)?;
        rule.tag(&device, scope, admission)?;
        fields.admit(admission, &device, time)
    };
    if let Err(cause) = read() {
        admission.fail_point(index, Some(&device), cause);
    }
}

fn add_metrics(metrics: &mut Flattener<'_>, point: &Node) -> Result<(), Cause> {
    let rule = metrics.rule;
    let mut found = false;
    for (name, path) in &rule.metrics {
        let Some(node) = point.at(path) else { continue };
        found = true;
        match (name, node) {
            (Some(name), _) => metrics.add(name, node),
            (None, Node::Object(_)) => metrics.add_here(node),
            (None, _) if rule.metrics.len() == 1 && !metrics.name.is_empty() => {
                metrics.add_here(node)
            }
            (None, _) => metrics.add(path.rsplit('.').next().unwrap_or_default(), node),
        }
    }
    if let Some(records) = &rule.records
        && let Some(list) = point.at(&records.path)
    {
        found = true;
        list.each().iter().try_for_each(|record| add_record(metrics, records, record))?;
    }
    match point {
        _ if found => {}
        _ if !rule.metrics.is_empty() || rule.records.is_some() => {
            return Err(Cause::new(Code::NoMetrics, "the point has none of the rule's metrics"));
        }
        Node::Object(members) => {
            for (key, value) in members {
                match (&**key, value) {
                    ("metrics" | "values", Node::Object(_)) => metrics.add_here(value),
                    _ => metrics.add(key, value),
                }
            }
        }
        _ if !metrics.name.is_empty() => metrics.add_here(point),
        _ => {
            let reason = r#"a point must be an object, such as {"temp":21.5}"#;
            return Err(Cause::new(Code::InvalidJson, reason));
        }
    }
    Ok(())
}

fn add_record(metrics: &mut Flattener<'_>, records: &Records, record: &Node) -> Result<(), Cause> {
    let lacks = |path: &str| Cause::new(Code::InvalidMetric, format!("a record has no {path:?}"));
    let name = record.at(&records.name).and_then(Node::spelled);
    let value = match &records.value {
        Some(path) => record.at(path).ok_or_else(|| lacks(path))?,
        None => &Node::Bool(true),
    };
    metrics.add(&name.ok_or_else(|| lacks(&records.name))?, value);
    Ok(())
}
