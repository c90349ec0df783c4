//! Reading everything again, slowly, so that damage is found before a query needs the points.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::losses::examine;
use crate::embedded::segment::Segment;
use crate::embedded::store::Store;
use crate::model::Error;

const BYTES_PER_SECOND: f64 = (8 << 20) as f64;
/// After a pass it rests this many times as long, up to a day.
const REST_FACTOR: u32 = 20;
const REST_MAX: Duration = Duration::from_secs(24 * 3600);

pub struct Scrub {
    /// The rest of this pass. It does not keep replaced segments on the disk.
    left: Vec<Weak<Segment>>,
    pass_bytes: u64,
    pub due: Instant,
    retried: Instant,
}

impl Scrub {
    pub fn new(store: &Store) -> Self {
        let (now, pause) = (Instant::now(), store.options.scrub_pause);
        Self { left: Vec::new(), pass_bytes: 0, due: now + pause, retried: now }
    }

    /// Now and then, goes back to the segments that the disk has failed to read.
    pub fn retry_read_errors(&mut self, store: &Store) -> Result<(), Error> {
        if self.retried.elapsed() < store.options.scrub_pause {
            return Ok(());
        }
        self.retried = Instant::now();
        let (version, disk_works) = (store.version(), || store.commit(|_| ()).is_ok());
        let given_up = version.all_segments().filter(|one| one.retry_after_read_error(disk_works));
        if given_up.count() > 0 { examine(store).map(drop) } else { Ok(()) }
    }

    /// Checks one segment, or at the end of a pass the catalog, and sets when the next is due.
    pub fn step(&mut self, store: &Store) -> Result<(), Error> {
        if self.left.is_empty() && self.pass_bytes == 0 {
            self.left.extend(store.version().all_segments().map(Arc::downgrade));
            // A gateway that is restarted often then still gets to all of them.
            fastrand::shuffle(&mut self.left);
        }
        let Some(segment) = std::iter::from_fn(|| self.left.pop()).find_map(|one| one.upgrade())
        else {
            let bytes = std::mem::take(&mut self.pass_bytes) + store.catalog.disk_bytes();
            let rest = (time_for(bytes) * REST_FACTOR).min(REST_MAX);
            self.due = Instant::now() + rest.max(store.options.scrub_pause);
            return store.catalog.check_tables();
        };
        self.pass_bytes += segment.extent.bytes;
        self.due = Instant::now() + time_for(segment.extent.bytes);
        let checked = match segment.check() {
            // The checkpoint thread sees to the device table.
            Err(Error::Damaged(_)) => examine(store).map(drop),
            checked => checked,
        };
        store.health.scrubbed_bytes.fetch_add(segment.extent.bytes, Ordering::Relaxed);
        checked
    }
}

fn time_for(bytes: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND)
}
