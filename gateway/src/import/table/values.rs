//! From cells to values. The first pass learns what each column holds, and the second applies it.

use anyhow::bail;
use saltline_engine::Cell;

use super::numbers::{self, DecimalMark, Number};
use crate::csv_text;
use crate::import::evidence::{Evidence, Finding, Witness};
use crate::import::point::shown;

pub struct Values {
    /// `None` until the flag or the first pass has said.
    mark: Option<DecimalMark>,
    marks: Evidence,
    columns: Vec<Column>,
    is_settled: bool,
    scratch: String,
}

#[derive(Default)]
struct Column {
    numbers: u64,
    texts: u64,
    first_text: Option<Witness>,
    first_identifier: Option<Witness>,
    first_too_long: Option<Witness>,
    /// By `--numbers`, or since a cell has a fraction or a sign. Its digits are then no ids.
    is_numeric: bool,
    /// Whether one of its own cells fits only one decimal mark.
    shows_mark: bool,
    /// The first cell like `1.234`, and the first like `1,234`.
    ambiguous: [Option<Witness>; 2],
}

impl Column {
    #[inline]
    fn note_marks(&mut self, line: u64, text: &str, meanings: &[Option<Number>; 2]) {
        match meanings {
            [point, comma] if point == comma => {}
            [Some(_), Some(_)] => {
                Witness::keep_first(
                    &mut self.ambiguous[usize::from(text.contains(','))],
                    line,
                    text,
                );
            }
            _ => self.shows_mark = true,
        }
    }

    /// The cell that the file's `mark` cannot be trusted to read. Another column never makes
    /// thousands of a cell, since its own may be a list or a version.
    fn open_cell(&self, mark: Option<DecimalMark>, separator: u8) -> Option<&Witness> {
        let is_settled = |own| match (separator, own) {
            // Where commas part the fields, a point is a decimal point unless the file casts doubt on it.
            (b',', DecimalMark::Point) => mark != Some(DecimalMark::Comma),
            (b',', DecimalMark::Comma) => self.shows_mark,
            _ => self.shows_mark || mark == Some(own),
        };
        let open =
            [DecimalMark::Point, DecimalMark::Comma].into_iter().filter(|&own| !is_settled(own));
        open.filter_map(|own| self.ambiguous[own as usize].as_ref()).min_by_key(|cell| cell.line)
    }
}

impl Values {
    /// `are_numeric` says of each column whether the user has declared it so.
    pub fn new(are_numeric: impl Iterator<Item = bool>, mark: Option<DecimalMark>) -> Self {
        Self {
            mark,
            marks: Evidence::default(),
            columns: are_numeric
                .map(|is_numeric| Column { is_numeric, ..Column::default() })
                .collect(),
            is_settled: false,
            scratch: String::new(),
        }
    }

    /// `None` for "no reading".
    #[inline]
    pub fn read<'a>(&mut self, column: usize, text: &'a str, line: u64) -> Option<Cell<&'a str>> {
        let column = &mut self.columns[column];
        if text.is_empty() {
            return None;
        }
        if numbers::is_too_long(text) {
            Witness::keep_first(&mut column.first_too_long, line, text);
            Witness::keep_first(&mut column.first_identifier, line, text);
            return Some(Cell::Text(text));
        }
        if !column.is_numeric {
            if numbers::is_padded(text) {
                Witness::keep_first(&mut column.first_identifier, line, text);
            }
            if column.first_identifier.is_some() && numbers::is_digits(text) {
                return Some(Cell::Text(text));
            }
        }
        let meanings = numbers::meanings(text, &mut self.scratch);
        let number = match self.mark {
            Some(mark) => meanings[mark as usize],
            None => {
                self.marks.note(line, text, &meanings);
                column.note_marks(line, text, &meanings);
                meanings[0].or(meanings[1])
            }
        };
        if number.is_some() {
            column.numbers += u64::from(!self.is_settled);
            column.is_numeric = column.is_numeric || numbers::is_quantity(text);
            return number;
        }
        if text.starts_with('\'') {
            return Some(Cell::Text(csv_text::plain(text)));
        }
        if let Some(index) =
            ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word))
        {
            return Some(Cell::Bool(index == 1));
        }
        if csv_text::is_no_reading(text) {
            return None;
        }
        if csv_text::is_placeholder(text) {
            // Among words, "none" is one of them.
            return (column.numbers == 0 || column.texts > column.numbers)
                .then_some(Cell::Text(text));
        }
        column.texts += u64::from(!self.is_settled);
        Witness::keep_first(&mut column.first_text, line, text);
        Some(Cell::Text(text))
    }

    /// Ends the first pass. `names` has one for each column.
    pub fn settle<'a>(
        &mut self,
        separator: u8,
        names: impl Iterator<Item = &'a str>,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<()> {
        const FIX: &str = "say which the file uses with --decimal point or --decimal comma";
        let found = match self.marks.finding() {
            Finding::First => Some(DecimalMark::Point),
            Finding::Second => Some(DecimalMark::Comma),
            Finding::Open(_) => None,
            Finding::Mixed(point, comma) => {
                bail!("the number {point} has a decimal point, but {comma} a decimal comma; {FIX}")
            }
        };
        self.mark.get_or_insert(found.unwrap_or(DecimalMark::Point));
        self.is_settled = true;
        for (column, name) in self.columns.iter().zip(names) {
            let name = shown(name);
            if let Some(number) = column.open_cell(found, separator) {
                bail!(
                    "the number {number}, in {name}, may have a decimal mark or a thousands separator; {FIX}"
                );
            }
            match (column.is_numeric, &column.first_identifier, &column.first_too_long) {
                (false, Some(first), _) => notes.push(format!(
                    "the digits in {name} are kept as text, since it holds {first}; --numbers {name} reads them as numbers"
                )),
                (true, _, Some(first)) => notes.push(format!(
                    "integers beyond 64 bits in {name} are kept as text, first {first}"
                )),
                _ => {}
            }
            if let Some(first) = column.first_text.as_ref().filter(|_| column.numbers > 0) {
                let count = column.texts;
                notes.push(format!(
                    "{name} holds numbers, but {count} of its cells are not and are kept as text, first {first}"
                ));
            }
        }
        Ok(())
    }
}
