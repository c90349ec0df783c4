//! What the user says about a file.

use anyhow::{Context, bail};
use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use super::names;
use super::numbers::DecimalMark;
use super::reader::{Fault, shown};
use super::times::Times;
use crate::base::time;
use crate::decode::time::TimeFormat;

/// How to read the file.
#[derive(Default, clap::Args)]
pub struct Options {
    /// The device of every row
    #[arg(long, value_name = "ID", value_parser = device_id, conflicts_with = "device_column")]
    pub device: Option<String>,
    /// The column or key that names each row's device [default: device or device_id]
    #[arg(long, value_name = "NAME")]
    pub device_column: Option<String>,
    /// The column or key that holds the time; several are joined with a space
    #[arg(long = "time-column", value_name = "NAME")]
    pub time_columns: Vec<String>,
    /// A pattern such as '%d/%m/%Y %H:%M', an epoch unit (s, ms, us, ns), excel or interval
    #[arg(long, value_name = "FMT")]
    pub time_format: Option<TimeFormat>,
    /// The zone of times that have no offset, such as UTC, Europe/Berlin or +08:00
    #[arg(long, value_name = "ZONE", value_parser = time::parse_zone, allow_hyphen_values = true)]
    pub timezone: Option<TimeZone>,
    /// With one row per metric: the column or key that names it; several are joined with a dot
    #[arg(long = "metric-column", value_name = "NAME")]
    pub metric_columns: Vec<String>,
    /// With one row per metric: the column or key that holds its value
    #[arg(long, value_name = "NAME")]
    pub value_column: Option<String>,
    /// A value that means "no reading", such as -999; NAME=TEXT limits it to one column
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub missing: Vec<String>,
    /// A number that is a real reading, although it looks like a code for a missing one
    #[arg(long, value_name = "NUMBER", allow_hyphen_values = true)]
    pub not_missing: Vec<String>,
    /// A column, key or metric whose values are text, whatever they look like
    #[arg(long, value_name = "NAME")]
    pub text: Vec<String>,
    /// A column, key or metric whose digits are numbers, although they look like ids (090) or are in quotes
    #[arg(long, value_name = "NAME")]
    pub numbers: Vec<String>,
    /// The decimal mark, where the file leaves it open
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
    /// The line that names the columns, counted from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub header_line: Option<u64>,
    /// The encoding of a file that is not UTF-8 and has no byte-order mark, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// The kind of file, where its first lines leave it open
    #[arg(long, value_name = "KIND")]
    pub input: Option<Input>,
    /// The database or bucket that InfluxDB's data came from, which may give it a device prefix
    #[arg(long, value_name = "NAME")]
    pub database: Option<String>,
    /// A column of InfluxDB's CSV that is a tag, where no annotation says so
    #[arg(long = "tag-column", value_name = "NAME")]
    pub tag_columns: Vec<String>,
    /// Go on although many rows overwrite each other
    #[arg(long)]
    pub keep_last: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Input {
    /// A table with commas, semicolons, tabs, bars or spaces
    #[value(alias = "tsv")]
    Csv,
    /// JSON Lines, or an array of objects
    #[value(alias = "jsonl")]
    Json,
    /// InfluxDB line protocol, also from influx_inspect export
    Line,
    /// InfluxDB's CSV, with or without annotations
    Flux,
    /// What saltline export writes
    Parquet,
}

impl Options {
    pub fn times(&self) -> Times {
        let format = match (&self.time_format, self.time_columns()) {
            (Some(TimeFormat::Pattern(pattern)), (_, Some(_))) => {
                Some(TimeFormat::Pattern(pattern.without_fraction()))
            }
            (format, _) => format.clone(),
        };
        Times::new(format, self.timezone.clone())
    }

    /// The columns to join, and a last one such as `ms` that counts the parts of a second.
    pub fn time_columns(&self) -> (&[String], Option<&String>) {
        match &self.time_columns[..] {
            [joined @ .., last] if !joined.is_empty() && names::fraction_nanos(last).is_some() => {
                (joined, Some(last))
            }
            all => (all, None),
        }
    }

