//! The formats `json`, `value` and `text`: finding a message's points, and the parts of each.

use std::borrow::Cow;
use std::cell::RefCell;

use jiff::tz::TimeZone;

use super::rule::{Context, Records, Rule, Step, set_tags};
use crate::base::limits::RULE_LOOKUPS_MAX;
use crate::decode::file::names;
use crate::decode::file::zones::{self, Named};
use crate::decode::flatten::Flattener;
use crate::decode::json::{Kind, Node};
use crate::decode::patterns::{Captures, Scope};
use crate::decode::time::{self, ParsedTime, PointTime, TimeFault};
use crate::decode::time_keys::Search;
use crate::decode::{Cause, Claims, Code, Copies, Duplicates, PointSink, dates};

thread_local! {
    static FLATTENER: RefCell<Flattener> = RefCell::default();
}

/// Reads the points of one message.
pub struct Points<'a> {
    rule: &'a Rule,
    context: Context<'a>,
    sink: &'a mut dyn PointSink,
    /// Of the next point.
    index: usize,
}

impl<'a> Points<'a> {
    #[inline]
    pub fn new(rule: &'a Rule, context: Context<'a>, sink: &'a mut dyn PointSink) -> Self {
        Self { rule, context, sink, index: 0 }
    }

    /// Reads the points that the rule finds in `message`.
    pub fn read_message(&mut self, topic: Scope<'_>, message: Node<'_>) -> Result<(), Cause> {
        let rule = self.rule;
        // Each point may search the keys of the whole message for its device or time.
        let keys = if message.kind() == Kind::Object { message.children().count() } else { 0 };
        let is_keyed = matches!(rule.points.as_deref(), Some([Step::EachKey(_), ..]));
        let mut read = |captures: &Captures<'_>, point: Node<'_>| {
            if !is_keyed && self.index * keys > RULE_LOOKUPS_MAX {
                return Err(Cause::new(Code::TooLarge, "the message has too many points and keys"));
            }
            // The keys of a keyed message name its devices, so nothing else is to be found among them.
            let message = if is_keyed { point } else { message };
            self.read(&Scope { captures, point, message, device: topic.device }, None);
            Ok(())
        };
        match (&rule.points, &rule.records) {
            (None, Some(records)) if records.path.is_empty() => read(topic.captures, message),
            (steps, _) => {
                walk(steps.as_deref().unwrap_or_default(), *topic.captures, message, &mut read)
            }
        }
    }

    /// Reads the point of `scope`, or else the one whose only metric has this `value`.
    #[inline]
    pub fn read(&mut self, scope: &Scope<'_>, value: Option<Node<'_>>) {
        let index = self.index;
        self.index += 1;
        let mut device = match self.rule.device(scope) {
            Ok(device) => device,
            Err(cause) => return self.sink.fail_point(index, None, cause),
        };
        let read = FLATTENER.with_borrow_mut(|metrics| {
            metrics.clear();
            self.read_parts(scope, &mut device, metrics, value)
        });
        if let Err(cause) = read {
            self.sink.fail_point(index, Some(&device), cause);
        }
    }

    #[inline]
    fn read_parts(
        &mut self,
        scope: &Scope<'_>,
        device: &mut Cow<'_, str>,
        metrics: &mut Flattener,
        value: Option<Node<'_>>,
    ) -> Result<(), Cause> {
        let rule = self.rule;
        let tags = rule.tags(scope)?;
        if !rule.distinct_by.is_empty() {
            self.tell_apart(device, &tags);
        }
        if rule.reads_json {
            let templates = rule.device.iter().chain(&rule.metric);
            let templates = templates.chain(rule.tags.iter().map(|(_, template)| template));
            metrics.used.extend(templates.flat_map(|template| template.sources(scope)));
        }
        let time = self.time(scope, &mut metrics.used)?;
        if let Some(template) = &rule.metric {
            metrics.name += &template.fill(scope, '.').ok_or_else(|| {
                let reason = format!("the message has no {} to name its metric", template.text);
                Cause::new(Code::InvalidMetric, reason)
            })?;
        }
        match value {
            Some(value) => metrics.add_here(&rule.values, value),
            None => add_metrics(rule, scope, metrics)?,
        }
        let copies = rule.copies.iter().find_map(|template| template.fill(scope, '/'));
        let duplicates = Duplicates {
            keep_both: rule.keep_both,
            repeats: 0,
            copies: copies.as_deref().map(|scope| Copies { rule: &rule.name, scope }),
        };
        metrics.fields.emit(self.sink, device, time, duplicates)?;
        set_tags(device, &tags, self.sink)
    }

