//! The original messages of a write, until its points have their final times.

use std::ops::Range;

use itertools::Itertools;
use saltline_engine::Write;

use crate::base::limits::LARGE_MESSAGE_BYTES;
use crate::ingest::Ingest;
use crate::store::raw::{Made, Message};

#[derive(Default)]
pub struct Keeping {
    pub kept: Vec<Kept>,
    pub bytes: usize,
}

pub struct Kept {
    pub message: Message,
    /// The numbers of its points in the write, and of its events among those that follow them.
    pub points: Range<usize>,
    pub events: Range<usize>,
    /// Sorted: those of `points` that took their arrival time.
    pub untimed: Vec<usize>,
}

impl Keeping {
    pub fn add_to(self, write: &mut Write, first_event: usize, ingest: &Ingest) {
        let is_large = self.bytes > LARGE_MESSAGE_BYTES / 4;
        let add = || {
            let points = write.points.iter().collect_vec();
            let complete = |Kept { mut message, points: own, events, untimed }| {
                let numbers = own.chain(events.map(|number| first_event + number));
                let made = |at| {
                    points
                        .get(at)
                        .map(|&(id, row)| Made::new(id, row, untimed.binary_search(&at).is_ok()))
                };
                message.made = numbers.filter_map(made).collect();
                message
            };
            let messages = self.kept.into_iter().map(complete).collect_vec();
            ingest.metrics.unkept_messages.inc_by(ingest.raw.add(&messages, &mut write.catalog));
        };
        if is_large { tokio::task::block_in_place(add) } else { add() }
    }
}
