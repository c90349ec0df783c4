//! Choosing devices by id, tag and silence, and walking through them in the order of their ids.

use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};
use saltline_engine::{Catalog, Device, Error, Points};

use super::{Queries, QueryError};
use crate::base::limits::PAGE_BYTES_MAX;
use crate::base::tag::{Tag, Tags};
use crate::store::access::Rights;
use crate::store::expected;
use crate::store::tags::{self, Timeline};

/// Steps grow to this size while they find too little.
const STEP_DEVICES_MAX: usize = 4096;
/// Until it is known how large their tags are.
const FIRST_STEP_DEVICES_MAX: usize = 128;
/// Below one in this many, devices' tags are fetched one by one rather than in a scan across them.
const SCAN_DENSITY: usize = 16;

/// A device must pass every part. The SDK's `Selection` only spells the request from which this one is read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Sorted and distinct. Empty means any.
    pub ids: Vec<Arc<str>>,
    pub prefix: String,
    pub tags: Vec<Tag>,
    /// A part of the id, in lower case.
    pub search: Option<String>,
    pub last_seen_before: Option<i64>,
    /// Whether it has the devices without a point that tags or a token name.
    pub includes_unseen: bool,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: Arc<str>,
    /// `None` if it has no point.
    pub last_seen: Option<i64>,
    pub tags: Tags,
}

impl Member {
    fn unseen(id: Arc<str>) -> Self {
        Self { id, last_seen: None, tags: Tags::new() }
    }

    /// Without its tags.
    pub(super) fn of(Device { id, last_seen }: Device) -> Self {
        Self { last_seen: Some(last_seen), ..Self::unseen(id) }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let tags = self.tags.iter().map(|(key, value)| 64 + key.len() + value.len());
        128 + self.id.len() + tags.sum::<usize>()
    }
}

impl Selection {
    pub fn of(device: Arc<str>) -> Self {
        Self { ids: vec![device], ..Self::default() }
    }

    /// Narrowed to what `rights` may read. `None` if it asks for more by name or by prefix.
    pub fn within(mut self, rights: &Rights) -> Option<Self> {
        if rights.scope.starts_with(&self.prefix) {
            self.prefix.clone_from(&rights.scope);
        }
        (rights.may_read(&self.prefix) && self.ids.iter().all(|id| rights.may_read(id)))
            .then_some(self)
    }

    pub fn admits_id(&self, id: &Arc<str>) -> bool {
        id.starts_with(&self.prefix)
            && (self.ids.is_empty() || self.ids.binary_search(id).is_ok())
            && self.search.as_ref().is_none_or(|part| id.to_lowercase().contains(part))
    }

    pub(super) fn admits(&self, device: &Member) -> bool {
        self.admits_id(&device.id)
            && self.last_seen_before.is_none_or(|time| device.last_seen < Some(time))
    }

    pub fn admits_tags(&self, tags: &Tags) -> bool {
        self.tags.iter().all(|tag| tags.get(&tag.key) == Some(&tag.value))
    }
}

impl Queries {
    /// Starts past the id `after`. `expected` is how many members the caller means to take.
    ///
    /// A device that is asked for by its id must exist.
    pub async fn select(
        &self,
        selection: Selection,
        after: Option<&str>,
        expected: usize,
    ) -> Result<Members, QueryError> {
        if !selection.ids.is_empty() {
            let devices = self.look_up(selection.ids.clone()).await?;
            for (id, found) in selection.ids.iter().zip(devices) {
                if found.is_none() && !(selection.includes_unseen && self.is_expected(id).await?) {
                    self.require_device(id).await?;
                }
            }
        }
        Ok(self.members(selection, after, expected))
    }

    /// The same, where a device need not exist. With `includes_unseen`, each that is named is a member.
    pub fn members(&self, selection: Selection, after: Option<&str>, expected: usize) -> Members {
        let after = after.unwrap_or_default();
        Members {
            points: self.points.clone(),
            catalog: self.catalog.clone(),
            selection,
            index_start: format!("{after}\0"),
            after: Some(after.into()),
            step: expected.clamp(1, FIRST_STEP_DEVICES_MAX),
            expected,
            needs_tags: true,
        }
    }

