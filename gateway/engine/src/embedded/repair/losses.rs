//! After a read has met damage: record what it cost, keep the file, and carry on with the rest of it.

use std::sync::Arc;

use super::report;
use crate::embedded::store::{Fleet, Store};
use crate::model::Error;

/// Looks into the segments of points in which a read has failed. True if it found new damage.
///
/// From then on they are read without their damaged pages, and the losses stand in for those. This
/// needs no free space. The merger saves the losses, and writes the segments again.
pub fn examine(store: &Store) -> Result<bool, Error> {
    let _alone = store.examining.lock();
    let (version, mut is_new) = (store.version(), false);
    for segment in version.segments().filter(|segment| segment.has_failed()) {
        if let Some(salvaged) = segment.salvage()? {
            let losses = report::losses_of(&store.folder, &salvaged, |visit| {
                if !store.state.read().knows_all_devices {
                    return Err(Error::Damaged("the devices are not all known".into()));
                }
                Fleet::new(store).for_each_id(visit)
            })?;
            report::set_aside(store, segment.path(), &report::describe_all(&losses));
            store.amend(|version| {
                version.replace(segment, &[Arc::new(salvaged.segment)]);
                losses.into_iter().for_each(|loss| version.add_loss(loss));
            });
            is_new = true;
        }
        segment.clear_failure();
    }
    if is_new {
        // So that no crash after the first failed read forgets the loss.
        let _ = store.save();
        store.wake_merger();
    }
    Ok(is_new)
}

/// Does `work` again whenever it has met damage in the points and that has been recorded.
pub fn past_damage<T>(
    store: &Store,
    mut work: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    // Another thread may have recorded it first.
    let mut spare_attempts = 0..2;
    loop {
        match work() {
            Err(Error::Damaged(_)) if examine(store)? || spare_attempts.next().is_some() => {}
            outcome => return outcome,
        }
    }
}
