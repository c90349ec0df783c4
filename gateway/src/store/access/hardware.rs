//! Which device has each hardware address, for the topics that firmware names by nothing else.
//!
//! An address belongs to the device that used it first, for as long as the token lasts that it used last.
//! A device has one address at a time, so it cannot reserve those of others.

use std::sync::Arc;

use saltline_engine::{Catalog, CatalogChange, Error};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{Principal, Tokens};
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a hardware address" };

#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Holder {
    device: String,
    token: String,
}

pub struct Hardware {
    engine: Arc<dyn Catalog>,
    /// For those who want one address at once. Others go on, so that a fleet's first start shares its syncs.
    claiming: [Mutex<()>; 256],
}

impl Hardware {
    pub fn new(engine: Arc<dyn Catalog>) -> Self {
        Self { engine, claiming: std::array::from_fn(|_| Mutex::default()) }
    }

    /// The device that has the first address which was seen with the last three bytes of `end`.
    pub async fn holder_by_end(&self, end: u64) -> Result<Option<String>, Error> {
        let Some(address) = FORMAT.get_json(&*self.engine, &keys::hardware_end(end)).await? else {
            return Ok(None);
        };
        let held: Option<Holder> = FORMAT.get_json(&*self.engine, &keys::hardware(address)).await?;
        Ok(held.map(|held| held.device))
    }

    /// The device that has `address`. If it is free, or the sender's own, it goes to `claimant`.
    pub async fn holder(
        &self,
        tokens: &Tokens,
        address: u64,
        sender: &Principal,
        claimant: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let _alone = self.claiming[usize::from(address as u8)].lock().await;
        let held: Option<Holder> = FORMAT.get_json(&*self.engine, &keys::hardware(address)).await?;
        let Some(device) = claimant else { return Ok(held.map(|held| held.device)) };
        let holder = Holder { device: device.into(), token: sender.id.clone() };
        let mut changes = Vec::new();
        if let Some(held) = held {
            let is_own = sender.rights.may_write(&held.device);
            if held == holder || (!is_own && tokens.is_valid(&held.token).await?) {
                return Ok(Some(held.device));
            }
            changes.push(CatalogChange::remove(keys::hardware_of(&held.device)));
        }
        let former = FORMAT.get_json(&*self.engine, &keys::hardware_of(device)).await?;
        changes.extend(former.map(keys::hardware).map(CatalogChange::remove));
        if self.holder_by_end(address).await?.is_none_or(|other| sender.rights.may_write(&other)) {
            changes.push(FORMAT.put_json(keys::hardware_end(address), &address));
        }
        changes.push(FORMAT.put_json(keys::hardware(address), &holder));
        changes.push(FORMAT.put_json(keys::hardware_of(device), &address));
        self.engine.catalog_write(changes).await?;
        Ok(Some(holder.device))
    }
}