    /// Whether the user has said that a column holds a metric.
    pub fn declares(&self, title: &str) -> bool {
        self.text.iter().chain(&self.numbers).any(|given| given == title)
    }

    /// Whether the user has given a column any part.
    pub fn claims(&self, title: &str) -> bool {
        self.declares(title) || self.metric_columns.iter().any(|given| given == title)
    }

    /// The names that the flags give to columns or metrics of values.
    pub fn named_metrics(&self) -> impl Iterator<Item = &str> {
        let scopes = self.missing.iter().chain(&self.not_missing).filter_map(|it| scoped(it).0);
        self.text.iter().chain(&self.numbers).map(String::as_str).chain(scopes)
    }

    /// Refuses a flag that would do nothing for this kind of file.
    pub fn check_for(&self, input: Input) -> anyhow::Result<()> {
        use Input::{Csv, Flux, Json, Line, Parquet};
        let flags: [(_, _, &[Input]); 12] = [
            ("device-column", self.device_column.is_some(), &[Csv, Json]),
            ("time-column", !self.time_columns.is_empty(), &[Csv, Json]),
            ("time-format", self.time_format.is_some(), &[Csv, Json, Line, Flux]),
            ("metric-column", !self.metric_columns.is_empty(), &[Csv, Json]),
            ("value-column", self.value_column.is_some(), &[Csv, Json]),
            ("missing", !self.missing.is_empty(), &[Csv, Json]),
            ("not-missing", !self.not_missing.is_empty(), &[Csv, Json]),
            ("text", !self.text.is_empty(), &[Csv, Json, Flux]),
            ("numbers", !self.numbers.is_empty(), &[Csv, Json]),
            ("header-line", self.header_line.is_some(), &[Csv]),
            ("database", self.database.is_some(), &[Line, Flux]),
            ("tag-column", !self.tag_columns.is_empty(), &[Flux]),
        ];
        let kind = match input {
            Csv => "a table",
            Json => "JSON",
            Line => "line protocol",
            Flux => "InfluxDB's CSV",
            Parquet => "Parquet",
        };
        match flags.iter().find(|(_, is_given, inputs)| *is_given && !inputs.contains(&input)) {
            Some((flag, ..)) => {
                bail!(
                    "--{flag} does not apply to {kind}; if the file is something else, say so with --input"
                )
            }
            None => Ok(()),
        }
    }
}

/// Splits `NAME=TEXT`.
pub fn scoped(value: &str) -> (Option<&str>, &str) {
    match value.rsplit_once('=') {
        Some((name, text)) if !name.is_empty() => (Some(name), text),
        _ => (None, value),
    }
}

fn device_id(text: &str) -> Result<String, saltline_sdk::InvalidName> {
    saltline_sdk::check_device_id(text).map(|()| text.into())
}

pub fn encoding(label: &str) -> anyhow::Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .context("expected an encoding such as windows-1252, shift_jis, gbk or utf-16le")
}

/// `--device`, where the file names a device too.
pub struct GivenDevice<'a> {
    id: Option<&'a str>,
    /// The one that the file names.
    replaced: Option<String>,
}

impl<'a> GivenDevice<'a> {
    pub fn of(options: &'a Options) -> Self {
        Self { id: options.device.as_deref(), replaced: None }
    }

    /// The id for a row that calls its device `own`, which may be empty.
    #[inline]
    pub fn replace<'r>(&mut self, own: &'r str) -> Result<&'r str, Fault>
    where
        'a: 'r,
    {
        let Some(id) = self.id else { return Ok(own) };
        match (!own.is_empty()).then(|| self.replaced.get_or_insert_with(|| own.into())) {
            Some(first) if first != own => Err(Fault::File(format!(
                "the file names several devices ({} and {}), which --device would merge; leave it out",
                shown(first),
                shown(own)
            ))),
            _ => Ok(id),
        }
    }
}
