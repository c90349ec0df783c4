//! Deleting points. A tombstone hides them at once, and a merge frees their space later.

use std::ops::Range;
use std::sync::Arc;

use super::overlay::Source;
use super::piece::Piece;
use super::segment::{Segment, SegmentSource};
use super::store::Store;
use super::{devices, latest};
use crate::encoding::{Malformed, Put, Reader};
use crate::{Error, Scan};

/// Applies to the segments that existed when it was made, so a later write to the same place is visible.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Tombstone {
    /// `None` for every device.
    device: Option<Arc<str>>,
    times: Range<i64>,
    last_log: u64,
    /// Until it is on disk no merge acts on it, or a crash could leave half a delete.
    pub(super) is_saved: bool,
}

impl Tombstone {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put_sized(self.device.as_deref().unwrap_or_default().as_bytes());
        out.put_signed(self.times.start);
        out.put_signed(self.times.end);
        out.put_varint(self.last_log);
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let device = Some(reader.text()?).filter(|id| !id.is_empty()).map(Arc::from);
        Ok(Self {
            device,
            times: reader.signed()?..reader.signed()?,
            last_log: reader.varint()?,
            is_saved: true,
        })
    }

    fn applies_to(&self, segment: &Segment) -> bool {
        *segment.logs.end() <= self.last_log && segment.index.overlaps(&self.times)
    }

    /// Whether `segment` still holds points that this hides.
    pub(super) fn hides_points_of(&self, segment: &Arc<Segment>) -> Result<bool, Error> {
        let Some(device) = self.device.clone().filter(|_| self.applies_to(segment)) else {
            return Ok(self.applies_to(segment));
        };
        let scan = Arc::new(Scan::new(device, self.times.clone()));
        let Some(mut source) = SegmentSource::new(segment.clone(), scan.clone()) else {
            return Ok(false);
        };
        while let Some(piece) = source.next()? {
            if !piece.into_chunk(&scan)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Expiry creeps forward, so a segment waits until half its span has gone rather than be rewritten each time.
    pub(super) fn is_worth_rewriting(&self, segment: &Arc<Segment>) -> Result<bool, Error> {
        let span = segment.index.span();
        Ok(self.hides_points_of(segment)?
            && (self.device.is_some() || self.times.end > span.start.midpoint(span.end)))
    }
}

/// Deletes `times` of one device, or everything before `times.end` of all. Runs right after a checkpoint.
pub(super) fn delete(
    store: &Store,
    device: Option<Arc<str>>,
    times: Range<i64>,
) -> Result<(), Error> {
    {
        let mut state = store.state.write();
        let Some(last_log) = state.segments.last().map(|segment| *segment.logs.end()) else {
            return Ok(());
        };
        // One that this covers has nothing left to hide.
        state.tombstones.retain(|old| {
            old.device != device || old.times.start < times.start || old.times.end > times.end
        });
        state.tombstones.push(Tombstone {
            device: device.clone(),
            times: times.clone(),
            last_log,
            is_saved: false,
        });
    }
    match device {
        Some(id) => forget_latest(store, &id, &times)?,
        None => expire_latest(store, times.end),
    }
    devices::save(store)
}

fn forget_latest(store: &Store, id: &Arc<str>, times: &Range<i64>) -> Result<(), Error> {
    let known = store.latest(id);
    let Some(device) = store.state.read().devices.number(id) else { return Ok(()) };
    if store.state.read().devices.latest_rows(device).any(|row| times.contains(&row.time)) {
        let rows = latest::search(store, id, Some(known.len()))?;
        store.state.write().set_latest_or_forget(device, rows);
    }
    Ok(())
}

/// Nothing older than an expired row is left, so there is no next newest value to look for.
fn expire_latest(store: &Store, before: i64) {
    let count = store.state.read().devices.len();
    for device in 0..count {
        if store.state.read().devices.latest_rows(device).any(|row| row.time < before) {
            let mut state = store.state.write();
            let rows =
                latest::rows(state.devices.latest_rows(device).filter(|row| row.time >= before));
            state.set_latest_or_forget(device, rows);
        }
    }
}

/// `source`, which reads `scan` from `segment`, without the points that `tombstones` hide.
pub(super) fn hide<'a>(
    source: impl Source + 'a,
    segment: &Segment,
    scan: &Arc<Scan>,
    tombstones: &[Tombstone],
) -> Box<dyn Source + 'a> {
    let applies = |tombstone: &&Tombstone| {
        tombstone.applies_to(segment)
            && tombstone.device.as_ref().is_none_or(|id| *id == scan.device)
    };
    let hidden: Vec<_> =
        tombstones.iter().filter(applies).map(|tombstone| tombstone.times.clone()).collect();
    if hidden.is_empty() {
        Box::new(source)
    } else {
        Box::new(Hiding { source, scan: scan.clone(), hidden })
    }
}

struct Hiding<S> {
    source: S,
    scan: Arc<Scan>,
    hidden: Vec<Range<i64>>,
}

impl<S: Source> Source for Hiding<S> {
    fn next(&mut self) -> Result<Option<Piece>, Error> {
        while let Some(piece) = self.source.next()? {
            let (oldest, newest) = (piece.oldest(), piece.newest());
            if self.hidden.iter().all(|times| newest < times.start || oldest >= times.end) {
                return Ok(Some(piece));
            }
            if self.hidden.iter().any(|times| times.contains(&oldest) && times.contains(&newest)) {
                continue;
            }
            let mut chunk = piece.into_chunk(&self.scan)?;
            for times in &self.hidden {
                let after = chunk.split_off_from(times.end);
                chunk.split_off_from(times.start);
                chunk.overlay(after);
            }
            if !chunk.is_empty() {
                return Ok(Piece::from_chunk(chunk));
            }
        }
        Ok(None)
    }
}
