//! Taking a delete or a rename through the kept messages.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use saltline_engine::Error;

use super::Ingest;
use crate::store::raw::{Bundle, Made, Message, RawLog, Revisions};

/// For each message about several devices that has been read: whether it has gone or changed.
type Judged = HashMap<i64, bool>;

enum Fate {
    Stays,
    Goes,
    Becomes(Box<Message>),
}

impl Ingest {
    /// Deletes the messages that hold readings of the sorted `devices` within `times`, or of just one
    /// metric. Returns how many.
    pub(super) async fn delete_messages(
        &self,
        devices: &[Arc<str>],
        times: &Range<i64>,
        metric: Option<&str>,
        is_dry: bool,
    ) -> Result<u64, Error> {
        let is_chosen = |id: &Arc<str>| devices.binary_search(id).is_ok();
        let has_metric = |made: &Made| {
            metric.is_none_or(|metric| made.values.iter().any(|(name, _)| **name == *metric))
        };
        let holds =
            |made: &Made| is_chosen(&made.device) && times.contains(&made.time) && has_metric(made);
        let fate = |message: &Message| {
            // What was rejected or ignored has no time that is known.
            let is_unknown = message.others.iter().any(is_chosen)
                && (message.is_partial || times.contains(&message.at));
            if message.made.iter().any(holds) || is_unknown && metric.is_none() {
                Fate::Goes
            } else {
                Fate::Stays
            }
        };
        let (mut count, mut judged) = (0, Judged::default());
        if self.raw.keep().await?.is_some() {
            for device in devices {
                count += self.revise_messages(device, is_dry, &mut judged, fate).await?;
            }
        }
        Ok(count)
    }

    pub(super) async fn rename_messages(&self, old: &str, new: &Arc<str>) -> Result<u64, Error> {
        self.revise_messages(old, false, &mut Judged::default(), |message| {
            if !message.is_about(old) {
                return Fate::Stays;
            }
            let mut renamed = message.clone();
            renamed.rename(old, new);
            Fate::Becomes(renamed.into())
        })
        .await
    }

    /// A message that changes is no longer the device's.
    async fn revise_messages(
        &self,
        device: &str,
        is_dry: bool,
        judged: &mut Judged,
        fate: impl Fn(&Message) -> Fate,
    ) -> Result<u64, Error> {
        let (raw, mut count) = (&self.raw, 0);
        let has_any =
            async || Ok::<_, Error>(!raw.next(&mut RawLog::cursor(device, 0)).await?.is_empty());
        if !has_any().await? {
            return Ok(0);
        }
        let mut cursor = RawLog::cursor(device, 0);
        let judge = |bundle: &Bundle, revisions: &mut Revisions| {
            for message in bundle.messages() {
                let message = message?;
                let new = match fate(&message) {
                    Fate::Stays => continue,
                    Fate::Goes => None,
                    Fate::Becomes(new) => Some(*new),
                };
                revisions.insert(message.at, (message, new));
            }
            Ok::<_, Error>(())
        };
        loop {
            let mut lease = self.editing.acquire().await?;
            let (bundles, mut own) = (raw.next(&mut cursor).await?, Revisions::default());
            if bundles.is_empty() {
                return Ok(count);
            }
            for bundle in &bundles {
                let before = own.len();
                judge(bundle, &mut own)?;
                count += (own.len() - before) as u64;
                for at in bundle.pointers().collect::<Vec<_>>() {
                    if let Entry::Vacant(verdict) = judged.entry(at) {
                        lease.confirm().await?;
                        let (target, mut revisions) =
                            (raw.pointed_to(at).await?, Revisions::default());
                        target.iter().try_for_each(|target| judge(target, &mut revisions))?;
                        count += revisions.len() as u64;
                        verdict.insert(target.is_none() || !revisions.is_empty());
                        if !is_dry {
                            raw.revise(&mut lease, Vec::from_iter(target), &revisions).await?;
                        }
                    }
                    if judged[&at] {
                        own.insert(at, (Message { at, ..Message::default() }, None));
                    }
                }
            }
            if !is_dry {
                raw.revise(&mut lease, bundles, &own).await?;
            }
        }
    }
}
