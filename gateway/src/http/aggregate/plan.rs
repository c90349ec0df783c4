//! Which devices an aggregate reads, in the order of its answer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use saltline_engine::{Engine, Error};
use serde::{Deserialize, Serialize};

use super::request::Request;
use crate::fleet::{Member, Walk};

const FIRST_STEP_DEVICES: usize = 256;

/// Whose series something is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Subject {
    Device(String),
    /// The value of each `group_by` tag.
    Group(Vec<Option<String>>),
}

pub struct Job {
    pub device: Arc<str>,
    /// The device itself, or its group if it is that one's last.
    pub completes: Option<Subject>,
}

pub struct Plan {
    pub jobs: VecDeque<Job>,
    /// The cursor of the following page.
    pub next: Option<String>,
    /// The devices that have no job yet.
    rest: Option<Walk>,
}

impl Plan {
    pub async fn new(engine: &Arc<dyn Engine>, request: &Request) -> Result<Self, Error> {
        let after = match &request.after {
            Some(Subject::Device(id)) => Some(id.as_str()),
            _ => None,
        };
        let expected = request.limit.map_or(FIRST_STEP_DEVICES, |limit| limit + 1);
        let walk = Walk::new(engine.clone(), request.selection.clone(), after, expected);
        match (&request.group_by, request.limit) {
            (Some(keys), _) => Self::of_groups(walk, keys, request).await,
            (None, None) => Ok(Self { jobs: VecDeque::new(), next: None, rest: Some(walk) }),
            (None, Some(limit)) => {
                let (members, last) = walk.page(limit).await?;
                let next = last.map(|id| request.cursor_after(Subject::Device(id.to_string())));
                Ok(Self { jobs: members.into_iter().map(alone).collect(), next, rest: None })
            }
        }
    }

    async fn of_groups(mut walk: Walk, keys: &[String], request: &Request) -> Result<Self, Error> {
        let limit = request.limit.unwrap_or(usize::MAX);
        let (mut groups, mut has_more) = (BTreeMap::<Subject, Vec<Arc<str>>>::new(), false);
        while let members @ [_, ..] = &mut walk.next().await?[..] {
            for Member { id, tags, .. } in members {
                let group = Subject::Group(keys.iter().map(|key| tags.remove(key)).collect());
                if request.after.as_ref().is_none_or(|after| group > *after) {
                    groups.entry(group).or_default().push(id.clone());
                }
                if groups.len() > limit {
                    has_more = groups.pop_last().is_some();
                }
            }
        }
        let last = groups.keys().next_back().filter(|_| has_more);
        let next = last.map(|last| request.cursor_after(last.clone()));
        let mut jobs = VecDeque::new();
        for (group, devices) in groups {
            jobs.extend(devices.into_iter().map(|device| Job { device, completes: None }));
            if let Some(last) = jobs.back_mut() {
                last.completes = Some(group);
            }
        }
        Ok(Self { jobs, next, rest: None })
    }

    /// Whether there are jobs, after finding more if there were none.
    pub async fn refill(&mut self) -> Result<bool, Error> {
        if let Some(walk) = self.rest.as_mut().filter(|_| self.jobs.is_empty()) {
            self.jobs.extend(walk.next().await?.into_iter().map(alone));
        }
        Ok(!self.jobs.is_empty())
    }
}

fn alone(member: Member) -> Job {
    Job { completes: Some(Subject::Device(member.id.to_string())), device: member.id }
}
