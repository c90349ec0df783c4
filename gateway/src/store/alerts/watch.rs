//! What must be remembered of an alert and a device that is about to fire, or fires.

use saltline_engine::{Catalog, CatalogChange, Error};
use serde::{Deserialize, Serialize};

use crate::store::{Format, Pages, keys};

const FORMAT: Format = Format { version: 1, name: "the state of an alert" };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// The digest of the rule by which it was judged.
    pub rule: u64,
    /// The time of the last value that was judged. For silence, its start.
    pub through: i64,
    pub stage: Stage,
    /// Until when late points are looked out for, though nothing else is due.
    pub kept_until: i64,
    pub put_off: Option<PutOff>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Idle,
    /// It fires unless a point prevents it.
    Pending,
    Firing,
}

/// Points that came behind newer ones, and wait for the rest of their backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PutOff {
    /// The first and the last.
    pub times: [i64; 2],
    pub since: i64,
    pub until: i64,
}

impl Watch {
    /// Sets one, or removes it.
    pub fn change(alert: &str, device: &str, watch: Option<&Self>) -> CatalogChange {
        let key = keys::watch(device, alert);
        match watch {
            Some(watch) => FORMAT.put_json(key, &(alert, device, watch)),
            None => CatalogChange::remove(key),
        }
    }

    /// Each with its alert and its device.
    pub async fn all(catalog: &dyn Catalog) -> Result<Vec<(String, String, Self)>, Error> {
        let (mut all, mut pages) = (Vec::new(), Pages::under(catalog, keys::ALERT_WATCH));
        while let Some(page) = pages.next().await? {
            for entry in page {
                all.push(FORMAT.json(&entry.value)?);
            }
        }
        Ok(all)
    }
}
