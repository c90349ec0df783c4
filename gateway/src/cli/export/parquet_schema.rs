//! The Parquet columns that hold a metric's values exactly: one if a type fits them all, else one a type.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::Type;
use saltline_engine::{Cell, Chunk};

use crate::decode::file::parquet::NANOS_COLUMN;
use crate::decode::file::twins;

/// A column's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Double,
    Int,
    UInt,
    Bool,
    Text,
}

impl Kind {
    pub const COUNT: usize = 5;

    fn describe(self) -> (&'static str, Physical, Option<LogicalType>) {
        match self {
            Self::Double => ("double", Physical::DOUBLE, None),
            Self::Int => ("int64", Physical::INT64, None),
            Self::UInt => ("uint64", Physical::INT64, Some(LogicalType::integer(64, false))),
            Self::Bool => ("bool", Physical::BOOLEAN, None),
            Self::Text => ("text", Physical::BYTE_ARRAY, Some(LogicalType::String)),
        }
    }
}

/// The smallest type that holds a value, and whether a double holds it too.
#[inline]
fn classify(cell: Cell<&str>) -> (Kind, bool) {
    let is_double = |integer: i128| integer as f64 as i128 == integer;
    match cell {
        Cell::Decimal(decimal) if decimal.trimmed().scale() == 0 => {
            let integer = decimal.trimmed().mantissa();
            (Kind::Int, integer.unsigned_abs() <= 1 << 53 || is_double(integer.into()))
        }
        Cell::Decimal(_) | Cell::Float(_) => (Kind::Double, true),
        Cell::UInt(integer) => (Kind::UInt, is_double(integer.into())),
        Cell::Bool(_) => (Kind::Bool, false),
        Cell::Text(_) => (Kind::Text, false),
    }
}

/// What one metric's values are like.
#[derive(Default)]
pub struct TypeCounts {
    /// By the two parts of [`classify`].
    counts: [[u64; 2]; Kind::COUNT],
    has_negative_integer: bool,
}

impl TypeCounts {
    /// The type of the column that a value goes to.
    #[inline]
    pub fn kind_of(&self, cell: Cell<&str>) -> Kind {
        self.widen(classify(cell))
    }

    #[inline]
    fn widen(&self, (kind, is_double): (Kind, bool)) -> Kind {
        let has = |kind: Kind| self.counts[kind as usize] != [0, 0];
        match kind {
            _ if is_double && has(Kind::Double) => Kind::Double,
            Kind::Int if has(Kind::UInt) && !self.has_negative_integer => Kind::UInt,
            _ => kind,
        }
    }

    /// The types of its columns, the fullest first.
    fn kinds(&self) -> Vec<Kind> {
        let mut sizes = BTreeMap::<Kind, u64>::new();
        for kind in [Kind::Double, Kind::Int, Kind::UInt, Kind::Bool, Kind::Text] {
            for is_double in [false, true] {
                *sizes.entry(self.widen((kind, is_double))).or_default() +=
                    self.counts[kind as usize][usize::from(is_double)];
            }
        }
        let mut kinds: Vec<_> = sizes.keys().copied().filter(|kind| sizes[kind] > 0).collect();
        kinds.sort_by_key(|kind| std::cmp::Reverse(sizes[kind]));
        kinds
    }
}

/// The types that each metric has had.
#[derive(Default)]
pub struct ColumnStats(pub BTreeMap<Arc<str>, TypeCounts>);

pub struct MetricColumn {
    pub name: String,
    pub metric: Arc<str>,
    pub kind: Kind,
}

impl ColumnStats {
    pub fn add(&mut self, chunk: &Chunk) {
        for column in &chunk.columns {
            let types = self.0.entry(column.name.clone()).or_default();
            for cell in column.values.iter() {
                let (kind, is_double) = classify(cell);
                types.counts[kind as usize][usize::from(is_double)] += 1;
                types.has_negative_integer |= kind == Kind::Int
                    && matches!(cell, Cell::Decimal(number) if number.mantissa() < 0);
            }
        }
    }

    /// No two have one name, in any letter case.
    pub fn columns(&self) -> Vec<MetricColumn> {
        let titles = twins::numbered(&Vec::from_iter(self.0.keys()));
        let metrics = BTreeSet::from_iter(self.0.keys().map(|name| name.to_lowercase()));
        let mut taken = BTreeSet::from(["device", "ts", NANOS_COLUMN].map(String::from));
        let mut columns = Vec::new();
        for ((metric, types), title) in self.0.iter().zip(titles) {
            for (rank, kind) in types.kinds().into_iter().enumerate() {
                let mut name = if rank == 0 {
                    title.clone()
                } else {
                    format!("{title}:{}", kind.describe().0)
                };
                while (*name != **metric && metrics.contains(&name.to_lowercase()))
                    || !taken.insert(name.to_lowercase())
                {
                    name.insert(0, '\'');
                }
                columns.push(MetricColumn { name, metric: metric.clone(), kind });
            }
        }
        columns
    }
}

/// `ts` is in microseconds, since Spark refuses a file with a finer timestamp.
pub fn schema(has_nanos: bool, tags: &[String], columns: &[MetricColumn]) -> Result<Type> {
    let field = |name: &str, physical, logical, repetition| {
        let field = Type::primitive_type_builder(name, physical);
        field.with_logical_type(logical).with_repetition(repetition).build().map(Arc::new)
    };
    let text =
        |name, repetition| field(name, Physical::BYTE_ARRAY, Some(LogicalType::String), repetition);
    let time = LogicalType::timestamp(true, TimeUnit::MICROS);
    let mut fields = vec![
        text("device", Repetition::REQUIRED)?,
        field("ts", Physical::INT64, Some(time), Repetition::REQUIRED)?,
    ];
    if has_nanos {
        fields.push(field(NANOS_COLUMN, Physical::INT64, None, Repetition::REQUIRED)?);
    }
    for name in tags {
        fields.push(text(name, Repetition::OPTIONAL)?);
    }
    for column in columns {
        let (_, physical, logical) = column.kind.describe();
        fields.push(field(&column.name, physical, logical, Repetition::OPTIONAL)?);
    }
    Type::group_type_builder("points").with_fields(fields).build()
}