    /// The point's time. The JSON values that are not metrics because they are times go to `used`.
    #[inline]
    fn time(&self, scope: &Scope<'_>, used: &mut Vec<usize>) -> Result<PointTime, Cause> {
        let Self { rule, context, sink, .. } = self;
        let format = rule.time_format.as_ref();
        let mut own_zone = None;
        let (text, stated) = if let Some(templates) = &rule.time {
            used.extend(templates.iter().flat_map(|template| template.sources(scope)));
            let text = templates.iter().find_map(|template| template.fill(scope, '/'));
            let Some(text) = text else { return Ok(PointTime::Arrival) };
            let stated = time::parse(&text, format);
            (text, stated)
        } else if scope.point.kind() == Kind::Object
            && let search = (Search { format, is_backfill: sink.is_backfill(), needs_time: false })
            && let Some(keys) = search.find(scope.point)?
        {
            used.extend(keys.nodes.into_iter().flatten().map(|node| node.id()));
            if let (Ok(ParsedTime::Calendar(spelled)), Some(key)) = (&keys.stated, keys.nodes[0])
                && spelled.offset.is_none()
            {
                own_zone = zone_of(scope.point, key, used);
            }
            (keys.text, keys.stated)
        } else {
            return Ok(PointTime::Arrival);
        };
        if rule.time_fallback && is_unset(&text, &stated) {
            return Ok(PointTime::Arrival);
        }
        let zone = own_zone.as_ref().or(rule.timezone.as_ref()).or(context.timezone);
        match stated.and_then(|stated| time::of_message(&stated, zone, sink.arrival())) {
            Ok(PointTime::Local(local)) => Ok(PointTime::Local(time::LocalTime {
                follows_device: rule.time_fallback,
                ..local
            })),
            time => time.map_err(|fault| fault.cause(&text)),
        }
    }

    /// Adds the values of the rule's `distinct_by` tags to an id that a device with others had first.
    fn tell_apart(&mut self, device: &mut Cow<'_, str>, tags: &[(&str, Cow<'_, str>)]) {
        let find = |key: &String| tags.iter().find(|(known, _)| known == key);
        let tags: Vec<_> = self.rule.distinct_by.iter().filter_map(find).collect();
        let origin = tags.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        let values = tags.iter().flat_map(|(_, value)| ["@", value]);
        let alternative: String = [&**device].into_iter().chain(values).collect();
        let claims = Claims::of_device(origin.collect(), alternative.clone());
        if Cause::check_device(&alternative).is_ok()
            && !self.sink.lost_claims(device, &claims).is_empty()
        {
            *device = alternative.into();
        }
    }
}

/// Follows `steps` from `node`. An array at their end holds several points.
fn walk<'a>(
    steps: &[Step],
    mut captures: Captures<'a>,
    node: Node<'a>,
    visit: &mut impl FnMut(&Captures<'_>, Node<'_>) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let lacks =
        |what| Cause::new(Code::NoMetrics, format!("the message has no {what} for its points"));
    match steps.split_first() {
        None => node.each().try_for_each(|point| visit(&captures, point)),
        Some((Step::Key(key), rest)) => {
            walk(rest, captures, node.at(key).ok_or_else(|| lacks(format!("{key:?}")))?, visit)
        }
        Some((Step::EachKey(slot), rest)) if node.kind() == Kind::Object => {
            node.children().try_for_each(|member| {
                captures[*slot] = Some(member.key());
                walk(rest, captures, member, visit)
            })
        }
        _ => Err(lacks("object".into())),
    }
}

