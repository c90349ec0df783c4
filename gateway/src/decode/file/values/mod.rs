//! From cells to values. The first pass learns what each metric holds, and the second applies it.

mod profile;

use anyhow::{bail, ensure};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use saltline_engine::Cell;

use self::profile::{Profile, ReadMode};
use super::conventions::{Convention, Conventions};
use super::missing::{Listed, spell};
use super::numbers::{self, DecimalMark, Number};
use super::reader::shown;
use super::{Options, names, options};
use crate::base::csv_text;
use crate::base::limits::IMPORT_METRICS_MAX;
use crate::decode::value::glob_matches;

/// Of one kind, since a file with a row per metric may have thousands.
const NOTES_MAX: usize = 30;

pub struct Values<'a> {
    options: &'a Options,
    metrics: Vec<Metric<'a>>,
    places: HashMap<String, usize>,
    /// Of the columns whose metrics have other names.
    titles: HashSet<String>,
    /// `None` until the flag or the first pass has said.
    mark: Option<DecimalMark>,
    is_settled: bool,
    scratch: String,
}

struct Metric<'a> {
    name: String,
    mode: ReadMode,
    /// Whether it is settled that `-1.5` is that number.
    takes_plain_numbers: bool,
    /// Whether `--numbers` names it.
    is_numeric: bool,
    /// Whether it holds the unit of another metric.
    is_unit: bool,
    missing: Listed<'a>,
    not_missing: Listed<'a>,
    profile: Profile,
}

/// Whether `--numbers` would make a number of it.
pub fn is_like_number(text: &str) -> bool {
    numbers::is_number(numbers::split_unit(text).map_or(text, |(number, _)| number))
}

impl<'a> Values<'a> {
    pub fn new(options: &'a Options) -> Self {
        let (metrics, places, titles, scratch) = Default::default();
        Self { options, metrics, places, titles, mark: options.decimal, is_settled: false, scratch }
    }

