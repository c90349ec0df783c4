//! Choosing devices by id, tag and silence, and walking through them in the order of their ids.

use std::sync::Arc;

use saltline_engine::{Device, Engine, Error};

use crate::tags::{self, Tag, Tags};

/// A walk's steps grow to this size while they find too little.
const STEP_DEVICES_MAX: usize = 4096;
/// Below one in this many, devices' tags are fetched one by one rather than in a scan across them.
const SCAN_DENSITY: usize = 16;

/// A device must pass every part.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Sorted and distinct. Empty means any.
    pub ids: Vec<Arc<str>>,
    pub prefix: String,
    pub tags: Vec<Tag>,
    /// A part of the id, in lower case.
    pub search: Option<String>,
    pub last_seen_before: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: Arc<str>,
    pub last_seen: i64,
    pub tags: Tags,
}

impl Selection {
    /// The first of its ids that no device has.
    pub async fn unknown_id(&self, engine: &dyn Engine) -> Result<Option<&Arc<str>>, Error> {
        if self.ids.is_empty() {
            return Ok(None);
        }
        let devices = engine.devices_by_id(self.ids.clone()).await?;
        Ok(self.ids.iter().zip(devices).find(|(_, device)| device.is_none()).map(|(id, _)| id))
    }

    fn admits(&self, device: &Device) -> bool {
        device.id.starts_with(&self.prefix)
            && self.last_seen_before.is_none_or(|time| device.last_seen < time)
            && self.search.as_ref().is_none_or(|part| device.id.to_lowercase().contains(part))
    }
}

/// The members of a selection, a few at a time.
pub struct Walk {
    engine: Arc<dyn Engine>,
    selection: Selection,
    /// No id up to this is left. `None` at the end.
    after: Option<String>,
    /// Where the tag index goes on, which can be well past `after`.
    index_start: String,
    step: usize,
}

impl Walk {
    /// Starts past the id `after`. `expected` is how many members the caller means to take.
    pub fn new(
        engine: Arc<dyn Engine>,
        selection: Selection,
        after: Option<&str>,
        expected: usize,
    ) -> Self {
        let after = after.unwrap_or_default();
        Self {
            engine,
            selection,
            index_start: format!("{after}\0"),
            after: Some(after.into()),
            step: expected.clamp(1, STEP_DEVICES_MAX),
        }
    }

    /// The next members. Empty only at the end.
    pub async fn next(&mut self) -> Result<Vec<Member>, Error> {
        while let Some(after) = self.after.take() {
            let mut devices = self.candidates(&after).await?;
            let is_run = self.selection.ids.is_empty() && self.selection.tags.is_empty();
            let read = devices.len();
            self.step = STEP_DEVICES_MAX.min(self.step * 2);
            devices.retain(|device| self.selection.admits(device));

            let ids: Vec<&str> = devices.iter().map(|device| &*device.id).collect();
            let tags = if is_run && ids.len() * SCAN_DENSITY >= read {
                tags::of_neighbours(&*self.engine, &ids).await?
            } else {
                tags::of_each(&*self.engine, &ids).await?
            };
            let wanted = &self.selection.tags;
            let members: Vec<_> = devices
                .into_iter()
                .zip(tags)
                .filter(|(_, tags)| wanted.iter().all(|tag| tags.get(&tag.key) == Some(&tag.value)))
                .map(|(Device { id, last_seen }, tags)| Member { id, last_seen, tags })
                .collect();
            if !members.is_empty() {
                return Ok(members);
            }
        }
        Ok(Vec::new())
    }

    /// Up to `limit` members, and the id to go on after if there are more.
    pub async fn page(mut self, limit: usize) -> Result<(Vec<Member>, Option<Arc<str>>), Error> {
        let mut members = Vec::new();
        while members.len() <= limit {
            let more = self.next().await?;
            if more.is_empty() {
                return Ok((members, None));
            }
            members.extend(more);
        }
        members.truncate(limit);
        let next = members.last().map(|member| member.id.clone());
        Ok((members, next))
    }

    /// Takes one step through the narrowest source of devices, and notes where the next one starts.
    async fn candidates(&mut self, after: &str) -> Result<Vec<Device>, Error> {
        let Selection { ids, prefix, tags, .. } = &self.selection;
        let ids = if !ids.is_empty() {
            ids.iter().filter(|id| ***id > *after).cloned().collect()
        } else if !tags.is_empty() {
            let (ids, next) =
                tags::candidates(&*self.engine, tags, prefix, &self.index_start, self.step).await?;
            if let Some(next) = next {
                (self.after, self.index_start) = (Some(after.into()), next);
            }
            ids.into_iter().map(Arc::from).collect()
        } else {
            let devices = self.engine.devices(prefix, Some(after), self.step).await?;
            self.after = devices.get(self.step - 1).map(|last| last.id.to_string());
            return Ok(devices);
        };
        Ok(self.engine.devices_by_id(ids).await?.into_iter().flatten().collect())
    }
}
