//! Columns for metrics whose names differ only in letter case, such as `Temp` and `temp`.
//!
//! SQL engines ignore case, and would answer for one with the other. So neither keeps its name: an
//! export calls them `Temp:1` and `temp:2`, and an import takes the numbers off.

use std::collections::{BTreeSet, HashMap};

/// The name of each of `metrics`, which are distinct, with a number if it has a twin.
pub fn numbered(metrics: &[impl AsRef<str>]) -> Vec<String> {
    let mut twins = HashMap::<String, Vec<&str>>::new();
    for name in metrics.iter().map(AsRef::as_ref) {
        twins.entry(name.to_lowercase()).or_default().push(name);
    }
    twins.values_mut().for_each(|all| all.sort_unstable());
    let number = |name: &str| match &twins[&name.to_lowercase()][..] {
        [_] => name.to_owned(),
        all => format!("{name}:{}", 1 + all.partition_point(|other| *other < name)),
    };
    metrics.iter().map(AsRef::as_ref).map(number).collect()
}

/// For each title, its name without the number, if it looks like one of several twins.
pub fn unnumbered(titles: &[impl AsRef<str>]) -> Vec<Option<&str>> {
    let stems = Vec::from_iter(titles.iter().map(|title| stem(title.as_ref())));
    let mut twins = HashMap::<String, BTreeSet<&str>>::new();
    for stem in stems.iter().flatten() {
        twins.entry(stem.to_lowercase()).or_default().insert(stem);
    }
    stems.iter().map(|stem| stem.filter(|stem| twins[&stem.to_lowercase()].len() > 1)).collect()
}

fn stem(title: &str) -> Option<&str> {
    let (stem, number) = title.rsplit_once(':')?;
    let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    (is_number && !stem.starts_with('\'')).then_some(stem)
}
