//! Statements, as they were written.

use jiff::tz::TimeZone;

use crate::query::influxql::value::Value;
use crate::query::series::Pattern;

#[derive(Debug)]
pub enum Statement {
    Select(Box<Select>),
    Show(Box<Show>),
    CreateDatabase,
}

impl Statement {
    pub fn reads(&self) -> bool {
        !matches!(self, Self::CreateDatabase)
    }
}

#[derive(Debug)]
pub struct Select {
    /// Each with its alias.
    pub fields: Vec<(Expr, Option<String>)>,
    pub sources: Vec<Source>,
    pub condition: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub fill: Fill,
    /// `None` without `ORDER BY`.
    pub is_descending: Option<bool>,
    pub rows: Window,
    pub series: Window,
    pub zone: Option<TimeZone>,
}

impl Select {
    /// The parts of its columns and condition, and of its subqueries'.
    pub fn size(&self) -> usize {
        let own = self.fields.iter().map(|(expr, _)| expr).chain(&self.condition).map(Expr::size);
        let inner = self.sources.iter().map(|source| match source {
            Source::Subquery(select) => select.size(),
            Source::Measurement(_) => 0,
        });
        own.chain(inner).sum()
    }
}

#[derive(Debug)]
pub struct Show {
    pub listing: Listing,
    pub database: Option<String>,
    /// Empty means all.
    pub measurements: Vec<Measurement>,
    pub condition: Option<Expr>,
    pub rows: Window,
    pub series: Window,
}

#[derive(Debug)]
pub enum Listing {
    Databases,
    RetentionPolicies,
    Measurements,
    FieldKeys,
    TagKeys,
    /// Of the keys for which matching is as wanted.
    TagValues(Pattern, bool),
    Series,
}

impl Listing {
    pub fn is_of_series(&self) -> bool {
        !matches!(self, Self::Databases | Self::RetentionPolicies)
    }
}

#[derive(Debug)]
pub enum Source {
    Measurement(Measurement),
    Subquery(Select),
}

#[derive(Debug)]
pub struct Measurement {
    pub database: Option<String>,
    pub policy: Option<String>,
    pub name: Pattern,
}

/// `OFFSET` and `LIMIT`, or `SOFFSET` and `SLIMIT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub offset: usize,
    pub limit: usize,
}

impl Window {
    pub const ALL: Self = Self { offset: 0, limit: usize::MAX };

    pub fn end(self) -> usize {
        self.offset.saturating_add(self.limit)
    }

    pub fn contains(self, place: usize) -> bool {
        (self.offset..self.end()).contains(&place)
    }

    pub fn of<T>(self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().skip(self.offset).take(self.limit)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    Null,
    None,
    Previous,
    Linear,
    Number(Value),
}

#[derive(Clone, Debug)]
pub enum Expr {
    Literal(Value),
    /// In nanoseconds.
    Duration(i64),
    Name(String, Cast),
    Wildcard(Cast),
    Pattern(Pattern),
    /// The name is in lower case.
    Call(String, Vec<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
}

/// What follows `::`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cast {
    None,
    Tag,
    Field,
    Float,
    Integer,
    Text,
    Boolean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Matches,
    Mismatches,
    Add,
    Subtract,
    Or,
    Xor,
    Multiply,
    Divide,
    Remainder,
    And,
}

impl Operator {
    /// Higher binds tighter. Comparisons have 0.
    pub fn precedence(self) -> u8 {
        match self {
            Self::Add | Self::Subtract | Self::Or | Self::Xor => 1,
            Self::Multiply | Self::Divide | Self::Remainder | Self::And => 2,
            _ => 0,
        }
    }
}

impl Expr {
    pub fn is_time(&self) -> bool {
        matches!(self, Self::Name(name, Cast::None) if name.eq_ignore_ascii_case("time"))
    }

    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Call(_, parts) | Self::All(parts) | Self::Any(parts) => parts.iter().collect(),
            Self::Binary(_, left, right) => vec![left, right],
            _ => Vec::new(),
        }
    }

    fn size(&self) -> usize {
        1 + self.children().into_iter().map(Self::size).sum::<usize>()
    }

    /// Whether it, or any part of it, passes.
    pub fn has(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.has(test))
    }
}
