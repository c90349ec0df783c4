//! Texts that are kept once each, and stood for by small numbers.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

pub type Symbol = u32;

pub struct Symbols {
    text: String,
    /// Where each symbol's text starts, and then where the last one ends.
    bounds: Vec<u32>,
    table: HashTable<Symbol>,
    hasher: RandomState,
}

impl Default for Symbols {
    fn default() -> Self {
        let (text, table, hasher) = Default::default();
        let mut symbols = Self { text, bounds: vec![0], table, hasher };
        symbols.intern("");
        symbols
    }
}

#[inline]
fn text_of<'a>(text: &'a str, bounds: &[u32], symbol: Symbol) -> &'a str {
    &text[bounds[symbol as usize] as usize..bounds[symbol as usize + 1] as usize]
}

impl Symbols {
    /// The empty text, which is the value of a tag that a series lacks.
    pub const EMPTY: Symbol = 0;

    #[inline]
    pub fn get(&self, symbol: Symbol) -> &str {
        text_of(&self.text, &self.bounds, symbol)
    }

    pub fn find(&self, text: &str) -> Option<Symbol> {
        self.table.find(self.hasher.hash_one(text), |&known| self.get(known) == text).copied()
    }

    /// The caller keeps [`bytes`](Self::bytes) well below 4 GiB.
    pub fn intern(&mut self, new: &str) -> Symbol {
        self.find(new).unwrap_or_else(|| {
            let symbol = self.count() as Symbol;
            let Self { text, bounds, table, hasher } = self;
            text.push_str(new);
            bounds.push(text.len() as u32);
            let hash = |&known: &Symbol| hasher.hash_one(text_of(text, bounds, known));
            table.insert_unique(hash(&symbol), symbol, hash);
            symbol
        })
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 4 * self.bounds.len() + 6 * self.table.capacity()
    }
}
