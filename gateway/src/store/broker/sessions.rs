//! Sessions that outlive their connections, and their subscriptions.

use std::ops::Range;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use saltline_engine::{Catalog, CatalogChange, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Delivery, Message, QoS, Stamp};
use crate::store::Pages;
use crate::store::access::Rights;
use crate::store::{Format, keys};

const SESSION: Format = Format { version: 1, name: "an MQTT session" };
const SUBSCRIPTION: Format = Format { version: 1, name: "an MQTT subscription" };

/// The expiry of a session that never ends.
pub const FOREVER: u32 = u32::MAX;

/// The digest of a token and a client id. Each token has ids of its own, so none can take another's session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(pub u128);

impl Name {
    pub fn of(token: &str, client_id: &str) -> Self {
        let hash = digest(&SHA256, format!("{token}\0{client_id}").as_bytes());
        Self(hash.as_ref().iter().take(16).fold(0, |name, &byte| name << 8 | u128::from(byte)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: Name,
    /// Its subscriptions and queue are under this, so a clean start has only the record to remove at once.
    pub id: Stamp,
    /// With any secret in it masked.
    pub client_id: String,
    pub token: String,
    pub rights: Rights,
    /// The token or address whose share of the queues it uses.
    pub owner: String,
    /// In seconds from when it is left.
    pub expiry: u32,
    /// The start of its last connection.
    pub connected: Stamp,
    /// `None` while that lasts, and if its gateway died.
    pub left: Option<i64>,
    /// That of its connection, or once it is left, one that waits for its delay.
    pub will: Option<Box<Will>>,
    /// Those that its last connection had not finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scans: Vec<Scan>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Will {
    pub topic: String,
    pub payload: Vec<u8>,
    pub properties: Vec<u8>,
    pub qos: QoS,
    pub retain: bool,
    pub expiry: Option<u32>,
    /// In seconds.
    pub delay: u32,
}

impl Record {
    pub fn put(&self) -> CatalogChange {
        SESSION.put_json(keys::session(self.name.0), self)
    }

    pub fn decode(value: &[u8]) -> Result<Self, Error> {
        SESSION.json(value)
    }

    pub async fn get(catalog: &dyn Catalog, name: Name) -> Result<Option<Self>, Error> {
        SESSION.get_json(catalog, &keys::session(name.0)).await
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    pub qos: QoS,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub id: Option<u32>,
}

/// The retained messages that a subscription has yet to get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    #[serde(serialize_with = "put_text", deserialize_with = "get_text")]
    pub filter: Arc<str>,
    pub options: Options,
    /// Later writes reach it as any others do.
    pub since: Stamp,
    pub keys: Range<keys::Key>,
}

impl Scan {
    /// About its size as JSON.
    pub fn bytes(&self) -> usize {
        256 + 2 * self.filter.len() + 4 * (self.keys.start.len() + self.keys.end.len())
    }
}

fn put_text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

fn get_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<str>, D::Error> {
    String::deserialize(deserializer).map(Arc::from)
}

impl Options {
    pub fn delivery(self, message: Arc<Message>, retain: bool) -> Delivery {
        let (qos, subscription_ids) = (self.qos.min(message.qos), Vec::from_iter(self.id));
        Delivery { message, qos, retain, subscription_ids, group: None }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub session: Stamp,
    /// With its `$share/NAME/`, if it has one.
    pub filter: String,
    pub options: Options,
}

impl Subscription {
    pub fn put(&self) -> CatalogChange {
        SUBSCRIPTION.put_json(keys::filter(self.session.0, &self.filter), self)
    }

    pub fn decode(value: &[u8]) -> Result<Self, Error> {
        SUBSCRIPTION.json(value)
    }

    pub async fn all_of(catalog: &dyn Catalog, session: Stamp) -> Result<Vec<Self>, Error> {
        let entries = catalog.catalog_scan_each(vec![keys::filters(session.0)]).await?;
        entries.iter().flatten().map(|entry| Self::decode(&entry.value)).collect()
    }
}

/// Calls `visit` with each record or subscription under `prefix`.
pub async fn each<T>(
    catalog: &dyn Catalog,
    prefix: &str,
    decode: fn(&[u8]) -> Result<T, Error>,
    mut visit: impl FnMut(T),
) -> Result<(), Error> {
    let mut pages = Pages::under(catalog, prefix);
    while let Some(page) = pages.next().await? {
        page.iter().try_for_each(|entry| decode(&entry.value).map(&mut visit))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        assert_eq!(Name::of("", "").0, 0x6e340b9cffb37a989ca544e6bb780a2c);
        let record = concat!(
            "\x01",
            r#"{"name":1,"id":2,"client_id":"c","token":"t","rights":{"kind":"read","scope":""},"#,
            r#""owner":"t","expiry":3,"connected":4,"left":5,"will":{"topic":"w","payload":[6],"#,
            r#""properties":[],"qos":"AtLeastOnce","retain":true,"expiry":null,"delay":7}}"#,
        );
        assert_eq!(
            Record::decode(record.as_bytes()).unwrap().put().value.unwrap(),
            record.as_bytes()
        );
        let subscription = concat!(
            "\x01",
            r#"{"session":2,"filter":"a/+","options":{"qos":"ExactlyOnce","no_local":true,"#,
            r#""retain_as_published":false,"id":9}}"#,
        );
        let put = Subscription::decode(subscription.as_bytes()).unwrap().put();
        assert_eq!(put.value.unwrap(), subscription.as_bytes());
    }
}
