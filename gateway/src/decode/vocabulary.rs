//! The names that points draw from where metrics come and go, so that all those points can share one shape.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use saltline_engine::{Cells, Places};

use super::scan::Word;

/// A write carries each of its shapes, so a point shares none that is over so many times as wide as its own.
const WIDENING_MAX: usize = 8;

/// Sorted, so that those which have met the same names make the same shape.
#[derive(Debug, Default)]
pub struct Vocabulary {
    /// Each with its [head](Word::head).
    names: Vec<(Box<[u8]>, u128)>,
    places: HashTable<u8>,
    hasher: RandomState,
}

impl Vocabulary {
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(|(name, _)| &**name)
    }

    /// Finds the place of each of a point's names. False if one is unknown or repeated, or they are too few.
    #[inline]
    pub fn place<'a>(&self, names: impl Iterator<Item = Word<'a>>, places: &mut Vec<u8>) -> bool {
        places.clear();
        for name in names {
            let Some(place) = self.find(name) else { return false };
            places.push(place);
        }
        self.names.len() <= WIDENING_MAX * places.len() && Places::are_distinct(places)
    }

    /// Takes in a point's valid names, and forgets the others if there would be too many for such a point.
    pub fn learn<'a>(&mut self, names: impl Iterator<Item = Word<'a>> + Clone) {
        let count = names.clone().count();
        if count > Cells::PLACES_MAX {
            return;
        }
        let mut new = Vec::from_iter(names.clone().filter(|&name| self.find(name).is_none()));
        if self.names.len() + new.len() > Cells::PLACES_MAX.min(WIDENING_MAX * count) {
            self.names.clear();
            new = names.collect();
        }
        self.names.extend(new.iter().map(|name| (name.text.into(), name.head)));
        self.names.sort();
        let mut places = HashTable::with_capacity(2 * self.names.len());
        let hash = |&place: &u8| self.hash(self.at(place));
        (0..self.names.len() as u8)
            .for_each(|place| _ = places.insert_unique(hash(&place), place, hash));
        self.places = places;
    }

    #[inline(always)]
    fn find(&self, name: Word<'_>) -> Option<u8> {
        self.places.find(self.hash(name), |&place| self.at(place) == name).copied()
    }

    #[inline(always)]
    fn at(&self, place: u8) -> Word<'_> {
        let (text, head) = &self.names[usize::from(place)];
        Word { text, head: *head }
    }

    #[inline(always)]
    fn hash(&self, name: Word<'_>) -> u64 {
        if name.is_short() {
            self.hasher.hash_one(name.head)
        } else {
            self.hasher.hash_one(name.text)
        }
    }
}
