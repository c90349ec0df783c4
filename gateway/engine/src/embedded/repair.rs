//! After a read has met damage: keep the damaged file, say what it cost, and carry on without it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use saltline_log::Recovery;

use super::store::Store;
use super::{merge, verify};
use crate::Error;

/// Rewrites each segment that is known to be damaged without its bad pages. Returns whether there was any.
pub(super) fn repair_segments(store: &Store) -> Result<bool, Error> {
    let segments = store.state.read().segments.clone();
    let mut repaired = false;
    for (place, segment) in segments.iter().enumerate().filter(|(_, segment)| segment.is_damaged())
    {
        let damaged = segment.damaged_pages()?;
        let kept = store.damage.keep(&segment.path, |from, to| {
            fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop))
        })?;
        let ids = store.state.read().devices.ids();
        let cost = damaged
            .iter()
            .map(|&page| verify::describe_page(segment, page, &ids))
            .collect::<Vec<_>>()
            .join("; ");
        let cost = if cost.is_empty() { "its index was rebuilt".into() } else { cost };
        store.damage.report(format!(
            "{} was damaged, and is kept as {}: {cost}",
            segment.path.display(),
            kept.display()
        ));
        repaired |=
            merge::replace(store, place..place + 1, &[Arc::new(segment.without_pages(&damaged)?)])?;
    }
    Ok(repaired)
}

/// Keeps a copy of a file of records that was read past its damage, and reports `cost`.
pub(super) fn set_aside(
    store: &Store,
    path: &Path,
    recovery: &Recovery,
    cost: &str,
) -> Result<(), Error> {
    let kept = saltline_log::set_aside(store.folder.root(), path)?;
    let what = recovery
        .damage
        .first()
        .map_or_else(|| format!("{} is cut short", path.display()), ToString::to_string);
    store.damage.report(format!("{what}, and the file is kept as {}: {cost}", kept.display()));
    Ok(())
}
