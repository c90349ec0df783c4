//! Batches from the SDK.

use saltline_engine::{Cell, Cells, Shape};
use saltline_sdk::BootId;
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
    sink.set_backfill(batch.timing().backfill);
    let start = batch
        .timing()
        .boot
        .map(|boot| sink.boot_start(boot).ok_or_else(|| unknown_time(boot, &batch)));
    let time_of = |point: &Point<'_>| match point.time.as_uptime().zip(start.as_ref()) {
        Some((uptime, start)) => start.clone().map(|start| start.saturating_add(uptime)),
        None => Ok(point.time.as_nanos()),
    };
    let shapes: Vec<_> = batch.shapes().iter().map(Shape::new).collect();
    let (mut refusals, mut cells, mut index) = (Vec::new(), Cells::default(), 0);
    batch.for_each_point(|point| {
        let admitted =
            shapes[point.shape].as_ref().map_err(|error| error.clone().into()).and_then(|shape| {
                fill(&mut cells, &point, shape)?;
                let (device, time) = (point.device, PointTime::At(time_of(&point)?));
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

#[cold]
fn unknown_time(boot: BootId, batch: &Batch) -> Cause {
    let (mut first, mut last) = (i64::MAX, 0);
    batch.for_each_point(|point| {
        if let Some(uptime) = point.time.as_uptime() {
            (first, last) = (first.min(uptime), last.max(uptime));
        }
    });
    let [first, last] = [first, last].map(|nanos| nanos as f64 / 1e9);
    let reason = format!(
        "boot {boot} ended before it knew the time, and these points are from {first:.3} s to {last:.3} s after its start; \
         `saltline rejects place {boot} --started TIME` stores them"
    );
    Cause::new(Code::UnknownTime, reason)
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
