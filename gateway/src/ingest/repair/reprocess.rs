//! Reading kept messages by today's rules, and replacing what earlier rules made of them.
//!
//! Only what the two readings disagree on is touched, so other changes since then stand.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use saltline_engine::{Cell, Write};

use super::report::Report;
use super::work::{Pause, Work};
use crate::base::time;
use crate::ingest::admission::Draft;
use crate::ingest::replay::new_tags;
use crate::ingest::reread::{Decoded, decode_into};
use crate::ingest::step::Turn;
use crate::ingest::values::Window;
use crate::ingest::{DeviceMemory, EditError, MessageContext};
use crate::store::raw::{Bundle, Made, Message, RawLog, Revisions, SEVERAL};
use crate::store::tags::StagedTags;

/// For each value of one device: what the earlier rules made of it, and what today's do.
type Differences = BTreeMap<(i64, Arc<str>), [Option<Cell>; 2]>;

/// What all of one device's messages come to, as digests. A corrected time moves a value to where another page of
/// messages had one, and neither page alone can tell that from a conflict.
#[derive(Default)]
struct Outlook {
    /// The values of the earlier rules that are to go.
    stale: HashSet<u64>,
    /// The places at which today's rules have a value.
    filled: HashSet<u64>,
}

fn digest(device: &str, (time, name): &(i64, Arc<str>), cell: Option<&Cell>) -> u64 {
    let value = cell.map(|cell| cell.to_value().canonical().to_string());
    foldhash::quality::FixedState::default().hash_one((device, time, name, value))
}

/// The messages of `bundles` that arrived in `times` and are about one of the sorted `devices`, oldest first.
fn chosen(
    bundles: &[Bundle],
    devices: &[Arc<str>],
    times: &Range<i64>,
) -> Result<Vec<Message>, EditError> {
    let is_selected =
        |message: &Message| message.devices().iter().any(|id| devices.binary_search(id).is_ok());
    let mut messages: Vec<_> = bundles.iter().flat_map(Bundle::messages).try_collect()?;
    messages.retain(|message| times.contains(&message.at) && is_selected(message));
    messages.sort_by_key(|message| message.at);
    messages.dedup_by_key(|message| message.at);
    Ok(messages)
}

impl<'a> Work<'a> {
    pub async fn reprocess(
        &mut self,
        devices: &[Arc<str>],
        times: &Range<i64>,
    ) -> Result<(), EditError> {
        let (ingest, raw) = (self.ingest, &self.ingest.raw);
        if raw.keep().await?.is_none() {
            return Err(EditError::Conflict(
                "no message has been kept; that takes the setting keep_raw".into(),
            ));
        }
        // What the gateway remembers is of the present, and must not learn of the past.
        let memory = DeviceMemory::new(ingest.engine.is_shared());
        let several = Arc::from(SEVERAL);
        for owner in devices.iter().chain([&several]) {
            let times = times.start.max(raw.oldest_kept(owner).await?)..times.end;
            let outlook = self.look_ahead(owner, devices, &times).await?;
            let mut cursor = RawLog::cursor(owner, times.start);
            loop {
                let mut turn = self.turn().await?;
                let bundles = raw.next(&mut cursor).await?;
                if bundles.is_empty() {
                    break;
                }
                let messages = chosen(&bundles, devices, &times)?;
                let (read, tags) = self.read_again(&memory, messages).await?;
                for (device, differences) in differences(&read) {
                    self.check_stop()?;
                    self.apply(&mut turn, &device, differences, &outlook).await?;
                }
                let changed = read.into_iter().filter(|(old, new)| old.made != new.made);
                let revisions: Revisions =
                    changed.map(|(old, new)| (old.at, (old, Some(new)))).collect();
                self.report.messages += revisions.len() as u64;
                // Last: until then, a second run knows what is left to replace.
                if let Some(turn) = &mut turn {
                    if !tags.is_empty() {
                        new_tags(ingest, &tags)
                            .await?
                            .submit(&*ingest.engine, Write::default())
                            .await
                            .await?;
                    }
                    raw.revise(&mut turn.lease, bundles, &revisions).await?;
                }
            }
        }
        Ok(())
    }

    async fn look_ahead(
        &self,
        owner: &str,
        devices: &[Arc<str>],
        times: &Range<i64>,
    ) -> Result<Outlook, EditError> {
        let (mut dry, mut outlook) =
            (Work { is_dry: true, report: Report::default(), ..*self }, Outlook::default());
        let (memory, mut cursor) =
            (DeviceMemory::new(self.ingest.engine.is_shared()), RawLog::cursor(owner, times.start));
        loop {
            dry.turn().await?;
            let bundles = self.ingest.raw.next(&mut cursor).await?;
            if bundles.is_empty() {
                return Ok(outlook);
            }
            let (read, _) = dry.read_again(&memory, chosen(&bundles, devices, times)?).await?;
            for Made { device, time, values, .. } in read.iter().flat_map(|(_, new)| &new.made) {
                let places =
                    values.iter().map(|(name, _)| digest(device, &(*time, name.clone()), None));
                outlook.filled.extend(places);
            }
            for (device, own) in differences(&read) {
                let stale = own.iter().filter_map(|(id, [earlier, _])| {
                    Some(digest(&device, id, Some(earlier.as_ref()?)))
                });
                outlook.stale.extend(stale);
            }
        }
    }

