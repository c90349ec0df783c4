//! Tables whose columns are parted by spaces.

use std::ops::Range;

use itertools::Itertools;

use crate::base::csv_text;
use crate::decode::dates;
use crate::decode::file::column::commonest;
use crate::decode::file::numbers::is_number;

/// How the words of a line make up its cells.
#[derive(Clone, Default)]
pub struct Spacing {
    /// Where each column is, in characters, if they are aligned. A cell may then be empty or have spaces.
    columns: Vec<Range<usize>>,
    /// Otherwise each word is a cell, but for these, which are one time.
    time: Option<Range<usize>>,
}

/// A run of characters without spaces, or in quotes.
struct Word<'a> {
    text: &'a str,
    /// In characters.
    place: Range<usize>,
}

fn words(line: &str) -> Vec<Word<'_>> {
    let (mut words, mut rest, mut at) = (Vec::new(), line, 0);
    // A web page has no-break spaces for all of them, and a number may have one between its thousands.
    let space = if line.contains([' ', '\t']) { ' ' } else { '\u{a0}' };
    let is_gap = |letter| letter == space || matches!(letter, '\t' | '\r' | '\n');
    while let Some(gap) = rest.find(|letter| !is_gap(letter)) {
        (rest, at) = (&rest[gap..], at + rest[..gap].chars().count());
        let quoted = rest.strip_prefix('"').and_then(|inner| inner.split_once('"'));
        let quoted = quoted.filter(|(_, after)| after.chars().next().is_none_or(is_gap));
        let (text, after) =
            quoted.unwrap_or_else(|| rest.split_at(rest.find(is_gap).unwrap_or(rest.len())));
        let end = at + rest[..rest.len() - after.len()].chars().count();
        words.push(Word { text, place: at..end });
        (rest, at) = (after, end);
    }
    words
}

fn joined(words: &[Word<'_>]) -> String {
    words.iter().map(|word| word.text).join(" ")
}

impl Spacing {
    /// Also returns the header's cells.
    pub fn find(header: &str, rows: &[&str]) -> (Self, Vec<String>) {
        let rows = rows.iter().map(|row| words(row)).collect_vec();
        let (width, agreeing) = commonest(rows.iter().map(Vec::len)).unwrap_or_default();
        let mut titles = words(header);
        // A header that is written as a comment, unless the sign stands over row numbers.
        if titles.first().is_some_and(|first| first.text == "#") && !has_row_numbers(&rows) {
            titles.remove(0);
        } else if let Some(first) = titles.first_mut().filter(|first| first.text != "#") {
            first.text = first.text.trim_start_matches('#');
        }

        let usual = rows.iter().find(|row| row.len() == width);
        let time = usual.and_then(|row| time_words(row, (width + 1).checked_sub(titles.len())?));
        let fits_words = (width == titles.len() || time.is_some()) && 2 * agreeing > rows.len();
        let is_apart = |all: &[Range<usize>]| {
            all.iter().tuple_windows().all(|(one, next)| one.end + 2 <= next.start)
        };
        let columns = aligned(&titles, &rows)
            .filter(|it| !fits_words || it.len() == titles.len() || is_apart(it));
        let spacing = Self { columns: columns.unwrap_or_default(), time };
        let titles = match spacing.by_place(&titles) {
            Some(cells) => cells.into_iter().map(joined).collect(),
            None => titles.iter().map(|title| title.text.into()).collect(),
        };
        (spacing, titles)
    }

    pub fn split(&self, line: &str, mut on_cell: impl FnMut(&str)) {
        let words = words(line);
        let by_place = self.by_place(&words).filter(|cells| cells.iter().all(|it| is_one_cell(it)));
        let time = self.time.clone().filter(|time| time.end <= words.len()).unwrap_or(0..0);
        let cells = by_place.unwrap_or_else(|| {
            let own = (!time.is_empty()).then(|| &words[time.clone()]);
            words[..time.start].chunks(1).chain(own).chain(words[time.end..].chunks(1)).collect()
        });
        for cell in cells {
            match cell {
                [word] => on_cell(word.text),
                words => on_cell(&joined(words)),
            }
        }
    }

    /// The words in each column, if each is in just one.
    fn by_place<'w, 'a>(&self, mut words: &'w [Word<'a>]) -> Option<Vec<&'w [Word<'a>]>> {
        let mut cells = Vec::with_capacity(self.columns.len());
        for (index, column) in self.columns.iter().enumerate() {
            let next = self.columns.get(index + 1).map_or(usize::MAX, |next| next.start);
            let is_inside = |word: &&Word<'_>| {
                word.place.start < column.end
                    && column.start < word.place.end
                    && word.place.end <= next
            };
            let cell;
            (cell, words) = words.split_at(words.iter().take_while(is_inside).count());
            cells.push(cell);
        }
        (words.is_empty() && !cells.is_empty()).then_some(cells)
    }
}

