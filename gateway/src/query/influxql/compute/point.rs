//! A value of a call.

use crate::query::influxql::value::Value;

#[derive(Clone)]
pub struct Point {
    pub time: i64,
    pub value: Value,
    /// All inputs of the point that a selector picked, if any are shown beside it.
    pub row: Box<[Value]>,
}

impl Point {
    pub fn new(time: i64, value: Value) -> Self {
        Self { time, value, row: Box::default() }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        24 + self.value.bytes() + self.row.iter().map(Value::bytes).sum::<usize>()
    }
}
