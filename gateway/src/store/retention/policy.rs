//! Which devices are kept for how long.

use itertools::Itertools;
use saltline_engine::{Catalog, CatalogChange, Error};
use serde::{Deserialize, Serialize};

use super::Keep;
use crate::base::entries::{Entry, Texts};
use crate::base::tag::{Tag, TagError, Tags};
use crate::store::tags::{Timeline, timeline};
use crate::store::{Format, keys};

const PLAIN: Format = Format { version: 1, name: "the retention" };
/// So that a gateway which would overlook the rules, and erase what they keep, refuses it.
const WITH_RULES: Format = Format { version: 2, ..PLAIN };

/// A `[[retention_rule]]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetentionRule {
    prefix: String,
    tags: Vec<(String, String)>,
    nanos: i64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    #[serde(default)]
    prefix: String,
    #[serde(default)]
    tag: Texts,
    keep: Keep,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidRule {
    #[error("a retention_rule needs a prefix or a tag; the key retention is for all other devices")]
    Unselective,
    #[error(transparent)]
    Tag(#[from] TagError),
}

impl Entry for RetentionRule {
    type Written = Written;
    const MAIN_KEY: &str = "keep";
}

impl TryFrom<Written> for RetentionRule {
    type Error = InvalidRule;

    fn try_from(Written { prefix, tag, keep }: Written) -> Result<Self, InvalidRule> {
        let tags = tag.0.iter().map(|text| text.parse().map(|Tag { key, value }| (key, value)));
        let tags: Vec<_> = tags.try_collect()?;
        if prefix.is_empty() && tags.is_empty() {
            return Err(InvalidRule::Unselective);
        }
        Ok(Self { prefix, tags, nanos: keep.0 })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// For devices that no rule selects.
    pub own: Keep,
    /// The first that selects a device counts.
    pub rules: Vec<RetentionRule>,
}

impl Policy {
    pub const FOREVER: Self = Self { own: Keep::FOREVER, rules: Vec::new() };

    pub async fn read(catalog: &dyn Catalog) -> Result<Self, Error> {
        let Some(value) = catalog.catalog_get(keys::RETENTION).await? else {
            return Ok(Self::FOREVER);
        };
        let (nanos, rules) = match value.first() == Some(&PLAIN.version) {
            true => (PLAIN.json(&value)?, Vec::new()),
            false => WITH_RULES.json(&value)?,
        };
        Ok(Self { own: Keep(nanos), rules })
    }

    pub fn put(&self) -> CatalogChange {
        match self.rules.is_empty() {
            true => PLAIN.put_json(keys::RETENTION, &self.own.0),
            false => WITH_RULES.put_json(keys::RETENTION, &(self.own.0, &self.rules)),
        }
    }

    pub fn periods(&self) -> impl Iterator<Item = Keep> {
        self.rules.iter().map(|rule| Keep(rule.nanos)).chain([self.own])
    }

    pub fn depends_on_tags(&self) -> bool {
        self.rules.iter().any(|rule| !rule.tags.is_empty())
    }

    pub fn shortest(&self) -> Keep {
        self.periods().fold(self.own, Keep::min)
    }

    pub fn longest(&self) -> Keep {
        self.periods().fold(self.own, Keep::max)
    }

    fn rules_for<'a>(&'a self, device: &'a str) -> impl Iterator<Item = &'a RetentionRule> {
        self.rules.iter().filter(move |rule| device.starts_with(&rule.prefix))
    }

    /// The longest that its tags have ever given it, so that moving a device erases nothing.
    pub fn keep_of(&self, device: &str, tags: &Timeline) -> Keep {
        let keys = self.rules_for(device).flat_map(|rule| &rule.tags).map(|(key, _)| key.as_str());
        let keep = |(_, tags): &(_, Tags)| {
            let has = |(key, value): &(String, String)| tags.get(key) == Some(value);
            let rule = self.rules_for(device).find(|rule| rule.tags.iter().all(has));
            rule.map_or(self.own, |rule| Keep(rule.nanos))
        };
        tags.spans(&keys.unique().collect_vec(), &(0..i64::MAX))
            .iter()
            .map(keep)
            .max()
            .unwrap_or(self.own)
    }

    /// The longest that any tags could give it.
    pub fn longest_of(&self, device: &str) -> Keep {
        let mut longest = Keep(0);
        for rule in self.rules_for(device) {
            longest = longest.max(Keep(rule.nanos));
            if rule.tags.is_empty() {
                return longest;
            }
        }
        longest.max(self.own)
    }

    pub async fn keep_of_each(
        &self,
        catalog: &dyn Catalog,
        devices: &[&str],
    ) -> Result<Vec<Keep>, Error> {
        if !self.depends_on_tags() {
            return Ok(devices.iter().map(|device| self.longest_of(device)).collect());
        }
        let tags = timeline::of_each(catalog, devices).await?;
        Ok(devices.iter().zip(&tags).map(|(device, tags)| self.keep_of(device, tags)).collect())
    }
}