fn has_row_numbers(rows: &[Vec<Word<'_>>]) -> bool {
    let numbers: Option<Vec<u32>> = rows.iter().map(|row| row.first()?.text.parse().ok()).collect();
    numbers.is_some_and(|all| all.first() <= Some(&1) && all.is_sorted_by(|one, next| one < next))
}

fn is_time(words: &[Word<'_>]) -> bool {
    let text = joined(words);
    // A number after a time would pass for its seconds or its offset.
    let last = words.last().map_or("", |word| word.text);
    let is_offset = last.len() == 5 && last.starts_with(['+', '-']) && !last.contains(['.', ',']);
    let is_date = dates::parse(&text).or_else(|| dates::parse_short_year(&text));
    match is_date {
        Some(date) => {
            date.clock.is_none() || (text.contains(':') && (!is_number(last) || is_offset))
        }
        None if words.len() == 2 && dates::is_clock(last) => {
            !dates::is_clock(words[0].text)
                && words[0].text.starts_with(char::is_numeric)
                && !is_number(words[0].text)
        }
        None => words.len() == 2 && dates::is_clock(words[0].text) && dates::is_half_day(last),
    }
}

/// The first `count` words in a row that are one time.
fn time_words(row: &[Word<'_>], count: usize) -> Option<Range<usize>> {
    const WORDS_MAX: usize = 7;
    let count = Some(count).filter(|count| (2..=WORDS_MAX).contains(count))?;
    row.windows(count).position(is_time).map(|start| start..start + count)
}

fn is_close(words: &[Word<'_>]) -> bool {
    words.iter().tuple_windows().all(|(one, next)| one.place.end + 1 == next.place.start)
}

/// Whether words that stand in one column can be one value, rather than those of several.
fn is_one_cell(words: &[Word<'_>]) -> bool {
    let is_value = |word: &Word<'_>| is_number(word.text) || dates::parse(word.text).is_some();
    words.len() < 2
        || is_time(words)
        || (is_close(words)
            && (!is_value(&words[0]) || csv_text::split_unit(&joined(words)).is_some()))
}

/// The stretches that some line has a word in, joined until each has a title.
fn aligned(titles: &[Word<'_>], rows: &[Vec<Word<'_>>]) -> Option<Vec<Range<usize>>> {
    struct Stretch {
        place: Range<usize>,
        has_title: bool,
        has_cells: bool,
    }
    let stretch = |word: &Word<'_>, has_title: bool| Stretch {
        place: word.place.clone(),
        has_title,
        has_cells: !has_title,
    };
    let join = |one: Stretch, next: Stretch| Stretch {
        place: one.place.start..one.place.end.max(next.place.end),
        has_title: one.has_title || next.has_title,
        has_cells: one.has_cells || next.has_cells,
    };
    let all = titles
        .iter()
        .map(|it| stretch(it, true))
        .chain(rows.iter().flatten().map(|it| stretch(it, false)));
    let stretches = all
        .sorted_by_key(|it| it.place.start)
        .coalesce(|one, next| {
            if next.place.start < one.place.end { Ok(join(one, next)) } else { Err((one, next)) }
        })
        // One space parts the words of a title or of a time, where the other has ended.
        .coalesce(|one, next| {
            let is_whole = |it: &Stretch| it.has_title && it.has_cells;
            match next.place.start - one.place.end <= 1 && !(is_whole(&one) && is_whole(&next)) {
                true => Ok(join(one, next)),
                false => Err((one, next)),
            }
        })
        .collect_vec();
    let is_titled = stretches.len() > 1 && stretches.iter().all(|it| it.has_title);
    let spacing =
        Spacing { columns: stretches.into_iter().map(|it| it.place).collect(), time: None };
    let fits = |row: &Vec<_>| {
        spacing.by_place(row).is_some_and(|cells| cells.iter().all(|it| is_one_cell(it)))
    };
    (is_titled && rows.iter().all(fits) && spacing.by_place(titles)?.into_iter().all(is_close))
        .then_some(spacing.columns)
}
