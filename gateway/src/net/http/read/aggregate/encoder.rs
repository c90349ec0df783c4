//! Series as JSON or CSV. Buckets are written by hand, since a series can hold millions.

use std::collections::{BTreeMap, VecDeque};

use saltline_engine::Cell;
use saltline_engine::aggregate::Summary;
use serde::Serialize;
use utoipa::ToSchema;

use super::request::Request;
use crate::base::csv_text;
use crate::net::http::openapi::shapes::Bucket;
use crate::net::http::response::formats::close;
use crate::net::http::response::gaps::{self, GapView};
use crate::net::http::response::unknown::UnknownView;
use crate::query::QueryError;
use crate::query::aggregate::{Function, Part, Rows, Subject, resets};

/// An answer below this size is sent whole, so its failures get a proper status.
const TEXT_BYTES: usize = if cfg!(test) { 300 } else { 256 << 10 };
const LABEL_BITS: u32 = 9;

#[derive(ToSchema)]
#[expect(dead_code, reason = "its series are sent one by one")]
pub struct SeriesPage<'a> {
    series: Vec<Series<'a>>,
    #[schema(required)]
    next: Option<String>,
    /// Only in a partial answer: what it may lack.
    partial: Option<Vec<GapView>>,
    /// The metrics that were asked for and that no selected device has, if there are any.
    unknown_metrics: Option<Vec<UnknownView>>,
}

#[derive(Default, Serialize, ToSchema)]
struct Series<'a> {
    /// Without `group_by`.
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<&'a str>,
    /// With `group_by`: the value of each of its tags, or null.
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<BTreeMap<&'a String, &'a Option<String>>>,
    metric: &'a str,
    /// Oldest first.
    #[schema(value_type = Vec<Bucket>)]
    buckets: [(); 0],
    /// With `group_by`: how many devices the series joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    devices: Option<u64>,
    /// Text values, which only `duration`, `covered`, `changes` and `rises` cover.
    skipped: u64,
    /// With `increase` or `resets`: how many falls were taken for resets, in all buckets together.
    #[serde(skip_serializing_if = "Option::is_none")]
    resets: Option<u64>,
}

pub struct Encoder {
    request: Request,
    /// Those that are still to be written.
    pub parts: VecDeque<Part>,
    /// Whether some of the first of them is written.
    has_begun: bool,
    rows: Rows,
    /// What goes before each row of this series.
    row_start: Vec<u8>,
    /// Of this series so far.
    skipped: u64,
    resets: u64,
    out: Vec<u8>,
    /// What goes before each function's value.
    leads: Vec<String>,
    /// Some buckets' starts as text, by their hash. Each series has them again.
    labels: Vec<(i64, Vec<u8>)>,
}

impl Encoder {
    pub fn new(request: Request) -> Self {
        let names = Vec::from_iter(request.query.functions.iter().map(Function::to_string));
        let (out, leads) = if request.is_csv {
            (csv_header(&request, &names), vec![",".into(); names.len()])
        } else {
            (b"{\"series\":[".into(), names.iter().map(|name| format!(",\"{name}\":")).collect())
        };
        let (parts, has_begun, rows, row_start, skipped, resets) = Default::default();
        let labels = vec![Default::default(); 1 << LABEL_BITS];
        Self { request, parts, has_begun, rows, row_start, skipped, resets, out, leads, labels }
    }

    /// Writes the parts, until it has enough text to send. `None` once they are all written.
    pub fn encode(&mut self) -> Result<Option<Vec<u8>>, QueryError> {
        let (query, empty) = (self.request.query.clone(), Summary::default());
        while let Some(part) = self.parts.pop_front() {
            if !std::mem::replace(&mut self.has_begun, true) {
                self.begin(&part)?;
            }
            while self.out.len() < TEXT_BYTES
                && let Some((start, summary)) = self.rows.next(&query, &part)
            {
                let summary = summary.unwrap_or(&empty);
                self.skipped += summary.skipped;
                self.resets += resets(summary);
                // CSV has no other place to tell of a bucket whose values were all skipped.
                if summary.count > 0
                    || self.request.is_csv && summary.skipped > 0
                    || query.fill.is_some()
                    || query.functions.iter().any(|function| function.has_value(summary))
                {
                    self.row(&part.metric, start, summary)?;
                }
            }
            if self.out.len() >= TEXT_BYTES {
                self.parts.push_front(part);
                // The last comma of a list stays, to be taken back.
                let mut rest = Vec::with_capacity(TEXT_BYTES + 4096);
                rest.extend(self.out.pop_if(|last| *last == b','));
                return Ok(Some(std::mem::replace(&mut self.out, rest)));
            }
            self.has_begun = false;
            if let Some(devices) = part.devices.filter(|_| !self.request.is_csv) {
                self.end_json_series(devices);
            }
        }
        self.parts = VecDeque::new();
        Ok(None)
    }

