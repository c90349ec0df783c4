//! A `[[line_protocol.rule]]`, which gives some lines another device and other metric names.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize, Serializer};

use super::names::{Names, Tag};
use super::syntax::{KEY_ENDS, MEASUREMENT_ENDS, plain};
use crate::base::entries::{Entry, Texts};
use crate::decode::Cause;
use crate::decode::patterns::{self, NO_CAPTURES, Pattern, RuleError, Scope, Template};
use crate::decode::value::glob_matches;

/// The captures that every rule has.
const MEASUREMENT: usize = 0;
const FIELD: usize = 1;

/// `docs/line-protocol.md` explains each key.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    measurement: Texts,
    when: BTreeMap<String, Texts>,
    device: Option<String>,
    drop_tags: Texts,
    metric: Option<String>,
    rename: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct LineRule {
    written: Written,
    when: Vec<(String, Vec<Pattern>)>,
    device: Option<Template>,
    metric: Option<Template>,
    /// The most specific first.
    renames: Vec<(Pattern, Template)>,
    /// The tags that the device and the metric say all about.
    spent_tags: Vec<String>,
}

/// What a rule takes from a line's tags.
pub struct Match {
    pub device: Option<String>,
    /// The captures that metric names use, by their slots.
    pub captured: Vec<(usize, String)>,
}

impl Entry for LineRule {
    type Written = Written;
    const MAIN_KEY: &str = "measurement";
}

impl Serialize for LineRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(serializer)
    }
}

impl TryFrom<Written> for LineRule {
    type Error = RuleError;

    fn try_from(written: Written) -> Result<Self, RuleError> {
        let mut names = patterns::Names::default();
        let mut taken = vec![names.add("measurement")?, names.add("field")?];
        let mut when = Vec::new();
        for (key, Texts(texts)) in &written.when {
            let list: Vec<_> =
                texts.iter().map(|text| Pattern::parse(text, &mut names)).try_collect()?;
            taken.extend(list.iter().flat_map(Pattern::slots).unique());
            when.push((key.clone(), list));
        }
        let has_device = names.find("device").is_some();
        let device = written.device.as_deref().or(has_device.then_some("{device}"));
        let device = device.map(|text| template(text, &names)).transpose()?;
        let has_metric = names.find("metric").is_some();
        let metric = written.metric.as_deref().or(has_metric.then_some("{metric}"));
        let metric = metric.map(|text| template(text, &names)).transpose()?;

        let is_used = |slot: usize| device.iter().chain(&metric).any(|one| one.uses(slot));
        let used = |pattern: &Pattern| pattern.slots().filter(|&slot| is_used(slot)).count();
        let lacks_capture = |(_, list): &(String, Vec<Pattern>)| {
            let all = list.iter().flat_map(Pattern::slots).unique().filter(|&slot| is_used(slot));
            let all = all.count();
            list.iter().any(|pattern| used(pattern) < all)
        };
        let fault = if !taken.iter().all_unique() {
            Some("a capture belongs to one tag, and cannot be called measurement or field")
        } else if when.iter().any(lacks_capture) {
            Some("each pattern of a tag needs the captures that device and metric take from it")
        } else if device.as_ref().is_some_and(|device| device.uses(FIELD)) {
            Some("a line has one device, so device cannot use {field}")
        } else if !written.rename.is_empty() && metric.as_ref().is_some_and(|one| !one.uses(FIELD))
        {
            Some("rename changes {field}, which metric does not use")
        } else {
            None
        };
        fault.map(RuleError::Invalid).map_or(Ok(()), Err)?;

        let is_spent = |pattern: &Pattern| {
            !pattern.has_wildcard() && used(pattern) == pattern.slots().count().max(1)
        };
        let spent = when.iter().filter(|(_, list)| list.iter().all(is_spent));
        let spent_tags = spent.map(|(key, _)| key.clone()).collect();
        let renames = renames(&written.rename)?;
        Ok(Self { written, when, device, metric, renames, spent_tags })
    }
}

fn template(text: &str, names: &patterns::Names) -> Result<Template, RuleError> {
    match Template::parse(text, names) {
        Ok(template) if template.reads_json() => {
            Err(RuleError::Invalid("a line has no JSON paths"))
        }
        Err(RuleError::UnknownCapture(name)) => Err(RuleError::NotCaptured(name)),
        other => other,
    }
}

