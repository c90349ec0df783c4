//! Removing what no restore within the period needs.

use anyhow::ensure;
use foldhash::{HashMap, HashSet};

use super::generation::Generation;
use super::runs::Run;
use super::target::{CHANGES, GENERATIONS, Name, PARTS, RUNS, Target};

/// Keeps what leads to any time from `oldest` on. No generation may be under way.
pub async fn expire(target: &Target, run: &Run, oldest: i64) -> anyhow::Result<()> {
    let mut expired = target.list(GENERATIONS).await?;
    let is_recent = |name: &Name| matches!(name, Name::Generation { time, .. } if *time > oldest);
    let first_recent = expired.iter().position(is_recent).unwrap_or(expired.len());
    let kept = expired.split_off(first_recent.saturating_sub(1));
    let (mut parts, mut first_changes) = (HashSet::default(), HashMap::default());
    for name in kept {
        let Name::Generation { run, .. } = name else { continue };
        let generation: Generation = target.get_json(name).await?;
        first_changes.entry(run).or_insert(generation.first_changes);
        for part in generation.files.iter().flat_map(|file| file.parts()) {
            parts.insert(part?);
        }
    }
    let is_needed = |name: &Name| match name {
        Name::Run(number) => *number >= run.number,
        Name::Changes { run: own, number } => {
            *own > run.number || first_changes.get(own).is_some_and(|first| number >= first)
        }
        _ => parts.contains(name),
    };
    let mut rest = Vec::new();
    for folder in [CHANGES, PARTS, RUNS] {
        rest.extend(target.list(folder).await?.into_iter().filter(|name| !is_needed(name)));
    }
    // Generations first, so that none is left that lacks a part.
    for names in [expired, rest].into_iter().filter(|names| !names.is_empty()) {
        ensure!(run.is_current(target).await?, "another gateway has taken it over");
        target.delete(names).await?;
    }
    Ok(())
}
