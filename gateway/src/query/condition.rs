//! Conditions on values.

use std::cmp::Ordering;
use std::str::FromStr;

use saltline_engine::aggregate::level;
use saltline_engine::{Cell, Latest, NumberError};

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

/// Such as `temp>80`.
#[derive(Debug)]
pub struct Condition {
    pub(super) metric: String,
    passing: &'static [Ordering],
    value: Cell,
}

#[derive(Debug, thiserror::Error)]
pub enum ConditionError {
    #[error("{0:?} is not a condition such as temp>80 or mode=eco")]
    Syntax(String),
    #[error("{0:?} {1}")]
    Number(String, NumberError),
}

impl Condition {
    pub fn metric(&self) -> &str {
        &self.metric
    }

    /// False if its metric is not among them.
    pub fn holds(&self, latest: &[Latest]) -> bool {
        latest.iter().any(|one| *one.metric == self.metric && self.passes(one.value.borrowed()))
    }

    pub fn passes(&self, value: Cell<&str>) -> bool {
        if let Some((left, right)) = level(value).zip(level(self.value.borrowed())) {
            return self.passing.contains(&left.compare(right));
        }
        if value == self.value.borrowed() {
            self.passing == [Ordering::Equal]
        } else {
            self.passing == [Ordering::Less, Ordering::Greater]
        }
    }
}

impl FromStr for Condition {
    type Err = ConditionError;

    fn from_str(text: &str) -> Result<Self, ConditionError> {
        let syntax = || ConditionError::Syntax(text.into());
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
            (word, Err(error)) => return Err(ConditionError::Number(word.into(), error)),
        };
        Ok(Self { metric: metric.into(), passing, value })
    }
}