    /// Each message that can be read today, as it was and as it is now, and the tags of all, newest first.
    async fn read_again(
        &mut self,
        memory: &DeviceMemory,
        messages: Vec<Message>,
    ) -> Result<(Vec<(Message, Message)>, Vec<(String, String, String)>), EditError> {
        let (ingest, now, mut decoded, mut tags) =
            (self.ingest, time::now(), Vec::new(), Vec::new());
        for message in messages {
            tokio::task::coop::consume_budget().await;
            let draft = Draft::new(
                memory,
                Some(&*ingest.engine),
                StagedTags::new(&ingest.tags, now),
                message.at,
            );
            let limits = ingest.context(message.at, now);
            let limits = MessageContext {
                is_in_order: true,
                quotas: limits.quotas.filter(|_| !self.is_dry),
                ..limits
            };
            match decode_into(draft, ingest, limits, &message.to_reject()).await? {
                Some(Decoded { mut draft, outcome })
                    if outcome.failed == 0
                        || message.is_partial && outcome.admitted >= message.made.len() =>
                {
                    draft.restore_times(&message);
                    let set = draft.tags.take_set().into_iter();
                    tags.extend(set.map(|(device, key, value)| {
                        (message.current_id(&device).into(), key, value)
                    }));
                    decoded.push((message, draft));
                }
                _ => self.report.skipped += 1,
            }
        }
        Draft::place_events(&mut decoded.iter_mut().map(|(_, draft)| draft).collect_vec()).await?;
        let complete = |(old, draft): (Message, Draft<'_>)| {
            let (untimed, points) = (draft.untimed_points(), draft.write.points.iter().enumerate());
            let made = points.map(|(at, (id, row))| {
                Made::new(old.current_id(id), row, untimed.binary_search(&at).is_ok())
            });
            let mut new = Message { made: made.collect(), ..old.clone() };
            // One that is ignored from now on stays where a delete, or another change of rules, finds it.
            if new.made.is_empty() {
                new.others = old.devices().into_iter().cloned().collect();
            } else if !new.is_partial {
                new.others.clear();
            }
            (old, new)
        };
        tags.reverse();
        Ok((decoded.into_iter().map(complete).collect(), tags))
    }

    async fn apply(
        &mut self,
        turn: &mut Option<Turn<'a>>,
        device: &Arc<str>,
        mut left: Differences,
        outlook: &Outlook,
    ) -> Result<(), EditError> {
        while let Some((&(first, _), &(last, _))) = left.keys().next().zip(left.keys().next_back())
        {
            let pause = Pause::begin(turn.as_ref()).await?;
            let Window { values: old, end } =
                Window::read(&*self.ingest.engine, device, first..last + 1).await?;
            let (later, mut new) = (left.split_off(&(end, "".into())), old.clone());
            for (id, [earlier, today]) in std::mem::replace(&mut left, later) {
                let change @ (_, _, stored, _) = (device, &id, old.get(&id), today.as_ref());
                let is_refilled =
                    today.is_none() && outlook.filled.contains(&digest(device, &id, None));
                let is_stale =
                    || stored.is_some() && outlook.stale.contains(&digest(device, &id, stored));
                if stored != today.as_ref()
                    && !is_refilled
                    && (stored == earlier.as_ref() || is_stale() || self.overwrites(change)?)
                {
                    self.report.add(change);
                    match today {
                        Some(cell) => new.insert(id, cell),
                        None => new.remove(&id),
                    };
                }
            }
            if let Some(turn) = turn {
                turn.replace(device, &old, new, None).await?;
            }
            pause.end().await;
        }
        Ok(())
    }
}

/// `read` is in the order of arrival, in which the later value wins.
fn differences(read: &[(Message, Message)]) -> BTreeMap<Arc<str>, Differences> {
    let mut all = BTreeMap::<_, Differences>::new();
    for (side, message) in read.iter().flat_map(|(old, new)| [old, new].into_iter().enumerate()) {
        for Made { device, time, values, .. } in &message.made {
            let own = all.entry(device.clone()).or_default();
            for (name, cell) in values {
                own.entry((*time, name.clone())).or_default()[side] = Some(cell.clone());
            }
        }
    }
    all.values_mut().for_each(|own| own.retain(|_, [earlier, today]| earlier != today));
    all
}
