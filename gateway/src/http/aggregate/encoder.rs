//! Series as JSON or CSV. They are written by hand, since one can hold a million buckets.

use std::sync::Arc;

use clap::ValueEnum;
use saltline_engine::Cell;
use saltline_engine::aggregate::{Series, Summary};
use tokio::runtime::Handle;

use super::pipe::Pipe;
use super::plan::Subject;
use super::request::{Function, Request, check_fill};
use crate::csv_text;
use crate::http::Problem;
use crate::http::formats::{close, write_csv_time, write_json_text, write_json_time};

/// An answer below this size is sent whole, so its failures get a proper status.
const PART_BYTES: usize = 256 << 10;

pub struct Encoder {
    request: Arc<Request>,
    pipe: Pipe,
    out: Vec<u8>,
    /// What goes before each function's value.
    leads: Vec<String>,
    has_series: bool,
}

impl Encoder {
    pub fn new(request: Arc<Request>, pipe: Pipe) -> Self {
        let names = request.functions.iter().filter_map(ValueEnum::to_possible_value);
        let names: Vec<String> = names.map(|name| name.get_name().into()).collect();
        let (out, leads) = if request.is_csv {
            (csv_header(&request, &names), vec![",".into(); names.len()])
        } else {
            (b"{\"series\":[".into(), names.iter().map(|name| format!(",\"{name}\":")).collect())
        };
        Self { request, pipe, out, leads, has_series: false }
    }

    /// Writes a device's or group's series, each with how many devices it covers. It blocks.
    pub fn subject(
        &mut self,
        subject: &Subject,
        series: impl Iterator<Item = (Arc<str>, usize, Series)>,
    ) -> Result<(), Problem> {
        let mut series: Vec<_> = series.collect();
        if self.request.fill.is_some() {
            // A metric that was asked for by name is listed even if all its buckets are empty.
            let named = self.request.aggregate.metrics.iter();
            series.extend(named.map(|metric| (metric.clone(), 0, Series::new())));
            series.sort_by(|left, right| left.0.cmp(&right.0));
            series.dedup_by(|later, earlier| later.0 == earlier.0);
        }
        for (metric, devices, buckets) in series {
            let mut row_start = Vec::new();
            if self.request.is_csv {
                write_csv_labels(subject, &metric, &mut row_start);
            } else {
                let skipped = buckets.iter().map(|(_, summary)| summary.skipped).sum();
                self.begin_json_series(subject, &metric, devices, skipped);
                row_start.extend_from_slice(b"{\"ts\":");
            }
            self.buckets(&row_start, &metric, &buckets)?;
            if !self.request.is_csv {
                close(b"]}", &mut self.out);
            }
        }
        Ok(())
    }

    pub async fn end(mut self, next: Option<&str>) -> Result<(), Problem> {
        if !self.request.is_csv {
            self.out.extend(format!("],\"next\":{}}}\n", serde_json::json!(next)).bytes());
        }
        self.pipe.send(self.out).await
    }

    fn begin_json_series(&mut self, subject: &Subject, metric: &str, devices: usize, skipped: u64) {
        let out = &mut self.out;
        out.extend(std::mem::replace(&mut self.has_series, true).then_some(b','));
        match subject {
            Subject::Device(id) => {
                out.extend_from_slice(b"{\"device\":");
                write_json_text(id, out);
            }
            Subject::Group(values) => {
                let keys = self.request.group_by.iter().flatten();
                let group = serde_json::Value::from_iter(keys.cloned().zip(values.iter().cloned()));
                out.extend(format!("{{\"group\":{group},\"devices\":{devices}").bytes());
            }
        }
        out.extend_from_slice(b",\"metric\":");
        write_json_text(metric, out);
        out.extend(format!(",\"skipped\":{skipped},\"buckets\":[").bytes());
    }