fn renames(written: &BTreeMap<String, String>) -> Result<Vec<(Pattern, Template)>, RuleError> {
    let fixed_bytes = |text: &str| -> usize {
        text.split('{').map(|part| part.rsplit('}').next().map_or(0, str::len)).sum()
    };
    let in_order = written.iter().sorted_by_key(|(old, _)| Reverse(fixed_bytes(old)));
    let parse = |(old, new): (&String, &String)| {
        let mut names = patterns::Names::default();
        let pattern = Pattern::parse(old, &mut names)?;
        Ok((pattern, template(new, &names)?))
    };
    in_order.map(parse).collect()
}

impl LineRule {
    /// `None` if the line is not one of this rule's.
    pub fn matches(&self, measurement: &[u8], tags: &[Tag<'_>]) -> Option<Match> {
        let (measurement, globs) =
            (plain(measurement, MEASUREMENT_ENDS)?, &self.written.measurement.0);
        if !globs.is_empty() && !globs.iter().any(|glob| glob_matches(glob, &measurement)) {
            return None;
        }
        let value = |(wanted, _): &(String, _)| {
            let is_wanted = |key| plain(key, KEY_ENDS).is_some_and(|key| key == **wanted);
            plain(tags.iter().find(|(key, _)| is_wanted(key))?.1, KEY_ENDS)
        };
        let values: Vec<_> = self.when.iter().map(value).collect::<Option<_>>()?;
        let mut captures = NO_CAPTURES;
        captures[MEASUREMENT] = Some(&measurement);
        for ((_, list), value) in self.when.iter().zip(&values) {
            let found = list.iter().find_map(|pattern| pattern.captures(value))?;
            captures.iter_mut().zip(found).for_each(|(own, found)| *own = own.or(found));
        }
        let scope = Scope::of_topic(&captures);
        let device = self.device.as_ref().and_then(|device| device.fill(&scope, '/'));
        let is_in_names = |slot: &usize| self.metric.as_ref().is_some_and(|one| one.uses(*slot));
        // As in a topic's rule, so that both give one name.
        let dotted = |slot: usize| Some((slot, captures[slot]?.replace('/', ".")));
        let captured = (FIELD + 1..captures.len()).filter(is_in_names).filter_map(dotted).collect();
        Some(Match { device: device.map(Cow::into_owned), captured })
    }

    /// `is_followed` says that the line gets the rule's device. If not, its tags must keep series apart.
    pub fn drops(&self, key: &[u8], is_followed: bool) -> bool {
        plain(key, KEY_ENDS).is_some_and(|key| {
            self.written.drop_tags.0.iter().any(|glob| glob_matches(glob, &key))
                || is_followed && self.spent_tags.iter().any(|spent| *spent == key)
        })
    }

    pub fn names(
        &self,
        captured: &[(usize, String)],
        measurement: &[u8],
        labels: &[Tag<'_>],
        fields: &[&[u8]],
    ) -> Result<Names, Cause> {
        let renamed = fields.iter().map(|field| Some(self.renamed(&plain(field, KEY_ENDS)?)));
        let Some(renamed) = renamed.collect::<Option<Vec<_>>>() else {
            // It names the field that is not UTF-8.
            return Names::new(measurement, labels, fields);
        };
        let Some(metric) = &self.metric else {
            let escaped = Vec::from_iter(renamed.iter().map(|field| escaped(field)));
            return Names::new(
                measurement,
                labels,
                &Vec::from_iter(escaped.iter().map(Vec::as_slice)),
            );
        };
        let measurement = plain(measurement, MEASUREMENT_ENDS);
        let name = |field: &String| {
            let mut captures = NO_CAPTURES;
            captured.iter().for_each(|(slot, text)| captures[*slot] = Some(text));
            (captures[MEASUREMENT], captures[FIELD]) =
                (measurement.as_deref(), Some(field.as_str()));
            metric.fill(&Scope::of_topic(&captures), '/').unwrap_or_default().into_owned()
        };
        Names::chosen(renamed.iter().map(name), labels)
    }

    fn renamed(&self, field: &str) -> String {
        let new = self.renames.iter().find_map(|(old, new)| {
            new.fill(&Scope::of_topic(&old.captures(field)?), '/').map(Cow::into_owned)
        });
        new.unwrap_or_else(|| field.into())
    }
}

/// As a line spells it.
fn escaped(field: &str) -> Vec<u8> {
    let spell = |byte: u8| KEY_ENDS.contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    field.bytes().flat_map(spell).collect()
}
