//! Columns that say what a row measures, rather than hold a measurement. Rows of different things never share a metric.

use anyhow::{bail, ensure};
use foldhash::HashMap;
use itertools::Itertools;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::column::{Column, Kind, SampledRows, listed, named};
use super::conventions::Example;
use super::names;
use super::reader::{Fault, shown};

/// One row per metric. The row's other columns describe that metric, and are named after it.
pub struct Long {
    /// Joined with a dot.
    pub metric: Vec<usize>,
    pub value: Option<usize>,
}

/// A column that is stored as a metric, as long as it never changes for a device.
pub struct Label {
    pub index: usize,
    name: String,
    value_name: Option<String>,
    /// By device, and by metric where rows name one.
    first: HashMap<u64, Example>,
}

/// Looks among the columns that hold neither the time nor the device.
pub fn find(
    columns: &[Column<'_>],
    rows: &SampledRows<'_>,
    notes: &mut Vec<String>,
) -> anyhow::Result<(Option<Long>, Vec<Label>)> {
    let options = rows.options;
    let given = |name: &String| named(columns, name);
    let mut metric: Vec<_> = options.metric_columns.iter().map(given).try_collect()?;
    let is_open = |it: &&Column<'_>| rows.is_open(it) && it.cells.iter().any(|it| !it.is_empty());
    let value = match &options.value_column {
        Some(name) => Some(given(name)?),
        None => value_column(columns, &metric),
    };
    ensure!(
        !metric.iter().any(|column| Some(column.index) == value.map(|it| it.index)),
        "--metric-column and --value-column name the same column"
    );
    let others =
        || columns.iter().filter(|it| Some(it.index) != value.map(|it| it.index)).filter(is_open);

    if metric.is_empty() && value.is_some() {
        let texts = || others().filter(|column| column.kind == Kind::Text);
        metric = texts().filter(|column| names::is_metric(column.title)).collect();
        if metric.is_empty() {
            let is_likely = |it: &&Column<'_>| {
                options.value_column.is_some()
                    || (names::may_be_metric(it.title) && varies(it, rows))
            };
            metric = texts().filter(is_likely).collect();
        }
        if metric.len() > 1 || (metric.is_empty() && options.value_column.is_some()) {
            let likely = if metric.is_empty() { listed(others()) } else { listed(metric) };
            bail!(
                "the file seems to have one row per metric; say which column names it with \
                 --metric-column, once or several times, or which is a metric itself with --text \
                 (perhaps {likely})"
            );
        }
    }

    let is_long = !metric.is_empty();
    let rest = || others().filter(|column| !metric.iter().any(|it| it.index == column.index));
    let is_alone = rest().count() == 1 && !is_long && !rows.has_own_time();
    let is_label = |column: &&Column<'_>| {
        let (title, is_text) = (column.title, column.kind == Kind::Text);
        if value.is_some() || is_long {
            names::is_series_label(title)
                || (names::plain(title) == "id" && !column.cells.iter().all_unique())
                || (is_alone && is_text && !names::is_remark(title))
        } else {
            (options.device.is_some() && names::is_source(title, is_text))
                || (is_text && names::is_metric(title) && !rows.has_own_time())
        }
    };
    let label = |column: &Column<'_>| Label {
        index: column.index,
        name: column.name(),
        value_name: value.map(Column::name),
        first: HashMap::default(),
    };
    let labels = rest().filter(is_label).map(label).collect();
    let long = is_long.then(|| {
        let values = value.map(|it| format!(", and its value from {}", listed([it])));
        notes.push(format!(
            "each row's metric is read from {}{}",
            listed(metric.iter().copied()),
            values.unwrap_or_default()
        ));
        Long { metric: metric.iter().map(|it| it.index).collect(), value: value.map(|it| it.index) }
    });
    Ok((long, labels))
}

fn value_column<'a>(columns: &'a [Column<'a>], metric: &[&Column<'_>]) -> Option<&'a Column<'a>> {
    let others =
        || columns.iter().filter(|column| !metric.iter().any(|it| it.index == column.index));
    let only =
        |test: &dyn Fn(&str) -> bool| others().filter(|it| it.is_named(test)).exactly_one().ok();
    // Home Assistant's history.
    let has_entities = only(&|name| name == "entity_id").is_some();
    only(&names::is_value)
        .or_else(|| only(&|name| name == "state" && has_entities))
        .or_else(|| only(&|name| !metric.is_empty() && !name.is_empty() && !names::is_unit(name)))
}

/// Whether some device's rows differ in it.
fn varies(column: &Column<'_>, rows: &SampledRows<'_>) -> bool {
    let devices = rows.devices.iter().chain(std::iter::repeat(&""));
    let pairs = devices.zip(&column.cells).filter(|(_, cell)| !cell.is_empty());
    !pairs.unique().map(|(device, _)| device).all_unique()
}

impl Label {
    /// Takes each row's cell in the first pass.
    pub fn check(
        &mut self,
        device: &str,
        metric: &str,
        text: &str,
        line: u64,
    ) -> Result<(), Fault> {
        if text.is_empty() {
            return Ok(());
        }
        let key = xxh3_64_with_seed(metric.as_bytes(), xxh3_64(device.as_bytes()));
        let first = self.first.entry(key).or_insert_with(|| Example { line, text: text.into() });
        if first.text == text {
            return Ok(());
        }
        let name = shown(&self.name);
        let value = self.value_name.as_ref().map(|it| format!(" --value-column {}", shown(it)));
        let as_metric = match metric {
            "" => format!("give --metric-column {name}{}", value.unwrap_or_default()),
            _ => "give a --metric-column for each column that does".into(),
        };
        Err(Fault::File(format!(
            "{name} is {} here but {first}, so these rows may measure different things. \
             If it names the device, give --device-column {name} and no --device; if it names the metric, \
             {as_metric}; if it is a reading, give --text {name} or --numbers {name}",
            shown(text)
        )))
    }
}
