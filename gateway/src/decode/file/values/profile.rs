//! What the first pass sees of one metric, and what follows from it.

use anyhow::{bail, ensure};

use crate::decode::file::conventions::{Convention, Conventions, Example};
use crate::decode::file::missing::NumberRange;
use crate::decode::file::names;
use crate::decode::file::numbers::{self, DecimalMark, Number};
use crate::decode::file::reader::shown;

/// How a metric's cells are read in the second pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadMode {
    /// Each is what it looks like.
    Plain {
        has_ids: bool,
        has_unit: bool,
        has_numbers: bool,
    },
    /// None is a number.
    Text,
    /// As the user has said, every cell is its text.
    Verbatim,
    LeftOut,
}

#[derive(Default)]
pub struct Profile {
    pub numbers: SeenNumbers,
    /// Apart, until it is known whether these cells are numbers.
    with_unit: Option<Box<WithUnit>>,
    /// Cells that `--missing` names.
    pub missing: u64,
    texts: u64,
    first_text: Option<Example>,
    has_other_text: bool,
    /// Such as `NA`, which among words may be one.
    first_no_reading: Option<Example>,
    first_identifier: Option<Example>,
    first_too_long: Option<Example>,
    /// Texts such as `255,0,0` and `1.2.3`.
    lists: u64,
    first_list: Option<Example>,
    /// Texts such as `1A2F`.
    hexadecimals: u64,
    /// The length of the first cell, and whether another has another.
    width: usize,
    is_ragged: bool,
}

struct WithUnit {
    numbers: SeenNumbers,
    unit: String,
    first: Example,
    /// The first with another unit, and whether that is a known one.
    other: Option<(Example, bool)>,
}

impl Profile {
    #[inline]
    pub fn note_number(
        &mut self,
        text: &str,
        unit: Option<&str>,
        meanings: &[Option<Number>; 2],
        line: u64,
    ) {
        self.note_width(text);
        let Some(unit) = unit else {
            if numbers::is_padded(text) {
                Example::keep_first(&mut self.first_identifier, line, text);
            }
            return self.numbers.note(text, meanings, line);
        };
        let example = || Example { line, text: text.into() };
        self.hexadecimals += u64::from(is_hexadecimal(text));
        let seen = self.with_unit.get_or_insert_with(|| {
            let numbers = SeenNumbers::default();
            Box::new(WithUnit { numbers, unit: unit.into(), first: example(), other: None })
        });
        if seen.unit != unit {
            seen.other.get_or_insert_with(|| (example(), numbers::is_known_unit(unit)));
        }
        seen.numbers.note(text, meanings, line);
    }

    #[inline]
    pub fn note_typed(&mut self, number: f64, line: u64) {
        self.numbers.count += 1;
        self.numbers.ranges.iter_mut().for_each(|range| range.add(number, line));
    }

    pub fn note_no_reading(&mut self, text: &str, line: u64) {
        Example::keep_first(&mut self.first_no_reading, line, text);
    }

    pub fn note_long_digits(&mut self, text: &str, line: u64) {
        Example::keep_first(&mut self.first_too_long, line, text);
        Example::keep_first(&mut self.first_identifier, line, text);
    }

    /// `is_never_number` is false for a number with another decimal mark than the user has named.
    pub fn note_text(&mut self, text: &str, is_never_number: bool, line: u64) {
        self.note_width(text);
        self.texts += 1;
        self.has_other_text |= self.first_text().is_some_and(|first| first != text);
        Example::keep_first(&mut self.first_text, line, text);
        self.hexadecimals += u64::from(is_hexadecimal(text));
        if is_never_number
            && text.starts_with(char::is_numeric)
            && numbers::digit_groups(text).is_some()
        {
            self.lists += 1;
            Example::keep_first(&mut self.first_list, line, text);
        }
    }

    #[inline]
    fn note_width(&mut self, text: &str) {
        self.is_ragged |= self.width != 0 && self.width != text.len();
        self.width = text.len();
    }

    pub fn first_text(&self) -> Option<&str> {
        self.first_text.as_ref().map(|first| &*first.text)
    }

    /// Whether all its cells are the same word.
    pub fn has_one_text(&self) -> bool {
        !self.has_other_text && self.numbers.count == 0 && self.with_unit.is_none()
    }

