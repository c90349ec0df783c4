//! What a JSON row's keys hold: its device, its time, or a part of the layout.

use std::borrow::Cow;
use std::collections::BTreeMap;

use itertools::Itertools;
use saltline_engine::{Cell, Row};

use super::split;
use crate::decode::Cause;
use crate::decode::file::column::{Column, SampledRows};
use crate::decode::file::layout::Layout;
use crate::decode::file::reader::{Fault, shown};
use crate::decode::file::times::Times;
use crate::decode::file::{Options, Sample, names};
use crate::decode::flatten::{Flattener, is_wrapper};
use crate::decode::json::{Document, Kind, Node};
use crate::decode::time::{ParsedTime, TimeFault};
use crate::decode::time_keys::Search;
use crate::decode::value::ValueOptions;

const SAMPLE_ROWS: usize = 500;
const KEYS_MAX: usize = 1000;

/// The first rows as a table, so that their keys are judged as columns are.
#[derive(Default)]
struct Sampled {
    devices: Vec<String>,
    times: Vec<String>,
    time_keys: Vec<String>,
    /// Each key's values, up to the last row that has it.
    cells: BTreeMap<String, Vec<String>>,
}

/// The layout, and the keys that its columns' numbers stand for.
pub fn layout(
    start: &Sample,
    split: split::Split,
    options: &Options,
    notes: &mut Vec<String>,
) -> anyhow::Result<(Layout, Vec<String>)> {
    let (mut sampled, mut flattener, times) =
        (Sampled::default(), Flattener::default(), options.times());
    let as_text = ValueOptions { text: vec!["*".into()], ..ValueOptions::default() };
    let is_told = options.value_column.is_some()
        || !options.metric_columns.is_empty()
        || options.time_columns().1.is_some();
    // The passes will say what is wrong with the file, and this one may end in the middle of a row.
    let _ = split(start.text(), &mut |_, object, around| {
        anyhow::ensure!(sampled.times.len() < SAMPLE_ROWS);
        let Ok(document) = Document::parse(object) else { return Ok(()) };
        let row = document.root();
        anyhow::ensure!(is_told || !is_own(row));
        flattener.clear();
        let Ok(found) = identify(row, around, options, &times, &mut flattener.used) else {
            return Ok(());
        };
        flattener.add_point(&as_text, row);
        let Ok(Some((shape, cells))) = flattener.fields.finish() else { return Ok(()) };
        for (key, cell) in Row::new(0, &shape, cells).metrics() {
            if let Cell::Text(text) = cell
                && (sampled.cells.len() < KEYS_MAX || sampled.cells.contains_key(&**key))
            {
                let cells = sampled.cells.entry(key.to_string()).or_default();
                cells.resize(sampled.times.len(), String::new());
                cells.push(text.into());
            }
        }
        sampled.devices.push(found.device.into());
        sampled.times.push(found.time.to_string());
        sampled.time_keys.push(found.time_key.into());
        Ok(())
    });

    let rows = sampled.times.len();
    let columns = sampled.cells.iter().enumerate().map(|(index, (key, cells))| {
        Column::new(index, key, cells.iter().map(String::as_str).pad_using(rows, |_| "").collect())
    });
    let mut columns = columns.collect_vec();
    let [devices, times] =
        [&sampled.devices, &sampled.times].map(|all| all.iter().map(String::as_str).collect_vec());
    let titles =
        sampled.time_keys.iter().map(String::as_str).all_equal_value().into_iter().collect_vec();
    let rows =
        SampledRows { options, titles: &titles, zone: None, times: &times, devices: &devices };
    let layout = Layout::find(&mut columns, &rows, notes)?;
    Ok((layout, sampled.cells.into_keys().collect()))
}

pub struct Identity<'a> {
    /// As the file names it. Empty if it names none, and `--device` does.
    pub device: &'a str,
    pub time: Cow<'a, str>,
    pub stated: Result<ParsedTime, TimeFault>,
    /// The key of the time, or of its first part.
    pub time_key: &'a str,
}

/// The value whose flattened name is `name`.
pub fn member<'a>(row: Node<'a>, name: &str) -> Option<Node<'a>> {
    let inner = || row.children().filter(|it| is_wrapper(*it)).find_map(|inner| inner.at(name));
    row.at(name).or_else(inner)
}

/// Whether the row is as the gateway writes it, so that its metrics are just that.
pub fn is_own(row: Node<'_>) -> bool {
    row.children().any(|member| member.key() == "metrics" && is_wrapper(member))
}

/// `around` is the device that the document names. The ids of the values that are read go to `used`.
pub fn identify<'a>(
    row: Node<'a>,
    around: Option<&'a str>,
    options: &'a Options,
    times: &Times,
    used: &mut Vec<usize>,
) -> Result<Identity<'a>, Fault> {
    if row.kind() != Kind::Object {
        return Err(Cause::not_a_point().into());
    }
    let mut take = |node: Option<Node<'a>>| {
        used.push(node?.id());
        node?.scalar()
    };
    let lacks = |name| Fault::Row(format!("the row has no {}", shown(name)));
    let device = match &options.device_column {
        Some(name) => take(member(row, name)).ok_or_else(|| lacks(name))?,
        None => {
            let is_free = |key: &str| !(options.device.is_some() && options.claims(key));
            let scalars = || row.children().filter(|it| it.scalar().is_some() && is_free(it.key()));
            let own = scalars().find(|member| member.key() == "device");
            let own = own.or_else(|| scalars().find(|member| names::is_device(member.key())));
            let own = own.or_else(|| row.at("device.id").filter(|_| is_free("device.id")));
            take(own).or(around).or(options.device.as_ref().map(|_| "")).ok_or_else(|| {
                Fault::Row(
                    "the row has no \"device\"; say whose it is with --device ID or --device-column NAME".into(),
                )
            })?
        }
    };
    if let (columns @ [time_key, ..], _) = options.time_columns() {
        let parts = columns.iter().map(|name| take(member(row, name)).ok_or_else(|| lacks(name)));
        let time = parts.collect::<Result<Vec<_>, _>>()?.join(" ");
        return Ok(Identity { device, stated: times.parse(&time), time: time.into(), time_key });
    }
    let search = Search { format: times.format.as_ref(), is_backfill: true, needs_time: true };
    let keys = search.find(row)?.ok_or_else(|| {
        Fault::Row("no key clearly holds the row's time; name it with --time-column".into())
    })?;
    used.extend(keys.nodes.into_iter().flatten().map(Node::id));
    let time_key = keys.nodes[0].map_or("", Node::key);
    Ok(Identity { device, time: keys.text, stated: keys.stated, time_key })
}
