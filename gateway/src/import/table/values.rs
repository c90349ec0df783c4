//! From cells to values. The first pass learns what each column holds, and the second applies it.

use anyhow::bail;
use saltline_engine::Cell;

use super::numbers::{self, DecimalMark};
use crate::csv_text;
use crate::import::evidence::{Evidence, Finding, Witness};
use crate::import::point::shown;

pub struct Values {
    /// `None` until the flag or the first pass has said.
    mark: Option<DecimalMark>,
    marks: Evidence,
    has_commas: bool,
    columns: Vec<Column>,
    is_settled: bool,
    scratch: String,
}

#[derive(Clone, Default)]
struct Column {
    numbers: u64,
    texts: u64,
    first_text: Option<Witness>,
    first_identifier: Option<Witness>,
}

impl Values {
    pub fn new(columns: usize, mark: Option<DecimalMark>) -> Self {
        Self {
            mark,
            marks: Evidence::default(),
            has_commas: false,
            columns: vec![Column::default(); columns],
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
        if numbers::is_identifier(text) {
            Witness::keep_first(&mut column.first_identifier, line, text);
            return Some(Cell::Text(text));
        }
        if column.first_identifier.is_some() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Cell::Text(text));
        }
        let meanings = numbers::meanings(text, &mut self.scratch);
        let number = match self.mark {
            Some(mark) => meanings[mark as usize],
            None => {
                self.marks.note(line, text, &meanings);
                self.has_commas |= meanings[1].is_some() && text.contains(',');
                meanings[0].or(meanings[1])
            }
        };
        if number.is_some() {
            column.numbers += u64::from(!self.is_settled);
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
            Finding::First => DecimalMark::Point,
            Finding::Second => DecimalMark::Comma,
            // Where commas part the fields and no number has one, a point is a decimal point.
            Finding::Open(_) if separator == b',' && !self.has_commas => DecimalMark::Point,
            Finding::Open(number) => {
                bail!("the number {number} may have a decimal mark or a thousands separator; {FIX}")
            }
            Finding::Mixed(point, comma) => {
                bail!("the number {point} has a decimal point, but {comma} a decimal comma; {FIX}")
            }
        };
        self.mark.get_or_insert(found);
        self.is_settled = true;
        for (column, name) in self.columns.iter().zip(names) {
            if let Some(first) = &column.first_identifier {
                let name = shown(name);
                notes
                    .push(format!("the digits in {name} are kept as text, since it holds {first}"));
            }
            if let Some(first) = column.first_text.as_ref().filter(|_| column.numbers > 0) {
                let (name, count) = (shown(name), column.texts);
                notes.push(format!(
                    "{name} holds numbers, but {count} of its cells are not and are kept as text, first {first}"
                ));
            }
        }
        Ok(())
    }
}
