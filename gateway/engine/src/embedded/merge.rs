//! Merges neighbouring segments, so that small blocks become large ones and reads open few files.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::folder;
use super::overlay::{Overlay, Source};
use super::segment::{Segment, SegmentWalk};
use super::segment_writer::SegmentBuilder;
use super::store::Store;
use crate::{Error, Scan};

/// How many segments merge at once. Each point is rewritten about once per power of this.
const FAN_IN: usize = 6;
/// Segments below this size all count as equally small.
const SMALL_BYTES: u64 = 2 << 20;
/// A segment this large is left alone, which bounds the time and disk that one merge takes.
const SETTLED_BYTES: u64 = 256 << 20;

pub(super) fn run(store: &Store, wake: &Receiver<()>) {
    loop {
        if let Err(error) = merge_while_due(store) {
            tracing::warn!("a merge failed, and its segments stay as they are: {error}");
        }
        if wake.recv().is_err() {
            return;
        }
    }
}

fn merge_while_due(store: &Store) -> Result<(), Error> {
    while !store.is_stopping() {
        let segments = store.state.read().segments.clone();
        let sizes: Vec<_> = segments
            .iter()
            .map(|segment| (!segment.is_damaged()).then_some(segment.size))
            .collect();
        let Some(due) = choose(&sizes) else { break };
        let inputs = &segments[due.clone()];
        let Some(merged) = merge(store, inputs)? else { break };
        // Checkpoints only append, so the inputs are still at these places.
        store.state.write().segments.splice(due, [Arc::new(merged)]);
        inputs.iter().try_for_each(|input| folder::remove(&input.path))?;
    }
    Ok(())
}

/// The oldest run of segments of like size, with any smaller ones between them. `None` is not to be merged.
fn choose(sizes: &[Option<u64>]) -> Option<Range<usize>> {
    let mut start = 0;
    while start < sizes.len() {
        let open: Vec<u64> = sizes[start..]
            .iter()
            .map_while(|size| size.filter(|&size| size < SETTLED_BYTES))
            .collect();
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
    let mut output = SegmentBuilder::create(&store.folder, *first.logs.start()..=*last.logs.end())?;
    let mut walks = inputs.iter().cloned().map(SegmentWalk::new).collect::<Result<Vec<_>, _>>()?;
    while let Some((_, _, id)) = walks.iter().filter_map(SegmentWalk::device_key).min() {
        if store.is_stopping() {
            return Ok(None);
        }
        let everything = Arc::new(Scan::new(id.clone(), 0..i64::MAX));
        let sources = walks
            .iter_mut()
            .map(|walk| Box::new(walk.blocks_of(&everything.device)) as Box<dyn Source>);
        let mut overlay = Overlay::new(sources.collect(), everything.clone());
        output.add_device(&everything, || overlay.next())?;
    }
    output.publish().map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(mebibytes: &[u64]) -> Option<Range<usize>> {
        choose(&mebibytes.iter().map(|&size| Some(size << 20)).collect::<Vec<_>>())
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
