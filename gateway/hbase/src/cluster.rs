//! The connections to a cluster, and finding its master and its `hbase:meta` region.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use prost::Message;

use crate::connection::{Connection, Service};
use crate::{Address, Error, Security, proto};

/// How long a server has to answer a question about the cluster before the next one is asked too.
const HEDGE_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Cluster {
    user: String,
    security: Security,
    seeds: Vec<Address>,
    /// Servers that the cluster named itself, in case every seed is gone.
    learned: Mutex<Vec<Address>>,
    connections: Mutex<HashMap<(Address, Service), Arc<Connection>>>,
    meta_server: Mutex<Option<Address>>,
}

impl Cluster {
    pub fn new(seeds: &[Address], user: &str, security: Security) -> Self {
        Self { user: user.into(), security, seeds: seeds.into(), ..Self::default() }
    }

    pub fn connection(&self, server: &Address, service: Service) -> Arc<Connection> {
        let key = (server.clone(), service);
        let mut connections = self.connections.lock();
        if let Some(connection) = connections.get(&key).filter(|connection| connection.is_usable())
        {
            return connection.clone();
        }
        connections.retain(|_, connection| connection.is_usable());
        connections
            .entry(key)
            .or_insert_with(|| Connection::open(server, service, &self.user, &self.security).into())
            .clone()
    }

    pub async fn master(&self, limit: Duration) -> Result<Address, Error> {
        let pick = |mut answer: proto::List<_>| Address::of(answer.items.pop()?);
        self.ask_registry("GetActiveMaster", "the master's role", limit, pick).await
    }

    pub async fn meta_server(&self, limit: Duration) -> Result<Address, Error> {
        if let Some(server) = self.meta_server.lock().clone() {
            return Ok(server);
        }
        let primary = |answer: proto::List<proto::RegionLocation>| {
            let mut locations = answer.items.into_iter();
            Address::of(locations.find(|location| location.region.replica_id == 0)?.server?)
        };
        let server =
            self.ask_registry("GetMetaRegionLocations", "hbase:meta", limit, primary).await?;
        *self.meta_server.lock() = Some(server.clone());
        if let Ok(servers) = self.live_servers(limit).await {
            *self.learned.lock() = servers.into_iter().filter_map(Address::of).collect();
        }
        Ok(server)
    }

    pub fn forget_meta_server(&self) {
        *self.meta_server.lock() = None;
    }

    /// A sample of the live region servers, of ten at most by default.
    pub async fn live_servers(&self, limit: Duration) -> Result<Vec<proto::ServerName>, Error> {
        let pick = |answer: proto::List<_>| Some(answer.items).filter(|items| !items.is_empty());
        self.ask_registry("GetBootstrapNodes", "regions", limit, pick).await
    }

    /// The first answer from any known server in which `pick` finds what is `wanted`.
    async fn ask_registry<M: Message + Default, T>(
        &self,
        method: &str,
        wanted: &str,
        limit: Duration,
        pick: impl Fn(M) -> Option<T>,
    ) -> Result<T, Error> {
        let mut servers = self.seeds.clone();
        // Answers come from each server's own cache, so a stale one must not be asked first every time.
        fastrand::shuffle(&mut servers);
        servers.extend(self.learned.lock().iter().cloned());

        let mut answers = FuturesUnordered::new();
        for (turn, server) in (0..).zip(servers) {
            answers.push(async move {
                tokio::time::sleep(HEDGE_DELAY * turn).await;
                self.connection(&server, Service::REGISTRY).call(method, &(), &[], limit).await
            });
        }
        let mut failure = None;
        while let Some(answer) = answers.next().await {
            match answer.and_then(|(answer, _)| {
                pick(answer).ok_or_else(|| Error::Unassigned(wanted.into()))
            }) {
                Ok(found) => return Ok(found),
                // What a live server said explains more than another's silence.
                Err(Error::Unreachable { .. }) if failure.is_some() => {}
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| Error::Invalid("no HBase server was named".into())))
    }
}