    pub fn unit(&self) -> Option<&str> {
        self.with_unit.as_ref().map(|seen| &*seen.unit)
    }

    /// `is_numeric` is the user's word that its digits are numbers.
    pub fn settle(
        &mut self,
        metric: &str,
        is_numeric: bool,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<ReadMode> {
        let name = shown(metric);
        let kept_as_text = |first: &Example| {
            format!(
                "the digits in {name} are kept as text, since it holds {first}; \
                 --numbers {name} reads them as numbers"
            )
        };
        if !is_numeric && let Some(first) = self.shows_text(metric)? {
            notes.extend((self.numbers.count > 0).then(|| kept_as_text(first)));
            return Ok(ReadMode::Text);
        }
        let has_unit = self.settle_unit(&name, is_numeric, notes)?;
        let has_ids = !is_numeric && !self.numbers.has_quantity && self.first_identifier.is_some();
        match (&self.first_identifier, &self.first_too_long) {
            (Some(first), _) if has_ids => notes.push(kept_as_text(first)),
            (_, Some(first)) => notes
                .push(format!("integers beyond 64 bits in {name} are kept as text, first {first}")),
            _ => {}
        }
        let count = if has_ids { 0 } else { self.numbers.count };
        if let Some(first) = self.first_text.as_ref().filter(|_| count > 0) {
            notes.push(format!(
                "{name} holds numbers, but {} of its cells are not and are kept as text, first {first}",
                self.texts
            ));
        }
        if let Some(first) = self.first_no_reading.as_ref().filter(|_| self.texts > count) {
            notes.push(format!(
                "{name} holds text, but cells such as {first} are read as no value; --text {name} keeps them"
            ));
        }
        Ok(ReadMode::Plain { has_ids, has_unit, has_numbers: count > 0 && count >= self.texts })
    }

    /// The cell which shows that those that look like numbers are lists, versions or codes.
    fn shows_text(&self, metric: &str) -> anyhow::Result<Option<&Example>> {
        let SeenNumbers { count, has_quantity, .. } = self.numbers;
        if self.lists > count {
            return Ok(self.first_list.as_ref());
        }
        if names::is_version(metric)
            && let Some(first) =
                self.first_list.as_ref().or(self.numbers.first_padded_fraction.as_ref())
        {
            return Ok(Some(first));
        }
        if !self.is_ragged
            && !has_quantity
            && self.hexadecimals > 0
            && 2 * self.hexadecimals >= count
        {
            return Ok(self
                .first_text
                .as_ref()
                .or(self.with_unit.as_ref().map(|seen| &seen.first)));
        }
        let name = shown(metric);
        let fix = format!("say which with --text {name} or --numbers {name}");
        if let Some(list) =
            self.first_list.as_ref().filter(|_| has_quantity && 10 * self.lists >= count)
        {
            bail!(
                "{name} holds {list}, so its other cells may be lists or versions too, or else numbers; {fix}"
            );
        }
        if let Some((first, _)) =
            self.numbers.first_grouped.as_ref().filter(|_| !self.numbers.has_thousands)
        {
            bail!(
                "{first}, in {name}, may be a list, or one number with thousands separators; {fix}"
            );
        }
        Ok(None)
    }

    /// Whether the cells that have a unit are numbers.
    fn settle_unit(
        &mut self,
        name: &str,
        is_numeric: bool,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<bool> {
        let Some(seen) = &mut self.with_unit else { return Ok(false) };
        let (first, is_known) = (&seen.first, numbers::is_known_unit(&seen.unit));
        let bare = self.numbers.first_not_zero.as_ref();
        let is_likely = match &seen.other {
            Some((other, is_other_known)) => {
                ensure!(
                    !(is_numeric || is_known && *is_other_known),
                    "{name} has several units, as in {first} and {other}; export it in one unit, or \
                     keep it as text with --text {name}"
                );
                false
            }
            None if is_numeric => true,
            None if is_known => {
                if let Some(bare) = bare {
                    bail!(
                        "{name} holds {first}, but {bare} has no unit; if both are in {}, give \
                         --numbers {name}, or else keep them as text with --text {name}",
                        shown(&seen.unit)
                    );
                }
                true
            }
            None => bare.is_none() && seen.numbers.count > self.texts,
        };
        if is_likely {
            self.numbers.merge(std::mem::take(&mut seen.numbers));
        } else {
            notes.push(format!(
                "numbers with a word after them in {name} are kept as text, first {first}"
            ));
        }
        Ok(is_likely)
    }
}

fn is_hexadecimal(text: &str) -> bool {
    text.len() >= 4
        && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        && text.bytes().any(|byte| byte.is_ascii_digit())
}

/// What it sees of the numbers: their marks, their groups and their range.
#[derive(Default)]
pub struct SeenNumbers {
    pub count: u64,
    /// Whether one has a fraction or a sign, as no id has.
    pub has_quantity: bool,
    pub first_not_zero: Option<Example>,
    /// The first like `1.10`.
    pub first_padded_fraction: Option<Example>,
    /// The first like `255,128,100`, and how many groups it has.
    pub first_grouped: Option<(Example, usize)>,
    /// Whether one shows that groups are thousands.
    pub has_thousands: bool,
    pub marks: Conventions,
    /// The first like `1.234`, and the first like `1,234`.
    ambiguous: [Option<Example>; 2],
    /// With each decimal mark.
    pub ranges: [NumberRange; 2],
}

impl SeenNumbers {
    #[inline]
    pub fn note(&mut self, text: &str, meanings: &[Option<Number>; 2], line: u64) {
        self.count += 1;
        self.has_quantity = self.has_quantity || numbers::is_quantity(text);
        let mut value = 0.0;
        for (range, meaning) in self.ranges.iter_mut().zip(meanings) {
            if let Some(number) = meaning.and_then(|number| number.as_f64()) {
                range.add(number, line);
                value = number;
            }
        }
        if value != 0.0 {
            Example::keep_first(&mut self.first_not_zero, line, text);
        }
        self.marks.note(line, text, meanings);
        if let [Some(point), Some(comma)] = meanings
            && point != comma
        {
            Example::keep_first(&mut self.ambiguous[usize::from(text.contains(','))], line, text);
        }
        if self.first_padded_fraction.is_none() && text.ends_with('0') && meanings[0] != meanings[1]
        {
            self.first_padded_fraction = Some(Example { line, text: text.into() });
        }
        if !self.has_thousands && value.abs() >= 1e6 {
            self.note_groups(text, line);
        }
    }

    fn note_groups(&mut self, text: &str, line: u64) {
        let separators = text.bytes().filter(|byte| b",. ".contains(byte)).count();
        if separators < 2 {
            return;
        }
        let Some(mut groups) = numbers::digit_groups(text) else {
            // Both a separator and a decimal mark.
            self.has_thousands = true;
            return;
        };
        let count = separators + 1;
        let (_, first_count) =
            self.first_grouped.get_or_insert_with(|| (Example { line, text: text.into() }, count));
        // A list pads all its numbers or none.
        let is_padded = groups.next().is_some_and(|first| first.len() < 3)
            && groups.any(|it| it.starts_with('0'));
        self.has_thousands |= is_padded || count != *first_count;
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.has_quantity = true;
        self.marks.merge(&other.marks);
        for (own, other) in self.ambiguous.iter_mut().zip(other.ambiguous) {
            *own = own.take().or(other);
        }
        self.ranges.iter_mut().zip(other.ranges).for_each(|(own, other)| own.merge(other));
    }

    /// The cell that the file's `mark` cannot be trusted to read. Another column never makes
    /// thousands of a cell, since its own may be a list or a version.
    pub fn open_cell(&self, mark: Option<DecimalMark>, has_commas: bool) -> Option<&Example> {
        let shows_mark = !matches!(self.marks.followed(), Convention::Open(_));
        let is_settled = |own| match (has_commas, own) {
            // Where commas part the fields, a point is a decimal point unless the file casts doubt on it.
            (true, DecimalMark::Point) => mark != Some(DecimalMark::Comma),
            (true, DecimalMark::Comma) => shows_mark,
            (false, _) => shows_mark || mark == Some(own),
        };
        let open =
            [DecimalMark::Point, DecimalMark::Comma].into_iter().filter(|&own| !is_settled(own));
        open.filter_map(|own| self.ambiguous[own as usize].as_ref()).min_by_key(|cell| cell.line)
    }
}