    /// Whether `selection` has a device that `rights` may read.
    pub async fn selects_any(&self, selection: Selection, rights: &Rights) -> Result<bool, Error> {
        let Some(selection) = selection.within(rights) else { return Ok(false) };
        Ok(!self.members(selection, None, 1).without_tags().next().await?.is_empty())
    }

    /// Whether tags or a token name it.
    pub async fn is_expected(&self, id: &str) -> Result<bool, Error> {
        Ok(saltline_sdk::check_device_id(id).is_ok()
            && !(tags::of(&*self.catalog, id).await?.is_empty()
                && expected::with_tokens(&*self.catalog, &[id]).await?.is_empty()))
    }

    async fn look_up(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        let _turn = self.look_ups.acquire().await;
        self.points.devices_by_id(ids).await
    }

    /// How many are selected, and how many of those have an id up to `cursor`.
    pub async fn count_devices(
        &self,
        selection: Selection,
        cursor: Option<&str>,
    ) -> Result<(usize, usize), QueryError> {
        let mut members = self.select(selection, None, STEP_DEVICES_MAX).await?.without_tags();
        let (mut total, mut skipped) = (0, 0);
        loop {
            let step = members.next().await?;
            if step.is_empty() {
                return Ok((total, skipped));
            }
            total += step.len();
            skipped += step.partition_point(|member| Some(&*member.id) <= cursor);
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Whether each of `ids` passes, also one that has no point left.
    pub async fn passing(
        &self,
        selection: &Selection,
        ids: Vec<Arc<str>>,
    ) -> Result<Vec<bool>, Error> {
        let mut tags = vec![Tags::new(); ids.len()];
        if !selection.tags.is_empty() {
            tags =
                tags::of_each(&*self.catalog, &Vec::from_iter(ids.iter().map(|id| &**id))).await?;
        }
        let passes = |(device, tags): (Option<Device>, Tags)| {
            device.is_none_or(|device| selection.admits(&Member::of(device)))
                && selection.admits_tags(&tags)
        };
        Ok(self.points.devices_by_id(ids).await?.into_iter().zip(tags).map(passes).collect())
    }

    /// So that a typo does not pass for no data. A device that a loss may have taken is no typo.
    pub async fn require_device(&self, id: &str) -> Result<(), QueryError> {
        let is_known = self.look_up(vec![id.into()]).await?.iter().any(Option::is_some)
            || !self.gaps(&Selection::of(id.into()), &(0..i64::MAX)).await?.is_empty();
        is_known.then_some(()).ok_or_else(|| QueryError::UnknownDevice(id.into()))
    }

    /// A device may have tags before it has points.
    pub async fn tags(&self, device: &str) -> Result<Tags, QueryError> {
        saltline_sdk::check_device_id(device)
            .map_err(|_| QueryError::UnknownDevice(device.into()))?;
        let tags = tags::of(&*self.catalog, device).await?;
        if tags.is_empty() {
            self.require_device(device).await?;
        }
        Ok(tags)
    }

    pub async fn tag_timeline(&self, device: &str) -> Result<Timeline, QueryError> {
        self.tags(device).await?;
        Ok(tags::timeline::of(&*self.catalog, device).await?)
    }
}

/// The members of a selection, a few at a time.
pub struct Members {
    points: Arc<dyn Points>,
    catalog: Arc<dyn Catalog>,
    selection: Selection,
    /// No id up to this is left. `None` at the end.
    after: Option<String>,
    /// Where the tag index goes on, which can be well past `after`.
    index_start: String,
    step: usize,
    /// How many more the caller means to take.
    expected: usize,
    needs_tags: bool,
}

impl Members {
    /// For a caller that looks at no member's tags.
    pub fn without_tags(self) -> Self {
        Self { needs_tags: !self.selection.tags.is_empty(), ..self }
    }

    /// The next members. Empty only at the end.
    pub async fn next(&mut self) -> Result<Vec<Member>, Error> {
        while let Some(after) = self.after.take() {
            let mut devices = self.candidates(&after).await?;
            let is_run = self.selection.ids.is_empty() && self.selection.tags.is_empty();
            let read = devices.len();
            devices.retain(|device| self.selection.admits(device));

            let ids: Vec<&str> = devices.iter().map(|device| &*device.id).collect();
            let tags = if !self.needs_tags {
                vec![Tags::new(); ids.len()]
            } else if is_run && ids.len() * SCAN_DENSITY >= read {
                tags::of_neighbours(&*self.catalog, &ids).await?
            } else {
                tags::of_each(&*self.catalog, &ids).await?
            };
            let mut members: Vec<_> = devices
                .into_iter()
                .zip(tags)
                .map(|(member, tags)| Member { tags, ..member })
                .collect();
            let bytes = members.iter().map(Member::bytes).sum::<usize>().checked_div(members.len());
            members.retain(|member| self.selection.admits_tags(&member.tags));
            self.expected = self.expected.saturating_sub(members.len());
            let most = STEP_DEVICES_MAX.min(PAGE_BYTES_MAX.div_ceil(bytes.unwrap_or(1)));
            self.step = self.expected.max(2 * self.step).min(most);
            if !members.is_empty() {
                return Ok(members);
            }
        }
        Ok(Vec::new())
    }

    /// Up to `limit` members, and the id to go on after if there are more. Large tags make a short page.
    pub async fn page(mut self, limit: usize) -> Result<(Vec<Member>, Option<Arc<str>>), Error> {
        let (mut members, mut bytes) = (Vec::new(), 0);
        while members.len() <= limit && bytes < PAGE_BYTES_MAX {
            let more = self.next().await?;
            if more.is_empty() {
                return Ok((members, None));
            }
            bytes += more.iter().map(Member::bytes).sum::<usize>();
            members.extend(more);
        }
        members.truncate(limit);
        let next = members.last().map(|member| member.id.clone());
        Ok((members, next))
    }

    /// Takes one step through the narrowest source of devices, and notes where the next one starts.
    async fn candidates(&mut self, after: &str) -> Result<Vec<Member>, Error> {
        let Selection { ids, prefix, tags, .. } = &self.selection;
        let ids: Vec<Arc<str>> = if !ids.is_empty() {
            ids.iter().filter(|id| ***id > *after).cloned().collect()
        } else if !tags.is_empty() {
            let (ids, next) =
                tags::candidates(&*self.catalog, tags, prefix, &self.index_start, self.step)
                    .await?;
            if let Some(next) = next {
                (self.after, self.index_start) = (Some(after.into()), next);
            }
            ids.into_iter().map(Arc::from).collect()
        } else {
            let devices = self.points.devices(prefix, Some(after), self.step).await?;
            self.after = devices.get(self.step - 1).map(|last| last.id.to_string());
            return self.with_unseen(devices, after).await;
        };
        let devices = self.points.devices_by_id(ids.clone()).await?;
        let member = |(id, device): (Arc<str>, Option<Device>)| {
            device.map(Member::of).or(self.selection.includes_unseen.then(|| Member::unseen(id)))
        };
        Ok(ids.into_iter().zip(devices).filter_map(member).collect())
    }

    /// Adds those that lie among the `devices` of a step. Where they are many, the step ends sooner.
    async fn with_unseen(
        &mut self,
        mut devices: Vec<Device>,
        after: &str,
    ) -> Result<Vec<Member>, Error> {
        let mut ids = Vec::new();
        if self.selection.includes_unseen {
            let range = (&*self.selection.prefix, after, self.after.as_deref());
            let cut;
            (ids, cut) = expected::step(&*self.catalog, range, 4 * self.step).await?;
            devices.retain(|device| cut.as_ref().is_none_or(|cut| *device.id <= **cut));
            self.after = cut.or(self.after.take());
        }
        let both = devices.into_iter().merge_join_by(ids, |device, id| device.id.cmp(id));
        let member = |either| match either {
            EitherOrBoth::Left(device) | EitherOrBoth::Both(device, _) => Member::of(device),
            EitherOrBoth::Right(id) => Member::unseen(id),
        };
        Ok(both.map(member).collect())
    }
}
