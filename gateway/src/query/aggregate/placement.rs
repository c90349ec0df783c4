//! Which group each device of an aggregate belongs to, and when.
//!
//! Nearly every device has its present tags throughout the range. The few that have not are found
//! through the index of changes, and take the place of what the selection says of them.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use itertools::Itertools;

use super::{Aggregate, Subject};
use crate::base::limits::RETAGGED_DEVICES_MAX;
use crate::base::tag::Tags;
use crate::query::selection::Members;
use crate::query::{Member, Queries, QueryError, Selection};
use crate::store::tags::timeline::{self, Changed};

/// A device, for some of the range or all of it.
#[derive(Clone)]
pub struct Input {
    pub id: Arc<str>,
    pub spans: Option<Arc<[Range<i64>]>>,
}

type Spans = BTreeMap<Subject, Arc<[Range<i64>]>>;

/// For each device whose tags have changed since the range began, when it belongs to what.
#[derive(Default)]
pub struct Retagged(BTreeMap<Arc<str>, Spans>);

impl Retagged {
    pub async fn find(queries: &Queries, query: &Aggregate) -> Result<Self, QueryError> {
        let (selection, catalog) = (&query.selection, &*queries.catalog);
        let keys = selection.tags.iter().map(|tag| &tag.key).chain(query.group_by.iter().flatten());
        let (keys, mut all) = (keys.map(String::as_str).unique().collect_vec(), BTreeMap::new());
        for key in &keys {
            let mut changed = Changed::after(key, query.times.start);
            while let Some(ids) = changed.next(catalog).await? {
                let _step = queries.step().await;
                let ids = ids.into_iter().map(Arc::from);
                let ids =
                    ids.filter(|id| selection.admits_id(id) && !all.contains_key(id)).collect();
                let devices = queries.points.devices_by_id(ids).await?.into_iter().flatten();
                let members =
                    devices.map(Member::of).filter(|it| selection.admits(it)).collect_vec();
                let ids = members.iter().map(|member| &*member.id).collect_vec();
                for (member, tags) in members.iter().zip(timeline::of_each(catalog, &ids).await?) {
                    let mut spans = BTreeMap::<_, Vec<Range<i64>>>::new();
                    for (times, tags) in tags.spans(&keys, &query.times) {
                        if selection.admits_tags(&tags) {
                            spans
                                .entry(subject_of(query, &member.id, tags))
                                .or_default()
                                .push(times);
                        }
                    }
                    let spans = spans.into_iter().map(|(subject, spans)| (subject, spans.into()));
                    all.insert(member.id.clone(), spans.collect());
                }
                if all.len() > RETAGGED_DEVICES_MAX {
                    return Err(QueryError::TooManyRetagged);
                }
            }
        }
        Ok(Self(all))
    }

    /// For a device that has been placed in `subject`.
    pub fn input(&self, id: &str, subject: &Subject) -> Input {
        Input { id: id.into(), spans: self.0.get(id).and_then(|spans| spans.get(subject)).cloned() }
    }
}

fn subject_of(query: &Aggregate, id: &str, mut tags: Tags) -> Subject {
    match &query.group_by {
        Some(keys) => Subject::Group(keys.iter().map(|key| tags.remove(key)).collect()),
        None => Subject::Device(id.into()),
    }
}

/// The devices in the order of their ids, each once for every subject that it belongs to.
pub struct Placements {
    members: Members,
    retagged: Arc<Retagged>,
    /// No id up to this is left. `None` at the end.
    after: Option<Arc<str>>,
}

impl Placements {
    /// `selection` is the query's, or narrower by its tags.
    pub async fn new(
        (queries, query): (&Queries, &Aggregate),
        retagged: Arc<Retagged>,
        selection: Selection,
        after: Option<&str>,
        expected: usize,
    ) -> Result<Self, QueryError> {
        let members = queries.select(selection, after, expected).await?;
        let needs_tags = query.group_by.as_ref().is_some_and(|keys| !keys.is_empty());
        let members = if needs_tags { members } else { members.without_tags() };
        Ok(Self { members, retagged, after: Some(after.unwrap_or_default().into()) })
    }

    /// Empty only at the end.
    pub async fn next(
        &mut self,
        query: &Aggregate,
    ) -> Result<Vec<(Arc<str>, Subject)>, QueryError> {
        while let Some(after) = self.after.take() {
            let members = self.members.next().await?;
            self.after = members.last().map(|member| member.id.clone());
            let last = self.after.clone().map_or(Bound::Unbounded, Bound::Included);
            let retagged = self.retagged.0.range((Bound::Excluded(after), last));
            let retagged =
                retagged.flat_map(|(id, spans)| spans.keys().map(|it| (id.clone(), it.clone())));
            let steady =
                members.into_iter().filter(|member| !self.retagged.0.contains_key(&member.id));
            let steady =
                steady.map(|Member { id, tags, .. }| (id.clone(), subject_of(query, &id, tags)));
            let placed = steady.merge_by(retagged, |one, other| one.0 <= other.0).collect_vec();
            if !placed.is_empty() {
                return Ok(placed);
            }
        }
        Ok(Vec::new())
    }
}
