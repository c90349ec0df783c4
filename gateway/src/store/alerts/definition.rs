//! Each alert as it was written, and what is noted beside it.

use std::collections::BTreeMap;

use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, Engine, Error};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::notices::Channel;
use crate::base::entries::one_or_many;
use crate::store::keys::{self, AlertPart};
use crate::store::{Format, Pages};

const FORMAT: Format = Format { version: 1, name: "an alert" };

/// An alert has `when` or `silent`. Without `tag`, `prefix` and `device` it covers every device.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = AlertDefinition)]
pub struct Definition {
    /// In a request it can be left out, since the path has it.
    pub name: String,
    /// Only devices with all of these tags, each as `key:value`.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub tag: Vec<String>,
    /// Only ids that start with this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// Only these devices.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub device: Vec<String>,
    /// A condition such as `temp>-15` or `door=open`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// How long it must hold, such as `10m`. By default one reading fires.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    pub lasting: Option<String>,
    /// A condition on the same metric that ends an incident. By default, that `when` no longer holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clear: Option<String>,
    /// The longest silence that a value outlasts. The default is `24h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// Fires once no point has arrived for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent: Option<String>,
    /// The URL to which notices are posted. Only an admin gets to see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<String>,
    /// What the webhook takes. By default that is told from its URL, or else `saltline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<WebhookFormat>,
    /// The MQTT topic on which notices are published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
}

#[derive(
    Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    #[default]
    Saltline,
    Slack,
    Ntfy,
    Alertmanager,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub definition: Definition,
    /// Whether it came from a configuration file.
    pub configured: bool,
    /// When what it judges last changed, or when it was deleted.
    pub time: i64,
}

/// The rule by which the latest values of all its devices were looked at.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Surveyed {
    pub rule: u64,
    pub saved: i64,
}

/// Each part has a key of its own, so that no writer overwrites another's.
#[derive(Clone, Default, PartialEq)]
pub struct Entry {
    pub saved: Option<Saved>,
    /// Kept for a while, so that its incidents can be announced as resolved.
    pub deleted: Option<Saved>,
    pub muted_until: Option<i64>,
    pub surveyed: Option<Surveyed>,
    /// Why notices do not get through, by [`Channel`].
    pub failures: [Option<String>; 2],
}

/// Sets a part, or removes it.
pub fn change(name: &str, part: AlertPart, value: Option<&impl Serialize>) -> CatalogChange {
    let key = keys::alert(name, part);
    match value {
        Some(value) => FORMAT.put_json(key, value),
        None => CatalogChange::remove(key),
    }
}

impl Definition {
    pub fn address(&self, channel: Channel) -> Option<&str> {
        if channel == Channel::Webhook { &self.webhook } else { &self.topic }.as_deref()
    }
}

impl Saved {
    pub fn put(&self) -> Vec<CatalogChange> {
        let name = &self.definition.name;
        let stale = [AlertPart::Deleted, AlertPart::WebhookFailure, AlertPart::TopicFailure];
        let stale = stale.map(|part| change(name, part, None::<&()>));
        [change(name, AlertPart::Definition, Some(self))].into_iter().chain(stale).collect()
    }

    /// One that is muted sends nothing more.
    pub fn removal(&self, time: i64, is_muted: bool) -> Vec<CatalogChange> {
        let deleted = Self { time, ..self.clone() };
        let value = |part| (matches!(part, AlertPart::Deleted) && !is_muted).then_some(&deleted);
        AlertPart::ALL.map(|part| change(&self.definition.name, part, value(part))).into()
    }
}

impl Entry {
    pub fn is_muted(&self, now: i64) -> bool {
        self.muted_until.is_some_and(|until| until > now)
    }

    /// That which says where notices go.
    pub fn definition(&self) -> Option<&Definition> {
        self.saved.as_ref().or(self.deleted.as_ref()).map(|saved| &saved.definition)
    }

    pub fn address(&self, channel: Channel) -> Option<&str> {
        self.definition()?.address(channel)
    }
}

/// It differs after every change that an admin makes. `None` if there has never been one.
pub async fn revision(catalog: &dyn Catalog) -> Result<Option<u64>, Error> {
    FORMAT.get_json(catalog, keys::ALERT_REVISION).await
}

/// Stores an admin's changes.
pub async fn write(engine: &dyn Engine, mut changes: Vec<CatalogChange>) -> Result<(), Error> {
    let revision = || FORMAT.put_json(keys::ALERT_REVISION, &fastrand::u64(..));
    changes.push(revision());
    engine.catalog_write(changes).await?;
    // Again, since another gateway may have seen the first before the changes.
    if engine.is_shared() { engine.catalog_write(vec![revision()]).await } else { Ok(()) }
}

/// By name.
pub async fn all(catalog: &dyn Catalog) -> Result<BTreeMap<String, Entry>, Error> {
    let (mut all, mut pages) = (BTreeMap::<_, Entry>::new(), Pages::under(catalog, keys::ALERT));
    while let Some(page) = pages.next().await? {
        for stored in page {
            let (name, part) = keys::parts_of_alert(&stored.key).ok_or(Malformed)?;
            let (entry, value) = (all.entry(name.to_owned()).or_default(), &stored.value);
            let mut failure = |channel: Channel| {
                FORMAT.json(value).map(|text| entry.failures[channel as usize] = text)
            };
            match part {
                AlertPart::WebhookFailure => failure(Channel::Webhook)?,
                AlertPart::TopicFailure => failure(Channel::Topic)?,
                AlertPart::Definition => entry.saved = FORMAT.json(value)?,
                AlertPart::Deleted => entry.deleted = FORMAT.json(value)?,
                AlertPart::Mute => entry.muted_until = FORMAT.json(value)?,
                AlertPart::Survey => entry.surveyed = FORMAT.json(value)?,
            }
        }
    }
    Ok(all)
}
