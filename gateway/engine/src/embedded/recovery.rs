//! Opening a folder, whatever state the last run left it in.

use std::path::PathBuf;
use std::sync::Arc;

use saltline_log::FolderLock;

use super::folder::{self, Folder};
use super::segment::Segment;
use super::store::Store;
use super::writer::Log;
use super::{Options, devices, log_record, repair, verify};
use crate::Error;

pub(super) fn open(
    root: PathBuf,
    options: Options,
) -> Result<(Arc<Store>, Log, FolderLock), Error> {
    let (folder, lock) = Folder::open(root)?;
    let store = Store::open(folder, options)?;

    let (mut spans, leftovers) = store.folder.live_segments()?;
    leftovers.iter().try_for_each(|path| folder::remove(path))?;
    for logs in &spans {
        let path = store.folder.segment(logs);
        let segment = match Segment::open(&path, logs.clone()) {
            Err(Error::Damaged(_)) => {
                let (segment, recovery) = Segment::salvage(&path, logs.clone())?;
                repair::set_aside(&store, &path, &recovery, &verify::describe_salvage(&segment))?;
                segment
            }
            opened => opened?,
        };
        store.state.write().segments.push(Arc::new(segment));
    }
    devices::load(&store)?;
    store.folder.remove_logs_through(spans.last().map_or(0, |logs| *logs.end()))?;

    let mut replayed_bytes = 0;
    for number in saltline_log::list_segments(&store.folder.logs())? {
        let path = saltline_log::segment_path(&store.folder.logs(), number);
        let mut arrivals = Vec::new();
        let recovery = saltline_log::recover(&path, |record| {
            let write = log_record::decode(record.payload)?;
            store.apply(&write);
            arrivals.push((record.offset, write.arrival));
            replayed_bytes += record.payload.len() as u64;
            Ok::<_, Error>(())
        })?;
        if !recovery.damage.is_empty() {
            let costs: Vec<_> = recovery
                .damage
                .iter()
                .map(|damage| verify::describe_gap(&arrivals, damage.offset))
                .collect();
            repair::set_aside(&store, &path, &recovery, &costs.join("; "))?;
        }
        spans.push(number..=number);
    }
    verify::missing(&store.folder, &spans)
        .into_iter()
        .for_each(|report| store.damage.report(report));
    let log = Log::create(&store, spans.last().map_or(1, |logs| logs.end() + 1), replayed_bytes)?;
    Ok((Arc::new(store), log, lock))
}
