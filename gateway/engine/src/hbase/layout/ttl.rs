//! Has HBase drop a packed table's expired cells by itself, whole files at a time or as it compacts.
//!
//! The TTL trails what retention has hidden by a day. A TTL moves on with the clock, so it is lifted
//! when retention has stopped keeping ahead of it.

use std::time::Duration;

use saltline_hbase::{Admin, TableName};

use super::rows::NANOS_PER_MS;
use super::schema::{OWN_TTL_KEY, TTL_FOREVER};
use super::tables::{FAMILY, Tables};
use crate::model::Error;

const MARGIN_SECONDS: i64 = 86_400;
const CHECK_EVERY: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Ttl {
    pub admin: Admin,
    pub table: TableName,
}

impl Ttl {
    /// `stamp` is the store's time, at which all before `before` was hidden.
    pub async fn follow(&self, before: i64, stamp: i64) -> Result<(), Error> {
        let wanted = age_seconds(before, stamp) + MARGIN_SECONDS;
        // A change reopens every region, so one that is near enough stays.
        let near = wanted - MARGIN_SECONDS / 4..wanted + MARGIN_SECONDS / 4;
        let wanted = Some(wanted).filter(|&seconds| seconds < i32::MAX.into());
        match self.read().await? {
            Some(seconds) if near.contains(&seconds) => Ok(()),
            None if wanted.is_none() => Ok(()),
            _ => self.set(wanted).await,
        }
    }

    /// For a store that keeps everything.
    pub async fn lift(&self) -> Result<(), Error> {
        if self.read().await?.is_some() { self.set(None).await } else { Ok(()) }
    }

    /// Runs until it is dropped.
    pub async fn watch(self, tables: Tables) {
        loop {
            if let Err(error) = self.lift_if_close(&tables).await {
                tracing::debug!(%error, "the table's TTL could not be checked");
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    async fn lift_if_close(&self, tables: &Tables) -> Result<(), Error> {
        let Some(seconds) = self.read().await? else { return Ok(()) };
        let before = tables.expired(0, Duration::ZERO).await?.last_before();
        if seconds < age_seconds(before, tables.read_clock(Some(0)).await?) + MARGIN_SECONDS / 2 {
            tracing::info!("nothing has been erased for half a day, so the table's TTL is lifted");
            self.set(None).await?;
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<i64>, Error> {
        let schema = self.admin.schema(&self.table).await?.unwrap_or_default();
        let ttl = schema.families.get(FAMILY).and_then(|family| family.get("TTL"));
        Ok(ttl.filter(|ttl| *ttl != TTL_FOREVER).and_then(|ttl| ttl.parse().ok()))
    }

    async fn set(&self, seconds: Option<i64>) -> Result<(), Error> {
        let text = seconds.map_or(TTL_FOREVER.into(), |seconds| seconds.to_string());
        let changes = ["TTL", OWN_TTL_KEY].map(|name| (name.into(), text.clone()));
        Ok(self.admin.alter_family(&self.table, FAMILY, changes.into()).await?)
    }
}

fn age_seconds(time: i64, stamp: i64) -> i64 {
    (stamp - time / NANOS_PER_MS).max(0) / 1000
}
