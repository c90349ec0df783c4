//! Which of two conventions a file follows, where some of its cells could follow either.

use std::fmt;

use super::reader::shown;

/// The first cell of its kind.
#[derive(Clone, Debug)]
pub struct Example {
    pub line: u64,
    pub text: String,
}

impl Example {
    #[inline]
    pub fn keep_first(slot: &mut Option<Self>, line: u64, text: &str) {
        slot.get_or_insert_with(|| Self { line, text: text.into() });
    }
}

impl fmt::Display for Example {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} on line {}", shown(&self.text), self.line)
    }
}

#[derive(Debug, Default)]
pub struct Conventions {
    only_first: Option<Example>,
    only_second: Option<Example>,
    either: Option<Example>,
}

pub enum Convention<'a> {
    /// Also when no cell depends on it.
    First,
    Second,
    /// Nothing in the file says how to read this cell.
    Open(&'a Example),
    /// The file follows both.
    Mixed(&'a Example, &'a Example),
}

impl Conventions {
    /// Notes what a cell means under each convention, if anything.
    #[inline]
    pub fn note<T: PartialEq>(&mut self, line: u64, text: &str, meanings: &[Option<T>; 2]) {
        let slot = match meanings {
            [first, second] if first == second => return,
            [Some(_), None] => &mut self.only_first,
            [None, _] => &mut self.only_second,
            [Some(_), Some(_)] => &mut self.either,
        };
        Example::keep_first(slot, line, text);
    }

    pub fn merge(&mut self, other: &Self) {
        let own = [&mut self.only_first, &mut self.only_second, &mut self.either];
        for (own, other) in
            own.into_iter().zip([&other.only_first, &other.only_second, &other.either])
        {
            *own = own.take().into_iter().chain(other.clone()).min_by_key(|cell| cell.line);
        }
    }

    pub fn followed(&self) -> Convention<'_> {
        match (&self.only_first, &self.only_second, &self.either) {
            (Some(first), Some(second), _) => Convention::Mixed(first, second),
            (None, Some(_), _) => Convention::Second,
            (None, None, Some(cell)) => Convention::Open(cell),
            _ => Convention::First,
        }
    }
}
