//! From JSON values to named metrics, as a rule wants them.

use saltline_engine::Cell;
use saltline_sdk::NAME_BYTES_MAX;

use super::Rule;
use super::pattern::glob_matches;
use super::tree::Node;
use crate::ingest::Fields;
use crate::ingest::json::number;
use crate::ingest::json_syntax::is_no_reading;

pub struct Flattener<'a> {
    pub rule: &'a Rule,
    pub fields: &'a mut Fields,
    /// Values that gave the point its device, time or tags.
    pub used: &'a [&'a Node],
    /// The name of the value being read.
    pub name: String,
}

impl Flattener<'_> {
    /// Adds `node` under the current name and `key`.
    pub fn add(&mut self, key: &str, node: &Node) {
        let length = self.name.len();
        if length > 0 {
            self.name.push('.');
        }
        self.name += key;
        self.add_here(node);
        self.name.truncate(length);
    }

    /// Adds a single value under the current name, or each member of a container below it.
    pub fn add_here(&mut self, node: &Node) {
        if self.used.iter().any(|used| std::ptr::eq(*used, node)) || self.is(&self.rule.exclude) {
            return;
        }
        let cell = match node {
            Node::Object(members) => {
                return members.iter().for_each(|(key, value)| self.add(key, value));
            }
            Node::Array(elements) => {
                let mut digits = itoa::Buffer::new();
                let add = |(index, value)| self.add(digits.format::<usize>(index), value);
                return elements.iter().enumerate().for_each(add);
            }
            Node::Null => None,
            Node::Bool(boolean) => Some(Cell::Bool(*boolean)),
            Node::Number(digits) => number(digits.as_bytes(), self.name.as_bytes(), self.fields),
            Node::Text(text) => self.text(text),
        };
        if let Some(cell) = cell {
            self.fields.push(self.name.as_bytes(), cell);
        }
    }

    fn text<'t>(&self, text: &'t str) -> Option<Cell<&'t str>> {
        let word = text.trim();
        if self.rule.missing.iter().any(|missing| missing == word) {
            return None;
        }
        if self.is(&self.rule.numbers) {
            match Cell::parse_number(word.as_bytes()) {
                Ok(number) => return Some(number),
                Err(_) if word.is_empty() || is_no_reading(word.as_bytes()) => return None,
                Err(_) => {}
            }
        }
        let truth = [("on", true), ("off", false), ("true", true), ("false", false)]
            .into_iter()
            .find(|(spelling, _)| word.eq_ignore_ascii_case(spelling))
            .filter(|_| self.is(&self.rule.booleans));
        Some(truth.map_or(Cell::Text(text), |(_, truth)| Cell::Bool(truth)))
    }

    /// A name that is too long fails its point anyway, and is not worth searching.
    fn is(&self, globs: &[String]) -> bool {
        (1..=NAME_BYTES_MAX).contains(&self.name.len())
            && globs.iter().any(|glob| glob_matches(glob, &self.name))
    }
}
