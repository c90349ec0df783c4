//! The lock under which stored points and messages are read and written back.
//!
//! On a shared store it is a lease. That is written and then read back with its rivals, so of two gateways
//! that ask at once, at least one sees the other and withdraws.

use std::sync::Arc;
use std::time::{Duration, Instant};

use saltline_engine::{CatalogChange, Engine, Error, Order};
use tokio::sync::{Mutex, MutexGuard};

use super::{Format, keys};
use crate::base::time;

const FORMAT: Format = Format { version: 1, name: "a lease" };
/// How long the others wait for a gateway that has died.
const LEASE: Duration = Duration::from_secs(20);
/// Its holder trusts it for less, since clocks differ.
const TRUSTED: Duration = Duration::from_secs(16);
const RENEW_AFTER: Duration = Duration::from_secs(2);

pub struct EditLock {
    engine: Arc<dyn Engine>,
    local: Mutex<()>,
}

pub struct Lease<'a> {
    engine: &'a Arc<dyn Engine>,
    key: Option<keys::Key>,
    renewed: Instant,
    _local: MutexGuard<'a, ()>,
}

impl EditLock {
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        Self { engine, local: Mutex::default() }
    }

    pub async fn acquire(&self) -> Result<Lease<'_>, Error> {
        let (engine, _local) = (&self.engine, self.local.lock().await);
        let mut lease = Lease { engine, key: None, renewed: Instant::now(), _local };
        while engine.is_shared() {
            let own = [keys::EDIT_LEASE, &fastrand::u64(..).to_be_bytes()].concat();
            lease.key = Some(own.clone());
            lease.renew().await?;
            let (mut lapsed, mut is_contested) = (Vec::new(), false);
            for other in engine
                .catalog_scan(keys::under(keys::EDIT_LEASE), Order::Ascending, usize::MAX)
                .await?
            {
                match FORMAT.json::<i64>(&other.value)? < time::now() {
                    true => lapsed.push(CatalogChange::remove(other.key)),
                    false => is_contested |= other.key != own,
                }
            }
            lapsed.extend(is_contested.then(|| CatalogChange::remove(own)));
            if !lapsed.is_empty() {
                engine.catalog_write(lapsed).await?;
            }
            if !is_contested {
                break;
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(10..200))).await;
        }
        Ok(lease)
    }
}

impl Lease<'_> {
    /// To be called before each write, since the process may have been paused.
    pub async fn confirm(&mut self) -> Result<(), Error> {
        let before = self.renewed;
        if self.key.is_some() && before.elapsed() > RENEW_AFTER {
            self.renew().await?;
            if before.elapsed() > TRUSTED {
                self.renewed = before;
                return Err(Error::Unavailable(
                    "a step took so long that another gateway may have begun one".into(),
                ));
            }
        }
        Ok(())
    }

    /// No step is stored without all those before it.
    pub async fn write_in_order(&mut self, steps: [Vec<CatalogChange>; 2]) -> Result<(), Error> {
        let steps = if self.key.is_some() { steps.into() } else { vec![steps.concat()] };
        for changes in steps.into_iter().filter(|changes| !changes.is_empty()) {
            self.confirm().await?;
            self.engine.catalog_write(changes).await?;
        }
        Ok(())
    }

    async fn renew(&mut self) -> Result<(), Error> {
        let (began, until) = (Instant::now(), time::now() + time::nanos(LEASE));
        let change = self.key.clone().map(|key| FORMAT.put_json(key, &until));
        self.engine.catalog_write(Vec::from_iter(change)).await?;
        self.renewed = began;
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some((key, runtime)) =
            self.key.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            let engine = self.engine.clone();
            // If this fails, it lapses.
            runtime
                .spawn(async move { engine.catalog_write(vec![CatalogChange::remove(key)]).await });
        }
    }
}
