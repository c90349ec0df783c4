//! Aggregates with a choice of functions, among them those that account for time.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use super::aggregate::{Aggregate, Answer, Series};
use super::handle::{Query, ReadError, Reader};
use super::values::spelled;
use crate::Timestamp;
use crate::http::Params;

/// What to work out for each bucket.
///
/// A value *holds* from its time until the metric's next, also from before the range. It lapses once
/// the device has sent nothing for the [hold](FiguresQuery::hold), and never holds into the future.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Function {
    /// How many numbers there are.
    Count,
    /// Their sum.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// Their mean, in which each reading weighs alike.
    Avg,
    /// The oldest.
    First,
    /// The newest.
    Last,
    /// How far they rose as a counter.
    Increase,
    /// How many falls `Increase` takes for resets.
    Resets,
    /// Their deviation, as that of a sample.
    Stddev,
    /// From 0 to 100, with up to three decimals. 50 is the median.
    Percentile(f64),
    /// The mean of the held values, weighted by time.
    TimeAvg,
    /// The held value times hours, so watts give watt-hours.
    Integral,
    /// The seconds for which the held value passes the [condition](FiguresQuery::condition).
    Duration,
    /// The seconds for which any value holds.
    Covered,
    /// Steps to another value.
    Changes,
    /// Steps upward, and from `OFF` to `ON`.
    Rises,
}

/// Its name in the HTTP API.
impl fmt::Display for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percentile(percent) => write!(formatter, "p{percent}"),
            Self::TimeAvg => formatter.write_str("time_avg"),
            word => formatter.write_str(&format!("{word:?}").to_lowercase()),
        }
    }
}

/// What an empty bucket has for its least, greatest, mean, oldest, newest and percentiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fill {
    /// Nothing.
    Null,
    /// The value that holds at its start.
    Previous,
    /// The value at its start on the line between the readings around it.
    Linear,
}

/// An [`Aggregate`] with its functions.
///
/// ```no_run
/// # async fn example(reader: saltline_sdk::Reader) -> Result<(), saltline_sdk::ReadError> {
/// use saltline_sdk::{Aggregate, Function, Selection};
///
/// let query = Aggregate::of(Selection::all().device("freezer-1"))
///     .functions(&[Function::TimeAvg, Function::Duration])
///     .condition("temp>-15");
/// for series in reader.figures(&query).await? {
///     println!("{:?} s too warm", series.buckets[0].get(Function::Duration));
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct FiguresQuery(Params);

impl Aggregate {
    /// Just these, for [`Reader::figures`].
    pub fn functions(self, functions: &[Function]) -> FiguresQuery {
        FiguresQuery(self.params.with("fn", functions).with("epoch", ["ns"]))
    }
}

impl FiguresQuery {
    /// What [`Function::Duration`] asks of the held value, such as `temp>-15` or `mode=eco`. Several
    /// must name one metric, and must all pass.
    pub fn condition(self, condition: impl Into<String>) -> Self {
        Self(self.0.with("where", [condition.into()]))
    }

    /// How long a device may send nothing before its values lapse. The default is 24 hours.
    pub fn hold(self, length: Duration) -> Self {
        Self(self.0.with("hold", [spelled(length)]))
    }

    /// Lists empty buckets too.
    pub fn fill(self, fill: Fill) -> Self {
        Self(self.0.with("fill", [format!("{fill:?}").to_lowercase()]))
    }
}

/// The functions' values in one bucket.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Figures {
    ts: i64,
    #[serde(flatten)]
    values: BTreeMap<String, Option<f64>>,
}

impl Figures {
    /// When the bucket starts.
    pub fn time(&self) -> Timestamp {
        Timestamp::from_nanos(self.ts)
    }

    /// `None` if the function has no value here, or was not asked for.
    pub fn get(&self, function: Function) -> Option<f64> {
        *self.values.get(&function.to_string())?
    }
}

impl Reader {
    /// A series for each device or group and each metric that has a value, or holds one, in the range.
    pub async fn figures(&self, query: &FiguresQuery) -> Result<Vec<Series<Figures>>, ReadError> {
        self.run(self.series_of_figures(query)).await
    }

    /// [`figures`](Self::figures), for programs that are not async.
    pub fn figures_blocking(
        &self,
        query: &FiguresQuery,
    ) -> Result<Vec<Series<Figures>>, ReadError> {
        self.run_blocking(self.series_of_figures(query))
    }

    fn series_of_figures(&self, query: &FiguresQuery) -> impl Query<Vec<Series<Figures>>> + use<> {
        let request = self.http.get(&["aggregate"], &query.0);
        async {
            let Answer { series, unknown_metrics } = request.fetch::<Answer<Figures>>().await?;
            unknown_metrics.into_iter().next().map_or(Ok(series), |unknown| {
                Err(ReadError::UnknownMetric { name: unknown.name, nearest: unknown.nearest })
            })
        }
    }
}