    fn buckets(&mut self, row_start: &[u8], metric: &str, series: &Series) -> Result<(), Problem> {
        let request = self.request.clone();
        let Some(fill) = &request.fill else {
            let mut listed = series.iter().filter(|(_, one)| one.count > 0 || request.is_csv);
            return listed.try_for_each(|(start, one)| self.row(row_start, metric, *start, one));
        };
        let (buckets, empty) = (&request.aggregate.buckets, Summary::default());
        // `from=0` stands for the beginning of the data.
        let first = series.first().map_or(fill.end, |(start, _)| *start);
        let mut time = if fill.start == 0 { first } else { fill.start };
        let end = series.last().map_or(fill.end, |(start, _)| fill.end.max(start + 1));
        check_fill(buckets, &(time..end))?;
        let mut series = series.iter().peekable();
        while time < end {
            let bucket = buckets.of(time);
            let summary = series.next_if(|(start, _)| *start < bucket.end);
            self.row(row_start, metric, bucket.start, summary.map_or(&empty, |(_, one)| one))?;
            time = bucket.end;
        }
        Ok(())
    }

    fn row(
        &mut self,
        row_start: &[u8],
        metric: &str,
        start: i64,
        summary: &Summary,
    ) -> Result<(), Problem> {
        // Before the row and not after it, so that the last comma of a list is still here to take back.
        if self.out.len() >= PART_BYTES {
            let part = std::mem::replace(&mut self.out, Vec::with_capacity(PART_BYTES + 4096));
            Handle::current().block_on(self.pipe.send(part))?;
        }
        let (out, Request { is_csv, epoch, functions, .. }) = (&mut self.out, &*self.request);
        out.extend_from_slice(row_start);
        if *is_csv {
            write_csv_time(start, *epoch, out)
        } else {
            write_json_time(start, *epoch, out)
        }
        for (function, lead) in functions.iter().zip(&self.leads) {
            out.extend_from_slice(lead.as_bytes());
            if summary.count == 0 {
                out.extend_from_slice(if *is_csv { b"" } else { b"null" });
            } else if !write_value(*function, summary, out) {
                let detail = format!("a sum of {metric:?} is beyond the range of a 64-bit float");
                return Err(Problem::bad_request(detail));
            }
        }
        if *is_csv {
            out.push(b',');
            Cell::<&str>::from_u64(summary.skipped).write_json(out);
        }
        out.extend_from_slice(if *is_csv { b"\n" } else { b"}," });
        Ok(())
    }
}

/// False if no number can express it.
fn write_value(function: Function, summary: &Summary, out: &mut Vec<u8>) -> bool {
    match function {
        Function::Count => Cell::<&str>::from_u64(summary.count).write_json(out),
        Function::Sum => return summary.sum.write_json(out),
        Function::Min => summary.min.write_json(out),
        Function::Max => summary.max.write_json(out),
        Function::Avg => match summary.mean() {
            whole if whole == f64::from(whole as i32) => {
                Cell::<&str>::Decimal((whole as i64).into()).write_json(out);
            }
            mean => Cell::<&str>::Float(mean).write_json(out),
        },
        Function::First => summary.first.value.write_json(out),
        Function::Last => summary.last.value.write_json(out),
        Function::Increase => return summary.increase.write_json(out),
    }
    true
}

fn csv_header(request: &Request, functions: &[String]) -> Vec<u8> {
    let fixed = format!("metric,ts,{},skipped", functions.join(","));
    let mut out = Vec::new();
    for key in request.group_by.as_deref().unwrap_or(&["device".into()]) {
        let clashes = fixed.split(',').any(|name| name == key);
        csv_text::write_marked(key, clashes || csv_text::needs_apostrophe(key), &mut out);
        out.push(b',');
    }
    out.extend(fixed.bytes().chain([b'\n']));
    out
}

fn write_csv_labels(subject: &Subject, metric: &str, out: &mut Vec<u8>) {
    let labels = match subject {
        Subject::Device(id) => vec![Some(id.as_str())],
        Subject::Group(values) => values.iter().map(Option::as_deref).collect(),
    };
    for label in labels.into_iter().chain([Some(metric)]) {
        label.into_iter().for_each(|text| csv_text::write_field(text, out));
        out.push(b',');
    }
}
