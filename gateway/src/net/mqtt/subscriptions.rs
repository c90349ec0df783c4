//! Topic filters, as a tree, so that a publish costs its own depth and not the number of subscribers.

use super::small_map::SmallMap;
use crate::base::limits::FILTER_LEVELS_MAX;
pub use crate::base::topic::is_unsafe;

pub fn is_valid_filter(filter: &str) -> bool {
    is_well_formed(filter) && is_within_limits(filter)
}

pub fn is_well_formed(filter: &str) -> bool {
    let levels = filter.split('/').count();
    let is_valid = |(depth, level): (usize, &str)| {
        level == "+" || (level == "#" && depth + 1 == levels) || !level.contains(['+', '#', '\0'])
    };
    !filter.is_empty() && filter.split('/').enumerate().all(is_valid)
}

pub fn is_within_limits(filter: &str) -> bool {
    filter.len() <= u16::MAX.into() && filter.split('/').count() <= FILTER_LEVELS_MAX
}

/// The group of `$share/GROUP/FILTER`, and the filter itself.
pub fn split_share(filter: &str) -> (Option<&str>, &str) {
    match filter.strip_prefix("$share/").map(split_level) {
        Some((group, rest)) => (Some(group), rest.unwrap_or_default()),
        None => (None, filter),
    }
}

#[inline]
pub fn is_valid_topic(topic: &str) -> bool {
    !topic.is_empty() && !topic.bytes().any(|byte| matches!(byte, b'+' | b'#' | 0))
}

/// Subscribers of type `T`, each known by a number.
#[derive(Debug)]
pub struct FilterTree<T> {
    here: SmallMap<usize, T>,
    below: SmallMap<Box<str>, Self>,
}

impl<T> Default for FilterTree<T> {
    fn default() -> Self {
        Self { here: SmallMap::default(), below: SmallMap::default() }
    }
}

impl<T> FilterTree<T> {
    pub fn insert(&mut self, filter: &str, number: usize, subscriber: T) {
        let node = filter
            .split('/')
            .fold(self, |node, level| node.below.get_or_insert(level.into(), Self::default()));
        node.here.remove(&number);
        node.here.get_or_insert(number, subscriber);
    }

    pub fn remove(&mut self, filter: &str, number: usize) {
        let (level, rest) = split_level(filter);
        let Some(child) = self.below.get_mut(level) else { return };
        match rest {
            Some(rest) => child.remove(rest, number),
            None => child.here.remove(&number),
        }
        if child.here.is_empty() && child.below.is_empty() {
            self.below.remove(level);
        }
    }

    /// Visits each subscriber once for each of its filters that matches.
    #[inline]
    pub fn matches<'a>(&'a self, topic: &str, visit: &mut impl FnMut(usize, &'a T)) {
        self.each_node(topic, &mut |node| {
            node.here.iter().for_each(|(&number, it)| visit(number, it))
        });
    }

    /// How many visits [`matches`](Self::matches) would make.
    #[inline]
    pub fn count(&self, topic: &str) -> usize {
        let mut count = 0;
        self.each_node(topic, &mut |node| count += node.here.len());
        count
    }

    #[inline]
    fn each_node<'a>(&'a self, topic: &str, visit: &mut impl FnMut(&'a Self)) {
        if !self.below.is_empty() {
            // A filter that starts with a wildcard does not match a topic that starts with `$`.
            self.descend(Some(topic), !topic.starts_with('$'), visit);
        }
    }

    fn descend<'a>(
        &'a self,
        topic: Option<&str>,
        wildcards: bool,
        visit: &mut impl FnMut(&'a Self),
    ) {
        let wildcard = |level: &str| self.below.get(level).filter(|_| wildcards);
        for node in wildcard("#").into_iter().chain(topic.is_none().then_some(self)) {
            visit(node);
        }
        if let Some((level, rest)) = topic.map(split_level) {
            for child in self.below.get(level).into_iter().chain(wildcard("+")) {
                child.descend(rest, true, visit);
            }
        }
    }
}

fn split_level(path: &str) -> (&str, Option<&str>) {
    path.split_once('/').map_or((path, None), |(level, rest)| (level, Some(rest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_match_as_the_protocol_says() {
        let filters = ["#", "a/#", "a/+", "+/+", "a/b", "a", "温度/+", "$SYS/#", "+/b/+"];
        let mut tree = FilterTree::default();
        filters.iter().enumerate().for_each(|(number, filter)| tree.insert(filter, number, ()));
        let matching = |tree: &FilterTree<()>, topic| {
            let mut numbers = Vec::new();
            tree.matches(topic, &mut |number, ()| numbers.push(number));
            numbers.sort_unstable();
            numbers.iter().map(|&number| filters[number]).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(matching(&tree, "a"), "# a/# a");
        assert_eq!(matching(&tree, "a/b"), "# a/# a/+ +/+ a/b");
        assert_eq!(matching(&tree, "/b/"), "# +/b/+");
        assert_eq!(matching(&tree, "温度/1"), "# +/+ 温度/+");
        assert_eq!(matching(&tree, "$SYS/x"), "$SYS/#");
        filters.iter().enumerate().for_each(|(number, filter)| tree.remove(filter, number));
        assert!(tree.below.is_empty());
    }

    #[test]
    fn wildcards_stand_alone() {
        assert!(["#", "+", "a//+/#"].into_iter().all(is_valid_filter));
        assert!(!["", "a#", "#/a", "a+/b"].into_iter().any(is_valid_filter));
    }
}
