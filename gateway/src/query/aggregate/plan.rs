//! Which devices an aggregate reads, in the order of its answer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::placement::{Input, Placements, Retagged};
use super::{Aggregate, Subject};
use crate::base::budget::Held;
use crate::base::limits::QUERY_STEP_BYTES;
use crate::base::tag::Tag;
use crate::query::{Queries, QueryError};

const FIRST_STEP_DEVICES: usize = 256;
/// About what a device takes in a plan, besides its id.
const TARGET_BYTES: usize = 160;
/// For the groups of a plan, and as much again for their devices' ids.
const PLAN_BYTES_MAX: usize = if cfg!(test) { 4096 } else { QUERY_STEP_BYTES / 2 };

/// A device or a group of the answer.
pub struct Target {
    pub subject: Arc<Subject>,
    /// `None` if there was no room for them, and they are to be selected again.
    pub ids: Option<Ids>,
}

/// A line each, since no id has a line break.
#[derive(Default)]
pub struct Ids {
    lines: String,
    pub count: usize,
}

pub struct Plan {
    pub targets: VecDeque<Target>,
    /// The last device or group of this page, if another page follows.
    pub next: Option<Subject>,
    pub retagged: Arc<Retagged>,
    rest: Rest,
    _memory: Option<Held>,
}

/// What is not planned yet.
enum Rest {
    Nothing,
    Devices(Box<Placements>),
    GroupsAfter(Subject),
}

impl Plan {
    pub async fn new(queries: &Queries, query: &Aggregate) -> Result<Self, QueryError> {
        let retagged = Arc::new(Retagged::find(queries, query).await?);
        let after = match (&query.group_by, &query.after) {
            (Some(_), after) => {
                return Self::of_groups(queries, query, retagged, after.as_ref()).await;
            }
            (None, Some(Subject::Device(id))) => Some(id.as_str()),
            (None, _) => None,
        };
        let (selection, expected) =
            (query.selection.clone(), query.limit.map_or(FIRST_STEP_DEVICES, |limit| limit + 1));
        let mut placed =
            Placements::new((queries, query), retagged.clone(), selection, after, expected).await?;
        let mut plan = Self {
            targets: VecDeque::new(),
            next: None,
            retagged,
            rest: Rest::Nothing,
            _memory: None,
        };
        let Some(limit) = query.limit else {
            return Ok(Self { rest: Rest::Devices(placed.into()), ..plan });
        };
        let (memory, mut devices) = (claim(queries).await, Vec::new());
        let _step = queries.step().await;
        while devices.len() <= limit
            && let more = placed.next(query).await?
            && !more.is_empty()
        {
            devices.extend(more);
        }
        plan.next = (devices.len() > limit).then(|| devices[limit - 1].1.clone());
        devices.truncate(limit);
        (plan.targets, plan._memory) = each_alone(devices, memory);
        Ok(plan)
    }

    /// As many of the groups that follow `after` as there is room for.
    async fn of_groups(
        queries: &Queries,
        query: &Aggregate,
        retagged: Arc<Retagged>,
        after: Option<&Subject>,
    ) -> Result<Self, QueryError> {
        let mut memory = claim(queries).await;
        let selection = query.selection.clone();
        let mut selected = Placements::new(
            (queries, query),
            retagged.clone(),
            selection,
            None,
            FIRST_STEP_DEVICES,
        )
        .await?;
        let mut groups = Groups { limit: query.limit.unwrap_or(usize::MAX), ..Groups::default() };
        loop {
            let _step = queries.step().await;
            let members = selected.next(query).await?;
            if members.is_empty() {
                break;
            }
            for (id, group) in members {
                if after.is_none_or(|after| group > *after) {
                    groups.add(group, &id);
                }
            }
        }
        memory.resize(groups.key_bytes + 2 * groups.id_bytes);
        let last = groups.all.keys().next_back().filter(|_| groups.left_out.is_some()).cloned();
        let (next, rest) = match last {
            Some(last) if query.limit.is_none() => (None, Rest::GroupsAfter(last)),
            last => (last, Rest::Nothing),
        };
        let target = |(group, ids): (Subject, Ids)| Target {
            subject: group.into(),
            ids: (!groups.lacks_ids).then_some(ids),
        };
        let targets = groups.all.into_iter().map(target).collect();
        Ok(Self { targets, next, retagged, rest, _memory: Some(memory) })
    }

    /// Whether there are targets, after finding more if there were none.
    pub async fn refill(
        &mut self,
        queries: &Queries,
        query: &Aggregate,
    ) -> Result<bool, QueryError> {
        match &mut self.rest {
            _ if !self.targets.is_empty() => {}
            Rest::Nothing => {}
            Rest::Devices(selected) => {
                (self.targets, self._memory) = (VecDeque::new(), None);
                let memory = claim(queries).await;
                let _step = queries.step().await;
                (self.targets, self._memory) = each_alone(selected.next(query).await?, memory);
            }
            Rest::GroupsAfter(last) => {
                (self.targets, self._memory) = (VecDeque::new(), None);
                *self = Self::of_groups(queries, query, self.retagged.clone(), Some(last)).await?;
            }
        }
        Ok(!self.targets.is_empty())
    }

