//! From a line's field keys to the shape of its point. A request repeats them, so each shape is made once.

use saltline_engine::Cells;
use saltline_sdk::limits::POINT_METRICS_MAX;

use super::names::{Names, Tag};
use super::rule::LineRule;
use super::syntax::Cursor;
use crate::decode::Cause;
use crate::decode::scan::Word;
use crate::decode::vocabulary::Vocabulary;

/// A fleet's lines alternate among a few series, each with a few shapes. More would take too long to search.
const FAMILIES_MAX: usize = 32;
const SHAPES_MAX: usize = 8;

/// The place of a line's rule, and what it has captured for the names.
type RuleMatch = Option<(usize, Vec<(usize, String)>)>;

#[derive(Default)]
pub struct Shapes<'a> {
    rules: &'a [LineRule],
    stem: Stem<'a>,
    /// Each with its `=`. Those of the line before, as far as this one has not been read.
    keys: Vec<Word<'a>>,
    families: Vec<Family<'a>>,
    /// The one that has `stem`, unless that has changed since.
    family: Option<usize>,
    /// Whether that family's last choice was for these keys.
    is_chosen: bool,
}

/// What a line's metric names are made of, besides its field keys.
#[derive(Clone, Default, PartialEq)]
struct Stem<'a> {
    measurement: &'a [u8],
    /// The tags that join the metric names.
    labels: Vec<Tag<'a>>,
    rule: RuleMatch,
}

/// The shapes of one stem.
#[derive(Default)]
struct Family<'a> {
    stem: Stem<'a>,
    dense: Vec<(Vec<Word<'a>>, Names)>,
    vocabulary: Vocabulary,
    /// The names of the whole vocabulary, once they were needed. `Some(None)` if points cannot share them.
    shared: Option<Option<Names>>,
    /// The last choice: one of `dense`, or else `shared` with these places.
    chosen: usize,
    places: Vec<u8>,
}

impl<'a> Shapes<'a> {
    #[inline]
    pub fn measurement(&self) -> &'a [u8] {
        self.stem.measurement
    }

    #[inline]
    pub fn set_series(&mut self, measurement: &'a [u8], labels: &[Tag<'a>]) {
        if measurement != self.stem.measurement || labels != self.stem.labels {
            (self.stem.measurement, self.family) = (measurement, None);
            labels.clone_into(&mut self.stem.labels);
        }
    }

    pub fn set_rule(&mut self, rules: &'a [LineRule], rule: RuleMatch) {
        if rule != self.stem.rule {
            (self.rules, self.stem.rule, self.family) = (rules, rule, None);
        }
    }

    /// Reads fields for as long as each has a plain key and a short decimal, as most do, and counts them in `readings`.
    /// True if it has read the last. On its own, so that the loop has the registers to itself.
    #[inline(never)]
    pub fn read_usual_fields(
        &mut self,
        cursor: &mut Cursor<'a>,
        readings: &mut usize,
        cells: &mut Cells,
    ) -> bool {
        let (mut rest, mut index, mut is_last) = (*cursor, *readings, false);
        while !is_last && index < POINT_METRICS_MAX {
            let mut ahead = rest;
            if !self.keys.get(index).is_some_and(|key| ahead.eat_word(key)) {
                if ahead.plain_name().is_empty() || !ahead.eat(b'=') {
                    break;
                }
                self.set_key(index, ahead.since(rest));
            }
            let Some(cell) = ahead.short_decimal() else { break };
            cells.push(cell);
            is_last = !ahead.eat(b',');
            (rest, index) = (ahead, index + 1);
        }
        (*cursor, *readings) = (rest, index);
        is_last
    }

    /// Reads the key of the field that has `index` readings before it, and its `=`.
    #[inline]
    pub fn read_key(&mut self, cursor: &mut Cursor<'a>, index: usize) -> Option<&'a [u8]> {
        if let Some(key) = self.keys.get(index).filter(|key| cursor.eat_word(key)) {
            return Some(bare(key.text));
        }
        let mut ahead = *cursor;
        let key = ahead.name(true);
        if key.is_empty() || !ahead.eat(b'=') {
            return None;
        }
        self.set_key(index, ahead.since(std::mem::replace(cursor, ahead)));
        Some(key)
    }

    #[inline(always)]
    fn set_key(&mut self, index: usize, key: Word<'a>) {
        self.keys.truncate(index);
        self.keys.push(key);
        self.is_chosen = false;
    }

    /// The names of the line's `count` readings. It may make their `cells` sparse.
    #[inline]
    pub fn finish(&mut self, count: usize, cells: &mut Cells) -> Result<&Names, Cause> {
        let family = match self.family {
            Some(family) if self.is_chosen && count == self.keys.len() => family,
            _ => self.choose(count)?,
        };
        let Family { dense, shared, chosen, places, .. } = &self.families[family];
        Ok(match shared {
            Some(Some(shared)) if *chosen == dense.len() => {
                cells.set_places(places);
                shared
            }
            _ => &dense[*chosen].1,
        })
    }

    /// Returns the family that has made its choice.
    fn choose(&mut self, count: usize) -> Result<usize, Cause> {
        self.keys.truncate(count);
        let Self { families, stem, .. } = self;
        let known = self.family.or_else(|| families.iter().position(|it| it.stem == *stem));
        let at = known.unwrap_or_else(|| {
            families.truncate(FAMILIES_MAX - 1);
            families.push(Family { stem: stem.clone(), ..Family::default() });
            families.len() - 1
        });
        (self.family, self.is_chosen) = (Some(at), false);
        families[at].chosen = families[at].choose(self.rules, &self.keys)?;
        self.is_chosen = true;
        Ok(at)
    }
}

impl<'a> Family<'a> {
    fn choose(&mut self, rules: &[LineRule], keys: &[Word<'a>]) -> Result<usize, Cause> {
        if let Some(at) = self.dense.iter().position(|(known, _)| known == keys) {
            return Ok(at);
        }
        let is_known = self.vocabulary.place(keys.iter().copied(), &mut self.places);
        let share = || {
            let names = self.stem.names(rules, self.vocabulary.names());
            // A claim to a name counts as its use.
            names.ok().filter(|names| names.claims.is_none())
        };
        if is_known && self.shared.get_or_insert_with(share).is_some() {
            return Ok(self.dense.len());
        }
        let names = self.stem.names(rules, keys.iter().map(|key| key.text))?;
        // Most have only one shape, and need no vocabulary.
        if !is_known && !self.dense.is_empty() {
            self.vocabulary.learn(keys.iter().copied());
            self.shared = None;
        }
        self.dense.truncate(SHAPES_MAX - 1);
        self.dense.push((keys.to_vec(), names));
        Ok(self.dense.len() - 1)
    }
}

impl Stem<'_> {
    fn names<'k>(
        &self,
        rules: &[LineRule],
        keys: impl Iterator<Item = &'k [u8]>,
    ) -> Result<Names, Cause> {
        let (Self { measurement, labels, rule }, keys) = (self, Vec::from_iter(keys.map(bare)));
        match rule {
            Some((at, captured)) => rules[*at].names(captured, measurement, labels, &keys),
            None => Names::new(measurement, labels, &keys),
        }
    }
}

/// Without its `=`.
#[inline]
fn bare(key: &[u8]) -> &[u8] {
    key.split_last().map_or(&[], |(_, name)| name)
}
