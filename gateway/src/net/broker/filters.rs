//! Subscribing so that no message matches twice: a broker may send a copy for each filter that it matches.

use crate::base::topic::overlap;

/// EMQX's shared subscription without a group.
pub const QUEUE: &str = "$queue/";

/// What a subscription matches, without the prefix that shares it.
pub fn unshared(filter: &str) -> &str {
    let in_group = || Some(filter.strip_prefix("$share/")?.split_once('/')?.1);
    filter.strip_prefix(QUEUE).or_else(in_group).unwrap_or(filter)
}

/// Filters that match everything that `topics` do, and of which no two match the same topic.
pub fn without_overlap(topics: &[String]) -> Vec<String> {
    let mut filters: Vec<String> = Vec::new();
    for topic in topics {
        let mut filter = topic.clone();
        while let Some(at) = filters.iter().position(|other| overlap(other, &filter)) {
            filter = cover(&filters.remove(at), &filter);
        }
        filters.push(filter);
    }
    filters
}

/// The narrowest filter that matches all that two overlapping ones do.
fn cover(left: &str, right: &str) -> String {
    let (mut left, mut right, mut levels) = (left.split('/'), right.split('/'), Vec::new());
    while levels.last() != Some(&"#") {
        levels.push(match (left.next(), right.next()) {
            (Some("#"), _) | (_, Some("#")) => "#",
            (Some(left), Some(right)) if left == right => left,
            (Some(_), Some(_)) => "+",
            _ => break,
        });
    }
    levels.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_filters_become_one() {
        for (topics, expected) in [
            ("a/b a/# a/+/c", "a/#"),
            ("a a/#", "a/#"),
            ("a/+/up +/b/up c/c", "+/+/up c/c"),
            ("a/b a/b/c a/b", "a/b/c a/b"),
            ("# $SYS/#", "# $SYS/#"),
            ("x/y a/+ +/b", "+/+"),
        ] {
            let topics: Vec<_> = topics.split(' ').map(String::from).collect();
            assert_eq!(without_overlap(&topics).join(" "), expected);
        }
    }
}
