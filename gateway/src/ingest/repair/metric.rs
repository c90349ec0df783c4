//! Renaming, deleting and scaling one metric.

use std::ops::Range;
use std::sync::Arc;

use super::work::{Pause, Work};
use crate::base::scale::Scale;
use crate::base::time;
use crate::ingest::EditError;
use crate::ingest::values::Window;
use crate::store::scaled::{self, Scaled};
use crate::store::{Format, keys};

const AGAIN: Format = Format { version: 1, name: "the record of a repeated scaling" };

impl Work<'_> {
    /// Without a name `to` go to, the values are deleted.
    pub async fn move_metric(
        &mut self,
        device: &Arc<str>,
        times: &Range<i64>,
        metric: &Arc<str>,
        to: Option<&Arc<str>>,
    ) -> Result<(), EditError> {
        let engine = &*self.ingest.engine;
        if let Some(to) = to.filter(|_| !self.is_dry) {
            let [old, new] = [metric, to].map(|name| keys::scaled(device, Some(name)));
            scaled::copy(engine, &old, &new, times).await?;
        }
        let mut left = self.stored_part(device, times).await?;
        while let Some(start) = self.find(device, metric, &left).await? {
            let mut turn = self.turn().await?;
            let pause = Pause::begin(turn.as_ref()).await?;
            let Window { values: old, end } = Window::read(engine, device, start..left.end).await?;
            let mut new = old.clone();
            for (id @ (time, _), cell) in old.iter().filter(|((_, name), _)| name == metric) {
                new.remove(id);
                self.report.add((device, id, Some(cell), to.map(|_| cell)));
                let Some(target) = to.map(|to| (*time, to.clone())) else { continue };
                let other = old.get(&target).filter(|other| *other != cell);
                if other.is_none() || self.overwrites((device, &target, other, Some(cell)))? {
                    new.insert(target, cell.clone());
                }
            }
            if let Some(turn) = &mut turn {
                turn.replace(device, &old, new, None).await?;
            }
            drop(turn);
            pause.end().await;
            left.start = end;
        }
        Ok(())
    }

    pub async fn scale(
        &mut self,
        device: &Arc<str>,
        times: &Range<i64>,
        metric: &Arc<str>,
        scale: Scale,
        again: bool,
    ) -> Result<(), EditError> {
        let engine = &*self.ingest.engine;
        let mut left = self.stored_part(device, times).await?;
        // A second run of an interrupted one must not forget what the first has done.
        let (key, terms) = (keys::scaling_again(device, metric), [scale.factor, scale.offset]);
        let has_begun = again && AGAIN.get_json(engine, &key).await? == Some(terms);
        let forgets = again && !has_begun;
        if forgets && let Some(mut turn) = self.turn().await? {
            let forgetting = Scaled::read(engine, device, metric, scale).await?.without(times);
            turn.lease
                .write_in_order([vec![forgetting], vec![AGAIN.put_json(key, &terms)]])
                .await?;
        }
        while let Some(start) = self.find(device, metric, &left).await? {
            let mut turn = self.turn().await?;
            let pause = Pause::begin(turn.as_ref()).await?;
            let done = Scaled::read(engine, device, metric, scale).await?;
            let Window { values: old, end } = Window::read(engine, device, start..left.end).await?;
            let mut new = old.clone();
            let numbers =
                old.iter().filter(|((_, name), cell)| name == metric && cell.as_f64().is_some());
            for (id @ (time, _), cell) in numbers {
                if done.contains(*time) && !(forgets && self.is_dry) {
                    self.report.skipped += 1;
                    continue;
                }
                let Some(scaled) = scale.apply(cell.clone()) else {
                    let time = time::rfc3339(*time);
                    return Err(EditError::Conflict(format!(
                        "the value of {device:?} at {time} would be too large for a number"
                    )));
                };
                self.report.add((device, id, Some(cell), Some(&scaled)));
                new.insert(id.clone(), scaled);
            }
            if let Some(turn) = &mut turn {
                turn.replace(device, &old, new, Some(done.with(std::iter::once(left.start..end))))
                    .await?;
            }
            drop(turn);
            pause.end().await;
            left.start = end;
        }
        Ok(())
    }
}