    /// How many of the next targets have at most `devices` between them, and those devices.
    pub fn first_within(&self, devices: usize) -> (usize, Vec<Input>) {
        let (mut targets, mut all) = (0, Vec::new());
        while let Some(Target { ids: Some(ids), subject }) = self.targets.get(targets)
            && all.len() + ids.count <= devices
        {
            all.extend(ids.lines.split_terminator('\n').map(|id| self.retagged.input(id, subject)));
            targets += 1;
        }
        (targets, all)
    }
}

/// The memory for making a plan.
async fn claim(queries: &Queries) -> Held {
    queries.waiting.during(queries.plans.claim(QUERY_STEP_BYTES)).await
}

/// A target for each device, and as much of `memory` as they take.
fn each_alone(
    devices: Vec<(Arc<str>, Subject)>,
    mut memory: Held,
) -> (VecDeque<Target>, Option<Held>) {
    memory.resize(devices.iter().map(|(id, _)| TARGET_BYTES + 2 * id.len()).sum());
    let alone = |(id, subject): (Arc<str>, Subject)| Target {
        subject: subject.into(),
        ids: Some(Ids { lines: [&id, "\n"].concat(), count: 1 }),
    };
    (devices.into_iter().map(alone).collect(), Some(memory))
}

/// The first groups in the order of the answer, whatever order their devices come in.
#[derive(Default)]
struct Groups {
    all: BTreeMap<Subject, Ids>,
    limit: usize,
    /// The first that there was no room for.
    left_out: Option<Subject>,
    lacks_ids: bool,
    key_bytes: usize,
    id_bytes: usize,
}

impl Groups {
    fn add(&mut self, group: Subject, id: &str) {
        if self.left_out.as_ref().is_some_and(|first| group >= *first) {
            return;
        }
        let bytes = key_bytes(&group);
        let ids = self.all.entry(group).or_insert_with(|| {
            self.key_bytes += bytes;
            Ids::default()
        });
        if !self.lacks_ids {
            ids.lines.extend([id, "\n"]);
            ids.count += 1;
            self.id_bytes += id.len() + 1;
        }
        while self.all.len() > self.limit || self.key_bytes > PLAN_BYTES_MAX && self.all.len() > 1 {
            let Some((group, ids)) = self.all.pop_last() else { break };
            self.key_bytes -= key_bytes(&group);
            self.id_bytes -= ids.lines.len();
            self.left_out = Some(group);
        }
        if self.id_bytes > PLAN_BYTES_MAX {
            self.all.values_mut().for_each(|ids| *ids = Ids::default());
            (self.lacks_ids, self.id_bytes) = (true, 0);
        }
    }
}

fn key_bytes(group: &Subject) -> usize {
    let Subject::Group(values) = group else { return 0 };
    let value_bytes = |value: &Option<String>| 32 + value.as_ref().map_or(0, String::len);
    128 + values.iter().map(value_bytes).sum::<usize>()
}

/// One pass through the devices of a target, in the order of their ids.
pub struct Walk<'a> {
    subject: &'a Subject,
    query: &'a Aggregate,
    retagged: &'a Retagged,
    planned: std::str::SplitTerminator<'a, char>,
    selected: Option<Placements>,
    /// The caller removes those that it has done.
    pub next: Vec<Input>,
}

impl<'a> Walk<'a> {
    pub async fn new(
        queries: &Queries,
        query: &'a Aggregate,
        retagged: &'a Arc<Retagged>,
        Target { subject, ids }: &'a Target,
    ) -> Result<Self, QueryError> {
        let (keys, mut selected) = (query.group_by.as_deref().unwrap_or_default(), None);
        if let (None, Subject::Group(values)) = (ids, &**subject) {
            let mut selection = query.selection.clone();
            for (key, value) in keys.iter().zip(values) {
                selection.tags.extend(value.clone().map(|value| Tag { key: key.clone(), value }));
            }
            let placed = Placements::new(
                (queries, query),
                retagged.clone(),
                selection,
                None,
                FIRST_STEP_DEVICES,
            );
            selected = Some(placed.await?);
        }
        let planned = ids.as_ref().map_or("", |ids| &ids.lines).split_terminator('\n');
        Ok(Self { subject, query, retagged, planned, selected, next: Vec::new() })
    }

    /// The next ids, up to `count`. Empty only at the end.
    pub async fn peek(&mut self, count: usize) -> Result<&[Input], QueryError> {
        let lacking = count.saturating_sub(self.next.len());
        let input = |id: &str| self.retagged.input(id, self.subject);
        self.next.extend(self.planned.by_ref().take(lacking).map(input));
        while let Some(selected) = self.selected.as_mut().filter(|_| self.next.is_empty()) {
            let members = selected.next(self.query).await?;
            self.selected.take_if(|_| members.is_empty());
            let own = members.iter().filter(|(_, subject)| subject == self.subject);
            self.next.extend(own.map(|(id, _)| input(id)));
        }
        Ok(&self.next[..count.min(self.next.len())])
    }
}
