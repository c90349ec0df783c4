//! Ten panels of a fleet's dashboard, and what each must show.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::{MEASUREMENT, METRICS, MINUTE, SECOND, Workload};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Mean,
    Min,
    Max,
    Sum,
    Count,
    Last,
}

pub struct Panel {
    pub function: Function,
    pub metric: &'static str,
    /// The length of a bucket. Without one, the whole range has one value.
    pub minutes: Option<i64>,
    /// It shows one device in so many.
    stride: u32,
    pub is_by_device: bool,
}

const fn panel(
    function: Function,
    metric: &'static str,
    minutes: i64,
    stride: u32,
    is_by_device: bool,
) -> Panel {
    Panel {
        function,
        metric,
        minutes: if minutes > 0 { Some(minutes) } else { None },
        stride,
        is_by_device,
    }
}

pub const PANELS: [Panel; 10] = [
    panel(Function::Mean, "temp", 10, 1, false),
    panel(Function::Max, "watt", 10, 1, false),
    panel(Function::Min, "volt", 30, 1, false),
    panel(Function::Sum, "flow", 60, 1, false),
    panel(Function::Count, "amp", 0, 1, false),
    panel(Function::Last, "temp", 0, 1, true),
    panel(Function::Mean, "hum", 0, 1, true),
    panel(Function::Max, "rpm", 5, 10, false),
    panel(Function::Mean, "co2", 2, 100, true),
    panel(Function::Mean, "bar", 1, u32::MAX, false),
];

impl Function {
    /// As InfluxQL has it.
    pub fn name(self) -> &'static str {
        ["mean", "min", "max", "sum", "count", "last"][self as usize]
    }
}

impl Panel {
    /// `None` for all.
    pub fn devices(&self, workload: &Workload) -> Option<Vec<String>> {
        let chosen = (0..workload.devices).step_by(self.stride as usize);
        (self.stride > 1).then(|| chosen.map(|device| workload.device_id(device)).collect())
    }

    /// As Grafana's builder spells it.
    pub fn influxql(&self, workload: &Workload) -> String {
        let Range { start, end } = workload.range();
        let [start, last] = [start, end - 1].map(|time| time / (SECOND / 1000));
        let devices = self
            .devices(workload)
            .map(|ids| format!(r#"("device"::tag =~ /^({})$/) AND "#, ids.join("|")));
        let buckets = self.minutes.map(|minutes| format!("time({minutes}m)"));
        let keys = buckets
            .into_iter()
            .chain(self.is_by_device.then(|| r#""device"::tag"#.into()))
            .join(", ");
        format!(
            r#"SELECT {}("{}") FROM "{MEASUREMENT}" WHERE {}time >= {start}ms and time <= {last}ms{}"#,
            self.function.name(),
            self.metric,
            devices.unwrap_or_default(),
            if keys.is_empty() { keys } else { format!(" GROUP BY {keys} fill(null)") },
        )
    }
}

/// For each panel, its values in ascending order.
pub fn expected(workload: &Workload) -> Vec<Vec<f64>> {
    // The count, sum, least, greatest and last, in hundredths.
    let mut buckets = PANELS.map(|_| BTreeMap::<_, [u64; 5]>::new());
    for device in 0..workload.devices {
        let points = workload.readings(device).collect_vec();
        for (panel, buckets) in
            PANELS.iter().zip(&mut buckets).filter(|(panel, _)| device.is_multiple_of(panel.stride))
        {
            let metric = METRICS.iter().position(|name| *name == panel.metric).unwrap_or_default();
            let bucket = |time| panel.minutes.map(|minutes| time / (minutes * MINUTE));
            for run in points.chunk_by(|one, other| bucket(one.time) == bucket(other.time)) {
                let key = (panel.is_by_device.then_some(device), bucket(run[0].time));
                let [count, sum, min, max, last] =
                    buckets.entry(key).or_insert([0, 0, u64::MAX, 0, 0]);
                for value in run.iter().map(|point| u64::from(point.hundredths[metric])) {
                    (*count, *sum, *min, *max, *last) =
                        (*count + 1, *sum + value, value.min(*min), value.max(*max), value);
                }
            }
        }
    }
    let values = |(panel, buckets): (&Panel, BTreeMap<_, [u64; 5]>)| {
        let value = |[count, sum, min, max, last]: [u64; 5]| match panel.function {
            Function::Mean => sum as f64 / count as f64 / 100.0,
            Function::Min => min as f64 / 100.0,
            Function::Max => max as f64 / 100.0,
            Function::Sum => sum as f64 / 100.0,
            Function::Count => count as f64,
            Function::Last => last as f64 / 100.0,
        };
        buckets.into_values().map(value).sorted_by(f64::total_cmp).collect()
    };
    PANELS.iter().zip(buckets).map(values).collect()
}
