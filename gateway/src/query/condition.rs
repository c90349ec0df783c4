//! Conditions on values.

use std::cmp::Ordering;
use std::str::FromStr;

use saltline_engine::aggregate::{Number, level};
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

    /// An open interval of numbers for all of which [`passes`](Self::passes) gives `outcome`. It may be empty.
    pub fn numbers_with(&self, outcome: bool) -> [f64; 2] {
        let gives = |ordering| self.passing.contains(&ordering) == outcome;
        let [all, none] = [[f64::NEG_INFINITY, f64::INFINITY], [0.0, 0.0]];
        match self.number() {
            Some(number) if gives(Ordering::Less) => [f64::NEG_INFINITY, number],
            Some(number) if gives(Ordering::Greater) => [number, f64::INFINITY],
            None if self.passes(Cell::UInt(0)) == outcome => all,
            _ => none,
        }
    }

    /// A boolean, `on` and `off` are 1 and 0.
    fn number(&self) -> Option<f64> {
        let level = level(self.value.borrowed());
        self.value.as_f64().or(level.map(|it| f64::from(u8::from(it != Number::default()))))
    }

    /// False for a text where it asks about a number.
    pub fn can_compare(&self, value: Cell<&str>) -> bool {
        self.number().is_none() || level(value).is_some()
    }

    /// Whether some value passes this condition and not `other`.
    pub fn can_pass_without(&self, other: &Self) -> bool {
        let beside = [self, other].into_iter().filter_map(Self::number);
        let beside = beside.flat_map(|it| [it.next_down(), it.next_up()]).map(Cell::Float);
        let values = [self.value.borrowed(), other.value.borrowed(), Cell::Text("\0")];
        beside.chain(values).any(|value| self.passes(value) && !other.passes(value))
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