    /// The rest of the answer.
    pub fn end(&mut self, next: Option<&str>, members: &[u8]) -> Vec<u8> {
        let (mut out, Request { is_csv, labels, query }) =
            (std::mem::take(&mut self.out), &self.request);
        if !is_csv {
            close(format!("],\"next\":{}", serde_json::json!(next)).as_bytes(), &mut out);
            out.extend(gaps::member(query.partial.as_ref(), labels.epoch));
            out.extend_from_slice(members);
            out.extend_from_slice(b"}\n");
        }
        out
    }

    fn begin(&mut self, part: &Part) -> Result<(), QueryError> {
        self.rows.begin(&self.request.query, part)?;
        if !part.is_first {
            return Ok(());
        }
        (self.skipped, self.resets) = (0, 0);
        self.row_start.clear();
        if self.request.is_csv {
            write_csv_labels(&part.subject, &part.metric, &mut self.row_start);
            return Ok(());
        }
        self.row_start.extend_from_slice(b"{\"ts\":");
        let keys = self.request.query.group_by.iter().flatten();
        let (device, group) = match &*part.subject {
            Subject::Device(id) => (Some(id.as_str()), None),
            Subject::Group(values) => (None, Some(keys.zip(values).collect())),
        };
        let series = Series { device, group, metric: &part.metric, ..Series::default() };
        // It has only text and numbers, so it cannot fail. Its list of buckets is then opened again.
        let _ = serde_json::to_writer(&mut self.out, &series);
        self.out.truncate(self.out.len() - r#"],"skipped":0}"#.len());
        Ok(())
    }

    /// The totals come last, since a long series is sent before they are known.
    fn end_json_series(&mut self, devices: usize) {
        let query = &self.request.query;
        close(b"]", &mut self.out);
        for (lead, total, is_listed) in [
            (",\"devices\":", devices as u64, query.group_by.is_some()),
            (",\"skipped\":", self.skipped, true),
            (",\"resets\":", self.resets, query.needs_increase()),
        ] {
            if is_listed {
                self.out.extend_from_slice(lead.as_bytes());
                Cell::<&str>::from_u64(total).write_json(&mut self.out);
            }
        }
        self.out.extend_from_slice(b"},");
    }

    fn row(&mut self, metric: &str, start: i64, summary: &Summary) -> Result<(), QueryError> {
        let (out, Request { is_csv, labels, query }) = (&mut self.out, &self.request);
        out.extend_from_slice(&self.row_start);
        let slot = (start as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - LABEL_BITS);
        let (time, label) = &mut self.labels[slot as usize];
        if *time != start || label.is_empty() {
            label.clear();
            *time = start;
            if *is_csv { labels.write_csv(start, label) } else { labels.write_json(start, label) }
        }
        out.extend_from_slice(label);
        for (function, lead) in query.functions.iter().zip(&self.leads) {
            out.extend_from_slice(lead.as_bytes());
            if !function.has_value(summary) {
                out.extend_from_slice(if *is_csv { b"" } else { b"null" });
            } else if !function.write_json(summary, out) {
                return Err(QueryError::Overflow(metric.into()));
            }
        }
        if *is_csv {
            out.push(b',');
            Cell::<&str>::from_u64(summary.skipped).write_json(out);
            if ends_with_resets(&query.functions) {
                out.push(b',');
                Cell::<&str>::from_u64(resets(summary)).write_json(out);
            }
        }
        out.extend_from_slice(if *is_csv { b"\n" } else { b"}," });
        Ok(())
    }
}

/// An `increase` never comes without the resets that it assumed. Last, so that no other column moves.
fn ends_with_resets(functions: &[Function]) -> bool {
    functions.contains(&Function::Increase) && !functions.contains(&Function::Resets)
}

fn csv_header(request: &Request, functions: &[String]) -> Vec<u8> {
    let resets = if ends_with_resets(&request.query.functions) { ",resets" } else { "" };
    let fixed = format!("metric,ts,{},skipped{resets}", functions.join(","));
    let mut out = Vec::new();
    for key in request.query.group_by.as_deref().unwrap_or(&["device".into()]) {
        let clashes = fixed.split(',').any(|name| name == key);
        csv_text::write_marked(key, clashes || csv_text::needs_apostrophe(key), &mut out);
        out.push(b',');
    }
    out.extend(fixed.bytes().chain([b'\n']));
    out
}

fn write_csv_labels(subject: &Subject, metric: &str, out: &mut Vec<u8>) {
    match subject {
        Subject::Device(id) => {
            csv_text::write_field(id, out);
            out.push(b',');
        }
        Subject::Group(values) => {
            for value in values.iter() {
                value.iter().for_each(|text| csv_text::write_tag(text, out));
                out.push(b',');
            }
        }
    }
    csv_text::write_field(metric, out);
    out.push(b',');
}
