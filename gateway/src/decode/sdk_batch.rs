//! Batches from the SDK.

use saltline_engine::{Cell, Cells, Shape};
use saltline_sdk::limits::TEXT_BYTES_MAX;
use saltline_sdk::wire::{Batch, Point, Refusal, WireError};

use super::cause::{Cause, Code};
use super::fields::long_text;
use super::sink::{self, PointSink};
use super::time::PointTime;

/// Returns what the batch's receipt must list.
pub fn decode(payload: &[u8], sink: &mut dyn PointSink) -> Vec<Refusal> {
    let refusal = |points, cause: &Cause| Refusal {
        points,
        permanent: cause.code.is_permanent(),
        code: cause.code.as_str().into(),
        reason: cause.reason.clone(),
    };
    let batch = match Batch::decode(payload) {
        Ok(batch) => batch,
        Err(error) => {
            let code = match error {
                WireError::NewerVersion(_) => Code::UnknownVersion,
                WireError::TooLarge { .. } => Code::TooLarge,
                WireError::Malformed(_) => Code::InvalidBatch,
            };
            let cause = Cause::new(code, format!("the batch cannot be read: {error}"));
            let refusals = vec![refusal(Refusal::WHOLE_BATCH, &cause)];
            sink.fail_message(None, cause);
            return refusals;
        }
    };
    sink.set_backfill(batch.backfill());
    let shapes: Vec<_> = batch.shapes().iter().map(Shape::new).collect();
    let (mut refusals, mut cells, mut index) = (Vec::new(), Cells::default(), 0);
    batch.for_each_point(|point| {
        let admitted =
            shapes[point.shape].as_ref().map_err(|error| error.clone().into()).and_then(|shape| {
                fill(&mut cells, &point, shape)?;
                let (device, time) = (point.device, PointTime::At(point.time.as_nanos()));
                sink.point(sink::Point {
                    device,
                    time,
                    shape,
                    cells: &cells,
                    duplicates: Default::default(),
                })
            });
        if let Err(cause) = admitted {
            refusals.push(refusal(index..index + 1, &cause));
            sink.fail_point(index as usize, Some(point.device), cause);
        }
        index += 1;
    });
    refusals
}

#[inline]
fn fill(cells: &mut Cells, point: &Point<'_>, shape: &Shape) -> Result<(), Cause> {
    cells.clear();
    for (reading, name) in point.values.iter().zip(shape.names()) {
        cells.push(match reading.canonical() {
            Some(Cell::Text(text)) if text.len() > TEXT_BYTES_MAX => {
                return Err(long_text(name.as_bytes()));
            }
            Some(cell) => cell,
            // The SDK leaves "no reading" out, so a batch that holds one was not made by it.
            None => {
                let reason = format!("the value of {name:?} is not finite");
                return Err(Cause::new(Code::InvalidValue, reason));
            }
        });
    }
    if cells.is_empty() {
        Err(Cause::new(Code::NoMetrics, "the point has no metrics"))
    } else {
        Ok(())
    }
}
