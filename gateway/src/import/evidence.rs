//! Which of two conventions a file follows, where some of its cells could follow either.

use std::fmt;

use super::point::shown;

/// The first cell of its kind.
#[derive(Clone, Debug)]
pub struct Witness {
    pub line: u64,
    pub text: String,
}

impl Witness {
    #[inline]
    pub fn keep_first(slot: &mut Option<Self>, line: u64, text: &str) {
        slot.get_or_insert_with(|| Self { line, text: text.into() });
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} on line {}", shown(&self.text), self.line)
    }
}

#[derive(Debug, Default)]
pub struct Evidence {
    only_first: Option<Witness>,
    only_second: Option<Witness>,
    either: Option<Witness>,
}

pub enum Finding<'a> {
    /// Also when no cell depends on it.
    First,
    Second,
    /// Nothing in the file says how to read this cell.
    Open(&'a Witness),
    /// The file follows both.
    Mixed(&'a Witness, &'a Witness),
}

impl Evidence {
    /// Notes what a cell means under each convention, if anything.
    #[inline]
    pub fn note<T: PartialEq>(&mut self, line: u64, text: &str, meanings: &[Option<T>; 2]) {
        let slot = match meanings {
            [first, second] if first == second => return,
            [Some(_), None] => &mut self.only_first,
            [None, _] => &mut self.only_second,
            [Some(_), Some(_)] => &mut self.either,
        };
        Witness::keep_first(slot, line, text);
    }

    pub fn finding(&self) -> Finding<'_> {
        match (&self.only_first, &self.only_second, &self.either) {
            (Some(first), Some(second), _) => Finding::Mixed(first, second),
            (None, Some(_), _) => Finding::Second,
            (None, None, Some(cell)) => Finding::Open(cell),
            _ => Finding::First,
        }
    }
}