    /// The number of the metric `name`, whose cells are in the column `title`.
    pub fn place(&mut self, name: &str, title: &str) -> anyhow::Result<usize> {
        if let Some(&place) = self.places.get(name) {
            return Ok(place);
        }
        ensure!(
            self.metrics.len() < IMPORT_METRICS_MAX,
            "the file names over {IMPORT_METRICS_MAX} metrics; is the right column read as their name?"
        );
        let is_meant = |given: &str| glob_matches(given, name) || glob_matches(given, title);
        let is_among = |names: &[String]| names.iter().any(|given| is_meant(given));
        let listed = |values: &'a [String]| {
            let own = |value: &'a String| {
                let (name, text) = options::scoped(value);
                name.is_none_or(is_meant).then_some(text)
            };
            let texts: Vec<_> = values.iter().filter_map(own).map(str::trim).collect();
            let number = |text: &&str| {
                let [point, comma] = numbers::meanings(text, &mut String::new());
                point.or(comma)?.as_f64()
            };
            Listed { numbers: texts.iter().filter_map(number).collect(), texts }
        };
        let plain = ReadMode::Plain { has_ids: false, has_unit: true, has_numbers: false };
        self.metrics.push(Metric {
            name: name.into(),
            takes_plain_numbers: false,
            mode: if is_among(&self.options.text) { ReadMode::Verbatim } else { plain },
            is_numeric: is_among(&self.options.numbers),
            is_unit: name != title && names::is_unit(title),
            missing: listed(&self.options.missing),
            not_missing: listed(&self.options.not_missing),
            profile: Profile::default(),
        });
        self.titles.extend((name != title).then(|| title.into()));
        self.places.insert(name.into(), self.metrics.len() - 1);
        Ok(self.metrics.len() - 1)
    }

    /// Whether the user has said that the metric is text.
    pub fn is_text(&self, place: usize) -> bool {
        self.metrics[place].mode == ReadMode::Verbatim
    }

    /// Takes a value whose type the file says, as JSON does. `None` for "no reading".
    #[inline]
    pub fn take<'t>(
        &mut self,
        place: usize,
        cell: Cell<&'t str>,
        line: u64,
    ) -> Option<Cell<&'t str>> {
        let metric = &mut self.metrics[place];
        let is_missing = match cell {
            Cell::Text(text) if metric.is_numeric || metric.is_unit => {
                return self.read(place, text.trim(), line);
            }
            Cell::Text(text) => {
                metric.missing.texts.contains(&text.trim())
                    || Number::parse_number(text.as_bytes())
                        .is_ok_and(|it| metric.missing.has_number(it))
            }
            other => metric.missing.has_number(other),
        };
        metric.profile.missing += u64::from(is_missing);
        if let Some(number) = cell.as_f64().filter(|_| !is_missing && !self.is_settled) {
            metric.profile.note_typed(number, line);
        }
        (!is_missing).then_some(cell)
    }

    /// `None` for "no reading".
    #[inline(always)]
    pub fn read<'t>(&mut self, place: usize, text: &'t str, line: u64) -> Option<Cell<&'t str>> {
        if text.is_empty() {
            return None;
        }
        // In the second pass, the usual number needs no weighing.
        if self.metrics[place].takes_plain_numbers
            && let Some((number, [])) = Cell::split_short_decimal(text.as_bytes())
        {
            return Some(number);
        }
        self.read_any(place, text, line)
    }

    fn read_any<'t>(&mut self, place: usize, text: &'t str, line: u64) -> Option<Cell<&'t str>> {
        let metric = &mut self.metrics[place];
        if metric.missing.texts.contains(&text) {
            metric.profile.missing += 1;
            return None;
        }
        let (has_ids, has_unit, has_numbers) = match metric.mode {
            ReadMode::Plain { has_ids, has_unit, has_numbers } => (has_ids, has_unit, has_numbers),
            ReadMode::Text if csv_text::is_no_reading(text) => return None,
            ReadMode::Text | ReadMode::Verbatim => return Some(Cell::Text(csv_text::plain(text))),
            ReadMode::LeftOut => return None,
        };
        if numbers::is_too_long(text) || (has_ids && numbers::is_like_id(text)) {
            metric.profile.note_long_digits(text, line);
            return Some(Cell::Text(text));
        }
        let (mut meanings, mut unit) = (numbers::meanings(text, &mut self.scratch), None);
        if matches!(meanings, [None, None])
            && has_unit
            && let Some((number, found)) = numbers::split_unit(text)
        {
            (meanings, unit) = (numbers::meanings(number, &mut self.scratch), Some(found));
        }
        let number: Option<Number> = match self.mark {
            Some(mark) => meanings[mark as usize],
            None => meanings[0].or(meanings[1]),
        };
        let profile = (!self.is_settled).then_some(&mut metric.profile);
        if let Some(number) = number {
            if metric.missing.has_number(number) {
                metric.profile.missing += 1;
                return None;
            }
            if let Some(profile) = profile {
                profile.note_number(text, unit, &meanings, line);
            }
            return Some(number);
        }
        if let Some(index) =
            ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word))
        {
            return Some(Cell::Bool(index == 1));
        }
        if text.starts_with('\'') {
            return Some(Cell::Text(csv_text::plain(text)));
        }
        // Among words, "none" is one of them.
        let is_placeholder = csv_text::is_placeholder(text);
        if csv_text::is_no_reading(text) || (is_placeholder && has_numbers) {
            profile.into_iter().for_each(|profile| profile.note_no_reading(text, line));
            return None;
        }
        if let Some(profile) = profile.filter(|_| !is_placeholder || metric.is_unit) {
            profile.note_text(text, matches!(meanings, [None, None]), line);
        }
        Some(Cell::Text(text))
    }

    /// Ends the first pass. `has_commas` says whether commas part the fields.
    pub fn settle(&mut self, has_commas: bool, notes: &mut Vec<String>) -> anyhow::Result<()> {
        let is_used = |given: &&str| {
            self.metrics.iter().any(|it| glob_matches(given, &it.name))
                || self.titles.iter().any(|it| glob_matches(given, it))
        };
        let unused = self.options.named_metrics().filter(|given| !is_used(given));
        let mut own_notes =
            unused.map(|name| format!("no metric is called {}", shown(name))).collect_vec();
        for metric in self.metrics.iter_mut().filter(|metric| metric.mode != ReadMode::Verbatim) {
            metric.mode = match metric.is_unit {
                true if metric.profile.has_one_text() => ReadMode::LeftOut,
                true => {
                    own_notes
                        .push(format!("{} is stored, since the unit changes", shown(&metric.name)));
                    ReadMode::Text
                }
                false => metric.profile.settle(&metric.name, metric.is_numeric, &mut own_notes)?,
            };
        }
        let mark = self.mark.map_or_else(|| self.find_mark(has_commas), Ok)?;
        (self.mark, self.is_settled) = (Some(mark), true);
        self.check_codes(mark)?;
        for Metric { mode, missing, takes_plain_numbers, .. } in &mut self.metrics {
            *takes_plain_numbers = mark == DecimalMark::Point
                && matches!(mode, ReadMode::Plain { has_ids: false, .. })
                && (missing.texts.is_empty() && missing.numbers.is_empty());
        }

        let more = own_notes.len().saturating_sub(NOTES_MAX);
        notes.extend(own_notes.into_iter().take(NOTES_MAX));
        notes.extend((more > 0).then(|| format!("and {more} more such notes")));
        self.note_each(notes, "units, which are not stored", |metric| match metric.mode {
            ReadMode::LeftOut => {
                let (name, _) = metric.name.rsplit_once('.')?;
                Some(format!("{} is in {}", shown(name), shown(metric.profile.first_text()?)))
            }
            ReadMode::Plain { has_unit: true, .. } => {
                Some(format!("{} is in {}", shown(&metric.name), shown(metric.profile.unit()?)))
            }
            _ => None,
        });
        self.note_each(notes, "values left out by --missing", |metric| {
            let count = metric.profile.missing;
            (count > 0).then(|| format!("{count} of {}", shown(&metric.name)))
        });
        Ok(())
    }

    fn note_each(
        &self,
        notes: &mut Vec<String>,
        subject: &str,
        item: impl Fn(&Metric<'_>) -> Option<String>,
    ) {
        let mut items = self.metrics.iter().filter_map(item);
        let first = items.by_ref().take(NOTES_MAX).join(", ");
        let more = if items.next().is_some() { ", and more" } else { "" };
        notes.extend((!first.is_empty()).then(|| format!("{subject}: {first}{more}")));
    }

    fn with_numbers(&self) -> impl Iterator<Item = &Metric<'a>> {
        self.metrics.iter().filter(|metric| matches!(metric.mode, ReadMode::Plain { .. }))
    }

    fn find_mark(&self, has_commas: bool) -> anyhow::Result<DecimalMark> {
        const FIX: &str = "say which the file uses with --decimal point or --decimal comma";
        let mut marks = Conventions::default();
        self.with_numbers().for_each(|metric| marks.merge(&metric.profile.numbers.marks));
        let found = match marks.followed() {
            Convention::First => Some(DecimalMark::Point),
            Convention::Second => Some(DecimalMark::Comma),
            Convention::Open(_) => None,
            Convention::Mixed(point, comma) => bail!(
                "the number {point} has a decimal point, but {comma} a decimal comma; {FIX}, or \
                 name a column of text with --text"
            ),
        };
        for metric in self.with_numbers() {
            if let Some(number) = metric.profile.numbers.open_cell(found, has_commas) {
                bail!(
                    "the number {number}, in {name}, may have a decimal mark or a thousands \
                     separator; {FIX}, or keep it as text with --text {name}",
                    name = shown(&metric.name)
                );
            }
        }
        Ok(found.unwrap_or(DecimalMark::Point))
    }

    fn check_codes(&self, mark: DecimalMark) -> anyhow::Result<()> {
        let has_ids = |it: &Metric<'_>| matches!(it.mode, ReadMode::Plain { has_ids: true, .. });
        let codes = self.with_numbers().filter(|metric| !has_ids(metric)).flat_map(|metric| {
            let codes = metric.profile.numbers.ranges[mark as usize].codes(&metric.name);
            codes.filter(|(code, _)| !metric.not_missing.numbers.contains(code))
        });
        let mut codes = codes.unique_by(|(code, _)| code.to_bits());
        let Some((code, place)) = codes.next() else { return Ok(()) };
        let others = codes.take(NOTES_MAX).map(|(code, _)| spell(code)).join(", ");
        let others =
            if others.is_empty() { others } else { format!(". The same goes for {others}") };
        bail!(
            "{place} is a usual code for a missing value; leave it out with --missing {code}, or \
             store it with --not-missing {code}{others}",
            code = spell(code)
        )
    }
}