#[inline]
fn add_metrics(rule: &Rule, scope: &Scope<'_>, metrics: &mut Flattener) -> Result<(), Cause> {
    let point = scope.point;
    if !rule.metrics.is_empty() || rule.records.is_some() {
        return add_chosen(rule, scope, metrics);
    }
    match point.kind() {
        Kind::Object => {
            let is_used = |member: Node<'_>| metrics.used.contains(&member.id());
            // Firmware that names its time also sends it alone, to say that nothing has changed.
            if rule.time.is_none() && point.children().all(is_used) {
                return Err(Cause::new(Code::NoMetrics, "the point has no metrics"));
            }
            metrics.add_point(&rule.values, point);
        }
        _ if !metrics.name.is_empty() => metrics.add_here(&rule.values, point),
        _ => return Err(Cause::not_a_point()),
    }
    Ok(())
}

/// Adds what the rule's `metrics` and `records` pick.
fn add_chosen(rule: &Rule, scope: &Scope<'_>, metrics: &mut Flattener) -> Result<(), Cause> {
    let (options, mut found) = (&rule.values, false);
    for (name, path) in &rule.metrics {
        let Some(node) = scope.point.at(path) else { continue };
        found = true;
        let is_only = rule.metrics.len() == 1 && !metrics.name.is_empty();
        match name {
            Some(name) => metrics.add(options, &name.fill(scope, '.').unwrap_or(path.into()), node),
            None if is_only || node.kind() == Kind::Object => metrics.add_here(options, node),
            None => metrics.add(options, path.rsplit('.').next().unwrap_or_default(), node),
        }
    }
    if let Some(records) = &rule.records
        && let Some(list) = scope.point.at(&records.path)
    {
        found = true;
        for record in list.each() {
            let (name, value) = records.read(record)?;
            metrics.add(options, name, value);
        }
    }
    let none = || Cause::new(Code::NoMetrics, "the point has none of the rule's metrics");
    found.then_some(()).ok_or_else(none)
}

impl Records {
    fn read<'a>(&self, record: Node<'a>) -> Result<(&'a str, Node<'a>), Cause> {
        let lacks =
            |path: &str| Cause::new(Code::InvalidMetric, format!("a record has no {path:?}"));
        let value = match &self.value {
            Some(path) => record.at(path).ok_or_else(|| lacks(path))?,
            None => Node::TRUE,
        };
        let name = record.at(&self.name).and_then(Node::scalar);
        Ok((name.ok_or_else(|| lacks(&self.name))?, value))
    }
}

/// The zone that a point names: in a key such as `tz`, which is then no metric, or in that of its time, such as `time_utc`.
fn zone_of(point: Node<'_>, time_key: Node<'_>, used: &mut Vec<usize>) -> Option<TimeZone> {
    let zone = |named| if let Some(Named::Zone(zone)) = named { Some(zone) } else { None };
    let name = time_key.key().to_ascii_lowercase();
    if name.contains("utc") || name.contains("gmt") {
        return zone(zones::in_title(time_key.key())).or(Some(TimeZone::UTC));
    }
    let key = point
        .children()
        .find(|member| member.scalar().is_some() && names::is_zone(member.key()))?;
    zone(zones::parse_cell(key.text())).inspect(|_| used.push(key.id()))
}

/// Whether it is no real time. A clock that is ahead was set, though wrongly, and its owner should hear of it.
fn is_unset(text: &str, stated: &Result<ParsedTime, TimeFault>) -> bool {
    match stated {
        Ok(ParsedTime::Epoch(time)) => !time::is_plausible(*time),
        Ok(ParsedTime::Calendar(spelled)) => {
            spelled.dates.iter().flatten().all(|day| day.year() < 2000)
        }
        Err(TimeFault::DateDigits) => false,
        Err(_) => !dates::looks_like_date_and_clock(text),
    }
}
