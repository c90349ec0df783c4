//! The store's files at one moment. A reader keeps the version that it began with.

use std::sync::Arc;

use crate::embedded::cursor::Deletes;
use crate::embedded::devices::DeviceTable;
use crate::embedded::segment::{Run, Segment};
use crate::model::{Error, Gap, Loss};

#[derive(Clone, Default)]
pub struct Version {
    /// The changes of the logs up to this one are here.
    pub last_log: u64,
    /// Of points, in write order.
    pub runs: Vec<Run>,
    /// Those that may still hide points of `runs`, oldest first. `devices` has taken them in.
    pub deletes: Vec<Arc<Deletes>>,
    pub devices: Arc<DeviceTable>,
    /// From an upgrade or the loss of the manifest to the next checkpoint, which makes the table.
    pub lacks_devices: bool,
    pub losses: Vec<Arc<Loss>>,
    /// The highest id that a loss has had.
    pub last_loss: u64,
}

impl Version {
    /// Of points.
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.runs.iter().flat_map(Run::segments)
    }

    pub fn all_segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.segments().chain(self.devices.segments())
    }

    /// Puts `new` in the place of a segment of points.
    pub fn replace(&mut self, old: &Segment, new: &[Arc<Segment>]) {
        self.runs.iter_mut().for_each(|run| run.replace(old, new));
    }

    pub fn gaps<'a>(&'a self, id: &'a Arc<str>) -> impl Iterator<Item = Gap> + 'a {
        self.losses.iter().filter_map(|loss| loss.gap_of(id))
    }

    /// Records a loss, unless it is one that was found before.
    pub fn add_loss(&mut self, loss: Loss) {
        if self.losses.iter().all(|known| known.cause != loss.cause) {
            self.last_loss += 1;
            self.losses.push(Arc::new(Loss { id: self.last_loss, ..loss }));
        }
    }

    /// Shows `visit` the id of every device with a block, once for each run that has it.
    pub fn for_each_id(&self, mut visit: impl FnMut(Arc<str>)) -> Result<(), Error> {
        let mut last = None;
        for block in self.runs.iter().flat_map(|run| run.blocks_from(&[])) {
            let id = block?.device;
            if last.as_ref() != Some(&id) {
                visit(last.insert(id).clone());
            }
        }
        Ok(())
    }
}
