//! Writing several runs as one, a step at a time. Each step is committed, so a merge needs little free
//! space, survives a restart, and lets more urgent work go first.

use std::sync::Arc;

use itertools::Itertools;
use saltline_sdk::RowKey;

use super::state::Store;
use crate::embedded::cursor::{LazyChunk, Source, hidden_times, hiding, merging};
use crate::embedded::folder::Contents;
use crate::embedded::manifest::Merge;
use crate::embedded::segment::{PointsWriter, Run};
use crate::model::{Error, Malformed, Scan};

const SEGMENTS_PER_STEP: u64 = 16;
/// A step may write a segment, and each input keeps one that it has read in part.
const SEGMENTS_OF_ROOM_MIN: u64 = 12;

/// How much to write before committing, so that the files which that replaces can go.
pub(super) fn step_bytes(store: &Store) -> u64 {
    (store.free_bytes() / 8).min(SEGMENTS_PER_STEP * store.segment_bytes()).max(1)
}

/// False if no merge is due.
pub fn step(store: &Store) -> Result<bool, Error> {
    let (version, free_bytes) = (store.version(), store.free_bytes());
    let Some(Merge { inputs, output }) = version.next_merge() else { return Ok(false) };
    let total: u64 = inputs.iter().map(|input| input.bytes()).sum();
    let room = total.min(SEGMENTS_OF_ROOM_MIN * store.segment_bytes()) + store.purge_room();
    // A large segment of format 1 to 3 stays until all of it is copied, which must not fill the disk.
    let old = inputs.iter().flat_map(Run::segments).filter(|segment| segment.number() == 0);
    let sizes = old.map(|segment| segment.extent.bytes);
    let large: u64 = sizes.filter(|&bytes| bytes > 2 * store.segment_bytes()).sum();
    let is_starting = output.segments().is_empty();
    if free_bytes < room || (is_starting && store.spare_bytes().unwrap_or(0) < large) {
        return Err(Error::unavailable("the disk has no room for it"));
    }
    let done = output.segments().last().map_or(&[][..], |last| last.extent.keys.end());
    let resume =
        (!done.is_empty()).then(|| RowKey::decode(done).map_err(|_| Malformed)).transpose()?;

    let run = store.run_writer(Contents::Points, output.logs.clone(), store.segment_bytes());
    let mut writer = PointsWriter::new(run, step_bytes(store));
    let mut scanners = inputs.iter().map(|input| input.blocks_from(done).peekable()).collect_vec();
    while !writer.is_full() {
        store.fail_if_stopping()?;
        let heads = scanners.iter_mut().filter_map(|scanner| scanner.peek()).map(Result::as_ref);
        let first = heads.process_results(|heads| {
            heads.map(|head| &head.device).dedup().min_by_key(|id| device_key(id))
        });
        let Some(id) = first.map_err(Error::clone)? else { break };
        // Devices before the one that the last step ended in may share its page.
        let end = match resume.filter(|key| device_key(id) <= device_key(key.device_id())) {
            Some(key) if key.device_id() == &**id => key.time().as_nanos(),
            Some(_) => 0,
            None => i64::MAX,
        };
        let scan = Arc::new(Scan::new(id.clone(), 0..end));
        let sources = scanners.iter_mut().zip(&inputs).filter_map(|(scanner, input)| {
            scanner.peek()?.as_ref().ok().filter(|head| head.device == scan.device)?;
            // An error is taken too, so that the device is never written in part.
            let ours = scanner
                .peeking_take_while(|next| !matches!(next, Ok(next) if next.device != scan.device));
            let mut hidden = hidden_times(&version.deletes, &scan.device, &input.logs);
            hidden.extend((end < i64::MAX).then_some(end..i64::MAX));
            let cursor = hiding(ours.map_ok(LazyChunk::Encoded), hidden, &scan);
            Some(Source { times: 0..i64::MAX, cursor })
        });
        writer.add_device(&scan, merging(sources.collect(), scan.clone()))?;
    }

    let (written, is_complete) = writer.finish()?;
    let mut output = output.with([output.segments(), written.segments()].concat());
    output.is_partial = !is_complete;
    store.commit(|version| version.advance_merge(output)).map(|()| true)
}

/// Sorts as the device's row keys do.
fn device_key(id: &str) -> (u8, usize, &str) {
    (RowKey::salt(id), id.len(), id)
}
