//! The functions of an aggregate, each read from a bucket's summary.

use clap::ValueEnum;
use saltline_engine::Cell;
use saltline_engine::aggregate::Summary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Function {
    Count,
    Sum,
    Min,
    Max,
    #[value(alias = "mean")]
    Avg,
    First,
    Last,
    Increase,
    Resets,
}

impl Function {
    /// Only these need values outside the range.
    pub fn needs_increase(self) -> bool {
        matches!(self, Self::Increase | Self::Resets)
    }

    /// Appends its value as JSON. False if no number can express it.
    pub fn write_json(self, summary: &Summary, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Count => Cell::<&str>::from_u64(summary.count).write_json(out),
            Self::Sum => return summary.sum.write_json(out),
            Self::Min => summary.min.write_json(out),
            Self::Max => summary.max.write_json(out),
            Self::Avg => match summary.mean() {
                whole if whole == f64::from(whole as i32) => {
                    Cell::<&str>::Decimal((whole as i64).into()).write_json(out);
                }
                mean => Cell::<&str>::Float(mean).write_json(out),
            },
            Self::First => summary.first.value.write_json(out),
            Self::Last => summary.last.value.write_json(out),
            Self::Increase => {
                return summary
                    .increase
                    .as_ref()
                    .is_some_and(|increase| increase.total.write_json(out));
            }
            Self::Resets => Cell::<&str>::from_u64(resets(summary)).write_json(out),
        }
        true
    }
}

pub fn resets(summary: &Summary) -> u64 {
    summary.increase.as_ref().map_or(0, |increase| increase.resets)
}
