//! The latest values of a selection, and conditions on them.

use std::cmp::Ordering;
use std::str::FromStr;

use saltline_engine::aggregate::Number;
use saltline_engine::{Cell, Engine, Error, Latest, NumberError};

use super::{Member, Walk};
use crate::limits::LATEST_PAGE_BYTES_MAX;

/// About what a value takes in an answer, besides its name and text.
const VALUE_BYTES: usize = 96;
/// The devices that are read at first. Later steps follow their size.
const STEP_DEVICES_MIN: usize = 16;

/// Each operator, with the orderings that pass it. Longer ones come first.
const OPERATORS: [(&str, &[Ordering]); 7] = {
    use Ordering::{Equal, Greater, Less};
    [
        (">=", &[Greater, Equal]),
        ("<=", &[Less, Equal]),
        ("!=", &[Less, Greater]),
        ("==", &[Equal]),
        (">", &[Greater]),
        ("<", &[Less]),
        ("=", &[Equal]),
    ]
};

pub struct LatestQuery {
    /// Empty means all.
    pub metrics: Vec<String>,
    pub conditions: Vec<Condition>,
}

impl LatestQuery {
    /// The first devices of `walk` that pass, with their values, and whether more do. Wide ones make a short page.
    pub async fn find(
        &self,
        engine: &dyn Engine,
        mut walk: Walk,
        limit: usize,
    ) -> Result<(Vec<(Member, Vec<Latest>)>, bool), Error> {
        let (mut found, mut bytes, mut step) = (Vec::new(), 0, STEP_DEVICES_MIN);
        loop {
            let mut members = walk.next().await?.into_iter();
            if members.as_slice().is_empty() {
                return Ok((found, false));
            }
            while !members.as_slice().is_empty() {
                let members: Vec<_> = members.by_ref().take(step).collect();
                let ids = members.iter().map(|member| member.id.clone()).collect();
                let mut widest = 1;
                for (member, mut latest) in members.into_iter().zip(engine.latest(ids).await?) {
                    widest = widest.max(bytes_of(&latest));
                    let passes = self.conditions.iter().all(|condition| condition.holds(&latest));
                    keep_metrics(&mut latest, &self.metrics);
                    if passes && (self.metrics.is_empty() || !latest.is_empty()) {
                        if found.len() == limit || bytes >= LATEST_PAGE_BYTES_MAX {
                            return Ok((found, true));
                        }
                        latest.shrink_to_fit();
                        bytes += bytes_of(&latest);
                        found.push((member, latest));
                    }
                }
                step = (LATEST_PAGE_BYTES_MAX / widest).clamp(STEP_DEVICES_MIN, 8 * step).min(4096);
            }
        }
    }
}

fn bytes_of(latest: &[Latest]) -> usize {
    let text = |value: &Cell| if let Cell::Text(text) = value { text.len() } else { 0 };
    latest.iter().map(|one| VALUE_BYTES + one.metric.len() + text(&one.value)).sum()
}

/// Keeps only `metrics`, if any are named.
pub fn keep_metrics(latest: &mut Vec<Latest>, metrics: &[String]) {
    latest
        .retain(|latest| metrics.is_empty() || metrics.iter().any(|name| *name == *latest.metric));
}

/// Such as `temp>80`.
#[derive(Debug)]
pub struct Condition {
    metric: String,
    passing: &'static [Ordering],
    value: Cell,
}

impl Condition {
    fn holds(&self, latest: &[Latest]) -> bool {
        let Some(Latest { value, .. }) = latest.iter().find(|one| *one.metric == self.metric)
        else {
            return false;
        };
        match Number::of(value).zip(Number::of(&self.value)) {
            Some((left, right)) => self.passing.contains(&left.compare(right)),
            None if *value == self.value => self.passing == [Ordering::Equal],
            None => self.passing == [Ordering::Less, Ordering::Greater],
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let syntax = || format!("{text:?} is not a condition such as temp>80 or mode=eco");
        // A metric's name may hold operators too, so the last one outside a quoted value counts.
        let quoted = text.trim_end().strip_suffix('"').and_then(|rest| rest.rfind('"'));
        let end = text[..quoted.unwrap_or(text.len())].rfind(['<', '>', '=']).ok_or_else(syntax)?;
        let (left, right) = text.split_at(end + 1);
        let (metric, passing) = OPERATORS
            .iter()
            .find_map(|&(operator, passing)| Some((left.strip_suffix(operator)?.trim(), passing)))
            .filter(|(metric, _)| !metric.ends_with(['=', '<']) && !metric.is_empty())
            .ok_or_else(syntax)?;

        let value = match (right.trim(), Cell::parse_number(right.trim().as_bytes())) {
            ("", _) => return Err(syntax()),
            (_, Ok(number)) => number,
            (word, _) if word.eq_ignore_ascii_case("true") => Cell::Bool(true),
            (word, _) if word.eq_ignore_ascii_case("false") => Cell::Bool(false),
            (word, Err(NumberError::Syntax))
                if passing.contains(&Ordering::Less) == passing.contains(&Ordering::Greater) =>
            {
                let unquoted = word.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                Cell::Text(unquoted.unwrap_or(word).into())
            }
            (word, Err(error)) => return Err(format!("{word:?} {error}")),
        };
        Ok(Self { metric: metric.into(), passing, value })
    }
}
