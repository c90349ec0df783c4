//! Merges neighbouring segments, so that small blocks become large ones and reads open few files.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::deletion::{self, Tombstone};
use super::overlay::Overlay;
use super::segment::{Segment, SegmentWalk};
use super::segment_writer::SegmentBuilder;
use super::store::Store;
use super::{folder, repair};
use crate::{Error, Scan};

/// How many segments merge at once. Each point is rewritten about once per power of this.
const FAN_IN: usize = 6;
/// Segments below this size all count as equally small.
const SMALL_BYTES: u64 = 2 << 20;
/// A segment this large is left alone, which bounds the time and disk that one merge takes.
const SETTLED_BYTES: u64 = 256 << 20;

/// A merge that failed, or had no room, is tried again after this.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn run(store: &Store) {
    while !store.is_stopping() {
        store.rest_merger(PATIENCE);
        let merged = repair::repair_segments(store)
            .and_then(|_| purge(store))
            .and_then(|()| merge_while_due(store));
        if let Err(error) = merged {
            tracing::warn!("a merge failed, and its segments stay as they are: {error}");
        }
    }
}

/// Frees the space of deleted points, and forgets the tombstones that have nothing left to hide.
fn purge(store: &Store) -> Result<(), Error> {
    let (tombstones, segments) = (saved_tombstones(store), store.state.read().segments.clone());
    for (place, segment) in segments.into_iter().enumerate() {
        if any(&tombstones, |tombstone| tombstone.is_worth_rewriting(&segment))? {
            replace(store, place..place + 1, &[segment])?;
        }
    }
    let segments = store.state.read().segments.clone();
    for tombstone in tombstones {
        if !any(&segments, |segment| tombstone.hides_points_of(segment))? {
            store.state.write().tombstones.retain(|other| *other != tombstone);
        }
    }
    Ok(())
}

fn saved_tombstones(store: &Store) -> Vec<Tombstone> {
    store.state.read().tombstones.iter().filter(|tombstone| tombstone.is_saved).cloned().collect()
}

fn any<T>(items: &[T], test: impl FnMut(&T) -> Result<bool, Error>) -> Result<bool, Error> {
    items.iter().map(test).find(|outcome| !matches!(outcome, Ok(false))).unwrap_or(Ok(false))
}

fn merge_while_due(store: &Store) -> Result<(), Error> {
    loop {
        let segments = store.state.read().segments.clone();
        let Some(due) = choose(&segments.iter().map(|segment| segment.size).collect::<Vec<_>>())
        else {
            return Ok(());
        };
        let inputs = &segments[due.clone()];
        let has_room = store
            .claim_space(0)
            .is_ok_and(|spare| spare > inputs.iter().map(|input| input.size).sum());
        if !(has_room && replace(store, due, inputs)?) {
            return Ok(());
        }
    }
}

/// Puts one segment made of `inputs` in place of those at `places`. False if the engine is stopping.
pub(super) fn replace(
    store: &Store,
    places: Range<usize>,
    inputs: &[Arc<Segment>],
) -> Result<bool, Error> {
    let Some(merged) = merge(store, inputs)?.map(Arc::new) else { return Ok(false) };
    // Checkpoints only append, so the inputs are still at these places.
    store.state.write().segments.splice(places, [merged.clone()]);
    inputs
        .iter()
        .filter(|input| input.path != merged.path)
        .try_for_each(|input| folder::remove(&input.path))?;
    Ok(true)
}

/// The oldest run of segments of like size, with any smaller ones between them.
fn choose(sizes: &[u64]) -> Option<Range<usize>> {
    let mut start = 0;
    while start < sizes.len() {
        let open: Vec<u64> =
            sizes[start..].iter().copied().take_while(|&size| size < SETTLED_BYTES).collect();
        let largest = open.iter().copied().max().unwrap_or(0);
        let alike = open
            .iter()
            .rposition(|&size| size.max(SMALL_BYTES) * 3 >= largest)
            .map_or(1, |last| last + 1);
        if alike >= FAN_IN {
            return Some(start..start + FAN_IN);
        }
        start += alike;
    }
    None
}

/// `None` if the engine is stopping.
fn merge(store: &Store, inputs: &[Arc<Segment>]) -> Result<Option<Segment>, Error> {
    let (Some(first), Some(last)) = (inputs.first(), inputs.last()) else { return Ok(None) };
    let logs = *first.logs.start()..=*last.logs.end();
    let mut output = SegmentBuilder::create(&store.folder, logs.clone())?;
    let tombstones = saved_tombstones(store);
    let mut walks = inputs.iter().cloned().map(SegmentWalk::new).collect::<Result<Vec<_>, _>>()?;
    while let Some((_, _, id)) = walks.iter().filter_map(SegmentWalk::device_key).min() {
        if store.is_stopping() {
            return Ok(None);
        }
        let everything = Arc::new(Scan::new(id.clone(), 0..i64::MAX));
        let sources = walks.iter_mut().zip(inputs).map(|(walk, input)| {
            deletion::hide(walk.blocks_of(&everything.device), input, &everything, &tombstones)
        });
        let mut overlay = Overlay::new(sources.collect(), everything.clone());
        output.add_device(&everything, || overlay.next())?;
    }
    output.publish().map(Some).inspect_err(|_| {
        // If only the folder's sync failed, the file is there. At the next start it would replace
        // its inputs, and bring back whatever has been deleted from them by then.
        if inputs.len() > 1 {
            let _ = folder::remove(&store.folder.segment(&logs));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(mebibytes: &[u64]) -> Option<Range<usize>> {
        choose(&mebibytes.iter().map(|&size| size << 20).collect::<Vec<_>>())
    }

    #[test]
    fn segments_of_like_size_merge() {
        assert_eq!(chosen(&[8; 5]), None);
        assert_eq!(chosen(&[8; 7]), Some(0..6));
        assert_eq!(chosen(&[48, 8, 8, 8, 8, 8]), None);
        assert_eq!(chosen(&[300, 48, 8, 8, 8, 8, 8, 8]), Some(2..8));
        assert_eq!(chosen(&[48, 0, 48, 0, 0, 48]), Some(0..6));
        assert_eq!(chosen(&[300; 9]), None);
    }
}
