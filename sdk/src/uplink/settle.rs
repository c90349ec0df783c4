//! Acting on a receipt: freeing what is stored, shelving what is refused, and keeping count.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::parcel::Parcel;
use crate::spool::{OwnedPoint, Pile, Spool};
use crate::wire::Refusal;
use crate::{Error, RefusedPoint};

pub(crate) type OnRefusal = Arc<dyn Fn(&RefusedPoint) + Send + Sync>;

/// What receipts have said so far.
#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) stored: u64,
    pub(crate) rejected: u64,
    pub(crate) latest_rejected: Option<RefusedPoint>,
    pub(crate) latest_refused: Option<RefusedPoint>,
    pub(crate) on_refusal: Option<OnRefusal>,
}

impl Ledger {
    /// Returns how many of the parcel's points are refused for now. After an error the parcel must
    /// be sent again.
    pub(super) fn settle(
        &mut self,
        spool: &mut Spool,
        parcel: &Parcel,
        refusals: &[Refusal],
    ) -> Result<u64, Error> {
        let mut unstored = Vec::new();
        if !refusals.is_empty() || !spool.shelf.is_empty() {
            unstored = update_shelf(spool, parcel, refusals)?;
        }
        // The shelf changes first: a crash in between then repeats the batch, and loses nothing.
        if parcel.shelf_file.is_none() {
            spool.free_to(parcel.record.end());
        }
        let rejected = unstored.iter().filter(|point| point.permanent).count() as u64;
        let refused = unstored.len() as u64 - rejected;
        self.stored += u64::from(parcel.record.points) - rejected - refused;
        self.rejected += rejected;
        for point in unstored {
            let is_news = point.permanent || parcel.shelf_file.is_none();
            if let Some(on_refusal) = self.on_refusal.as_ref().filter(|_| is_news) {
                // A panic in the program's code must not stop the sending of its data.
                let _ = catch_unwind(AssertUnwindSafe(|| on_refusal(&point)));
            }
            let latest =
                if point.permanent { &mut self.latest_rejected } else { &mut self.latest_refused };
            *latest = Some(point);
        }
        Ok(refused)
    }
}

/// Returns the parcel's points that were not stored.
fn update_shelf(
    spool: &mut Spool,
    parcel: &Parcel,
    refusals: &[Refusal],
) -> Result<Vec<RefusedPoint>, Error> {
    let refusal_of = |place: usize| {
        let at = refusals.partition_point(|refusal| refusal.points.end as usize <= place);
        refusals.get(at).filter(|refusal| refusal.points.start as usize <= place)
    };
    let is_valid = |place| refusal_of(place).is_none_or(|refusal| !refusal.permanent);
    let batch = parcel.record.batch()?;
    let (mut unstored, mut refused, mut place) = (Vec::new(), Pile::default(), 0);
    batch.for_each_point(|point| {
        if is_valid(place) {
            refused.strike(&batch, point);
        }
        if let Some(Refusal { permanent, code, reason, .. }) = refusal_of(place).cloned() {
            let point = OwnedPoint::new(&batch, point);
            if !permanent {
                refused.push(point.clone());
            }
            let OwnedPoint { device, time, metrics } = point;
            unstored.push(RefusedPoint { device, time, metrics, permanent, code, reason });
        }
        place += 1;
    });

    let (shelf, emptied, refused) = (&mut spool.shelf, refused.emptied, refused.into_points());
    match parcel.shelf_file {
        None => {
            shelf.strike(&batch, is_valid)?;
            shelf.add(batch.backfill(), refused)?;
        }
        Some(file) => {
            let mut points =
                shelf.read(file)?.map_or(Vec::new(), |file| Pile::of(&file).into_points());
            let is_unchanged = points.len() == batch.len() && refused.len() == batch.len();
            if !is_unchanged {
                // What is still refused goes to the back, so that the rest gets its turn.
                points.drain(..batch.len().min(points.len()));
                points.extend(refused);
                shelf.replace(file, batch.backfill(), &points)?;
            }
        }
    }
    shelf.superseded += emptied;
    Ok(unstored)
}
