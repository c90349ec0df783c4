//! Conditions on tags, and testing a table's rows against them.

use super::pattern::Pattern;
use super::symbols::{Symbol, Symbols};
use super::tables::Part;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    /// It depends on the points.
    Maybe,
    Yes,
}

/// What a condition says about a series, going by its tags alone.
#[derive(Clone, Debug)]
pub enum TagFilter {
    Is(Truth),
    /// Whether the tag's value matches is `wanted`. A series that lacks the tag has the empty value.
    Tag {
        key: String,
        pattern: Pattern,
        wanted: bool,
    },
    All(Vec<TagFilter>),
    Any(Vec<TagFilter>),
}

impl TagFilter {
    /// Joins the lists of values of each key, so that a long chain of `OR` costs one search.
    pub fn any(filters: Vec<Self>) -> Self {
        let (mut lists, mut others) = (foldhash::HashMap::<_, Vec<_>>::default(), Vec::new());
        for filter in filters {
            match filter {
                Self::Tag { key, pattern: Pattern::OneOf(values), wanted: true }
                    if values.len() == 1 =>
                {
                    lists.entry(key).or_default().extend_from_slice(&values);
                }
                other => others.push(other),
            }
        }
        let list =
            |(key, values)| Self::Tag { key, pattern: Pattern::one_of(values), wanted: true };
        Self::Any(lists.into_iter().map(list).chain(others).collect())
    }

    /// Whether it is never [`Truth::Maybe`].
    pub fn is_decisive(&self) -> bool {
        match self {
            Self::Is(truth) => *truth != Truth::Maybe,
            Self::Tag { .. } => true,
            Self::All(parts) | Self::Any(parts) => parts.iter().all(Self::is_decisive),
        }
    }
}

/// A filter, for the symbols of one index.
pub struct Matcher<'a> {
    symbols: &'a Symbols,
    root: Node<'a>,
}

enum Node<'a> {
    Is(Truth),
    Tag { key: &'a str, column: Option<usize>, test: Test<'a>, wanted: bool },
    All(Vec<Node<'a>>),
    Any(Vec<Node<'a>>),
}

enum Test<'a> {
    /// Sorted.
    Among(Vec<Symbol>),
    /// With two bits for each symbol: whether it has been tried, and whether it matched.
    Matches(&'a Pattern, Vec<u8>),
}

impl<'a> Matcher<'a> {
    pub fn new(filter: &'a TagFilter, symbols: &'a Symbols) -> Self {
        Self { symbols, root: Node::new(filter, symbols) }
    }

    /// The readable rows of `part` that may pass, and whether each surely does.
    pub fn rows<'b>(&mut self, part: Part<'b>) -> impl Iterator<Item = (&'b [Symbol], bool)> {
        let Self { symbols, root } = self;
        root.bind(part);
        let of_all = root.test(symbols, None);
        let rows = part.rows().take(if of_all == Truth::No { 0 } else { usize::MAX });
        rows.filter_map(move |row| {
            let truth = if of_all == Truth::Yes { of_all } else { root.test(symbols, Some(row)) };
            (truth != Truth::No).then_some((row, truth == Truth::Yes))
        })
    }
}

impl<'a> Node<'a> {
    fn new(filter: &'a TagFilter, symbols: &Symbols) -> Self {
        let each =
            |parts: &'a [TagFilter]| parts.iter().map(|one| Self::new(one, symbols)).collect();
        match filter {
            TagFilter::Is(truth) => Self::Is(*truth),
            TagFilter::All(parts) | TagFilter::Any(parts) if parts.len() == 1 => {
                Self::new(&parts[0], symbols)
            }
            TagFilter::All(parts) => Self::All(each(parts)),
            TagFilter::Any(parts) => Self::Any(each(parts)),
            TagFilter::Tag { key, pattern, wanted } => {
                let test = if let Pattern::OneOf(values) = pattern {
                    let mut known =
                        Vec::from_iter(values.iter().filter_map(|one| symbols.find(one)));
                    known.sort_unstable();
                    Test::Among(known)
                } else {
                    Test::Matches(pattern, vec![0; symbols.count().div_ceil(4)])
                };
                Self::Tag { key, column: None, test, wanted: *wanted }
            }
        }
    }

    fn bind(&mut self, part: Part<'_>) {
        match self {
            Self::Is(_) => {}
            Self::Tag { key, column, .. } => *column = part.column(key),
            Self::All(nodes) | Self::Any(nodes) => {
                nodes.iter_mut().for_each(|node| node.bind(part))
            }
        }
    }

    /// Without a row, what holds for every row of the part.
    fn test(&mut self, symbols: &Symbols, row: Option<&[Symbol]>) -> Truth {
        let (nodes, mut truth, deciding) = match self {
            Self::Is(truth) => return *truth,
            Self::Tag { column, test, wanted, .. } => {
                let value = match (*column, row) {
                    (None, _) => Symbols::EMPTY,
                    (Some(column), Some(row)) => row[column],
                    (Some(_), None) => return Truth::Maybe,
                };
                return if test.passes(symbols, value) == *wanted { Truth::Yes } else { Truth::No };
            }
            Self::All(nodes) => (nodes, Truth::Yes, Truth::No),
            Self::Any(nodes) => (nodes, Truth::No, Truth::Yes),
        };
        for node in nodes {
            match node.test(symbols, row) {
                Truth::Maybe => truth = Truth::Maybe,
                decided if decided == deciding => return deciding,
                _ => {}
            }
        }
        truth
    }
}

impl Test<'_> {
    #[inline]
    fn passes(&mut self, symbols: &Symbols, value: Symbol) -> bool {
        match self {
            Self::Among(known) => known.binary_search(&value).is_ok(),
            Self::Matches(pattern, tried) => {
                let (bits, shift) = (&mut tried[value as usize / 4], value % 4 * 2);
                if *bits >> shift & 1 == 0 {
                    *bits |= (1 + 2 * u8::from(pattern.matches(symbols.get(value)))) << shift;
                }
                *bits >> shift & 2 != 0
            }
        }
    }
}
