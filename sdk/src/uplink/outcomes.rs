//! Acting on a receipt: freeing what is stored, keeping what is refused, and keeping count.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::message::{Message, Source};
use crate::spool::{PointSet, Spool};
use crate::wire::Refusal;
use crate::{Error, RefusedPoint, Timestamp, UnsentPoint};

pub(crate) type OnRefusal = Arc<dyn Fn(&RefusedPoint) + Send + Sync>;

/// What receipts have said so far.
#[derive(Default)]
pub(crate) struct Outcomes {
    pub(crate) stored: u64,
    pub(crate) rejected: u64,
    pub(crate) latest_rejected: Option<RefusedPoint>,
    pub(crate) latest_refused: Option<RefusedPoint>,
    pub(crate) on_refusal: Option<OnRefusal>,
}

impl Outcomes {
    /// Returns how many of the message's points are refused for now. After an error the message must
    /// be sent again.
    pub(super) fn settle(
        &mut self,
        spool: &mut Spool,
        message: &Message,
        refusals: &[Refusal],
    ) -> Result<u64, Error> {
        let mut unstored = Vec::new();
        if !refusals.is_empty() || !spool.refused.is_empty() {
            unstored = update_refused(spool, message, refusals)?;
        }
        // The refused points change first: a crash in between then repeats the batch, and loses nothing.
        if message.source == Source::Queue {
            spool.free_to(message.record.end());
        }
        let rejected = unstored.iter().filter(|point| point.permanent).count() as u64;
        let refused = unstored.len() as u64 - rejected;
        self.stored += u64::from(message.record.points) - rejected - refused;
        self.rejected += rejected;
        for point in unstored {
            let is_new = point.permanent || message.source == Source::Queue;
            if let Some(on_refusal) = self.on_refusal.as_ref().filter(|_| is_new) {
                // A panic in the program's code must not stop the sending of its data.
                let _ = catch_unwind(AssertUnwindSafe(|| on_refusal(&point)));
            }
            let latest =
                if point.permanent { &mut self.latest_rejected } else { &mut self.latest_refused };
            if is_new || latest.is_none() {
                *latest = Some(point);
            }
        }
        Ok(refused)
    }
}

/// Returns the message's points that were not stored.
fn update_refused(
    spool: &mut Spool,
    message: &Message,
    refusals: &[Refusal],
) -> Result<Vec<RefusedPoint>, Error> {
    let refusal_of = |place: usize| {
        let at = refusals.partition_point(|refusal| refusal.points.end as usize <= place);
        refusals.get(at).filter(|refusal| refusal.points.start as usize <= place)
    };
    let is_valid = |place| refusal_of(place).is_none_or(|refusal| !refusal.permanent);
    let batch = message.record.batch()?;
    let (mut unstored, mut refused, mut place) = (Vec::new(), PointSet::default(), 0);
    batch.for_each_point(|point| {
        if is_valid(place) {
            refused.supersede(&batch, point);
        }
        if let Some(Refusal { permanent, code, reason, .. }) = refusal_of(place).cloned() {
            let point = UnsentPoint::new(&batch, point);
            if !permanent {
                refused.push(point.clone());
            }
            let UnsentPoint { device, time, metrics } = point;
            let (time, boot) = match time.as_uptime().zip(batch.timing().boot) {
                Some((uptime, boot)) => (Timestamp::from_nanos(uptime), Some(boot)),
                None => (time, None),
            };
            unstored.push(RefusedPoint { device, time, boot, metrics, permanent, code, reason });
        }
        place += 1;
    });

    let (store, emptied, refused) = (&mut spool.refused, refused.emptied, refused.into_points());
    match message.source {
        Source::Queue | Source::TimeRequest(_) => {
            store.supersede(&batch, is_valid)?;
            store.add(batch.timing(), refused)?;
        }
        Source::Refused(file) => {
            let mut points = store.points_in(file)?;
            let is_unchanged = points.len() == batch.len() && refused.len() == batch.len();
            if !is_unchanged {
                // What is still refused goes to the back, so that the rest gets its turn.
                points.drain(..batch.len().min(points.len()));
                points.extend(refused);
                store.replace(file, &points)?;
            }
        }
    }
    store.superseded += emptied;
    Ok(unstored)
}
