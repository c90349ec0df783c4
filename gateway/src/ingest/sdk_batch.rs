//! Batches from the SDK.

use saltline_engine::{Cell, Cells, Shape};
use saltline_sdk::limits::TEXT_BYTES_MAX;
use saltline_sdk::wire::{Batch, Point, Reading, Refusal, WireError};

use super::admission::Admission;
use super::cause::{Cause, Code};
use super::fields::long_text;

/// Returns what the batch's receipt must list.
pub fn decode(payload: &[u8], admission: &mut Admission<'_>) -> Vec<Refusal> {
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
            admission.fail_message(None, cause);
            return refusals;
        }
    };
    admission.backfill = batch.backfill();
    let shapes: Vec<_> = batch.shapes().iter().map(Shape::new).collect();
    let (mut refusals, mut cells, mut index) = (Vec::new(), Cells::default(), 0);
    batch.for_each_point(|point| {
        let admitted =
            shapes[point.shape].as_ref().map_err(|error| error.clone().into()).and_then(|shape| {
                fill(&mut cells, &point, shape)?;
                admission.admit(point.device, Some(point.time.as_nanos()), shape, &cells)
            });
        if let Err(cause) = admitted {
            refusals.push(refusal(index..index + 1, &cause));
            admission.fail_point(index as usize, Some(point.device), cause);
        }
        index += 1;
    });
    refusals
}

#[inline]
fn fill(cells: &mut Cells, point: &Point<'_>, shape: &Shape) -> Result<(), Cause> {
    cells.clear();
    for (reading, name) in point.values.iter().zip(shape.names()) {
        cells.push(match *reading {
            Reading::Decimal(decimal) => Cell::Decimal(decimal),
            Reading::UInt(integer) => Cell::from_u64(integer),
            // The SDK leaves "no reading" out, so a batch that holds one was not made by it.
            Reading::Float(float) => Cell::from_f64(float).ok_or_else(|| {
                Cause::new(Code::InvalidValue, format!("the value of {name:?} is not finite"))
            })?,
            Reading::Bool(boolean) => Cell::Bool(boolean),
            Reading::Text(text) if text.len() > TEXT_BYTES_MAX => {
                return Err(long_text(name.as_bytes()));
            }
            Reading::Text(text) => Cell::Text(text),
        });
    }
    if cells.is_empty() {
        Err(Cause::new(Code::NoMetrics, "the point has no metrics"))
    } else {
        Ok(())
    }
}
