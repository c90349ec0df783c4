//! The connections to a cluster, and finding its master and its `hbase:meta` region.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use prost::Message;

use crate::connection::{Connection, Service};
use crate::regions::Regions;
use crate::{Address, Admin, Error, Table, TableName, proto};

/// Outlasts the 90 s in which a cluster notices a dead server by default, and the log replay after it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);
/// How long a server has to answer a question about the cluster before the next one is asked too.
const HEDGE_DELAY: Duration = Duration::from_millis(100);

/// A handle to one cluster. Clones share connections and what is known about regions.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    user: String,
    seeds: Vec<Address>,
    /// Servers that the cluster named itself, in case every seed is gone.
    learned: Mutex<Vec<Address>>,
    connections: Mutex<HashMap<(Address, Service), Arc<Connection>>>,
    meta_server: Mutex<Option<Address>>,
    tables: Mutex<HashMap<TableName, Arc<Regions>>>,
}

impl Client {
    /// A client that acts as `user`. Any master or region server can be a seed. It connects on first use.
    pub fn new(seeds: &[Address], user: &str) -> Self {
        Self(Arc::new(Shared {
            user: user.into(),
            seeds: seeds.into(),
            learned: Mutex::default(),
            connections: Mutex::default(),
            meta_server: Mutex::default(),
            tables: Mutex::default(),
        }))
    }

    /// A handle for reading and writing a table.
    pub fn table(&self, name: &TableName) -> Table {
        let regions = self
            .0
            .tables
            .lock()
            .entry(name.clone())
            .or_insert_with(|| Regions::of(name).into())
            .clone();
        Table::new(self.clone(), regions)
    }

    /// A handle for administering tables and regions.
    pub fn admin(&self) -> Admin {
        Admin::new(self.clone())
    }

    pub(crate) fn connection(&self, server: &Address, service: Service) -> Arc<Connection> {
        let key = (server.clone(), service);
        let mut connections = self.0.connections.lock();
        if let Some(connection) = connections.get(&key).filter(|connection| connection.is_usable())
        {
            return connection.clone();
        }
        connections.retain(|_, connection| connection.is_usable());
        connections
            .entry(key)
            .or_insert_with(|| Connection::open(server, service, &self.0.user).into())
            .clone()
    }

    pub(crate) async fn master(&self, limit: Duration) -> Result<Address, Error> {
        let pick = |answer: proto::ActiveMaster| Address::of(answer.server?);
        self.ask_registry("GetActiveMaster", "the master's role", limit, pick).await
    }

    pub(crate) async fn meta_server(&self, limit: Duration) -> Result<Address, Error> {
        if let Some(server) = self.0.meta_server.lock().clone() {
            return Ok(server);
        }
        let primary = |answer: proto::MetaLocations| {
            Address::of(
                answer
                    .locations
                    .into_iter()
                    .find(|location| location.region.replica_id == 0)?
                    .server?,
            )
        };
        let server =
            self.ask_registry("GetMetaRegionLocations", "hbase:meta", limit, primary).await?;
        *self.0.meta_server.lock() = Some(server.clone());
        if let Ok(servers) = self.live_servers(limit).await {
            *self.0.learned.lock() = servers.into_iter().filter_map(Address::of).collect();
        }
        Ok(server)
    }

    pub(crate) fn forget_meta_server(&self) {
        *self.0.meta_server.lock() = None;
    }

    /// A sample of the live region servers, of ten at most by default.
    pub(crate) async fn live_servers(
        &self,
        limit: Duration,
    ) -> Result<Vec<proto::ServerName>, Error> {
        let pick = |answer: proto::BootstrapNodes| {
            Some(answer.servers).filter(|servers| !servers.is_empty())
        };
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
        let mut servers = self.0.seeds.clone();
        // Answers come from each server's own cache, so a stale one must not be asked first every time.
        fastrand::shuffle(&mut servers);
        servers.extend(self.0.learned.lock().iter().cloned());

        let mut answers = FuturesUnordered::new();
        for (turn, server) in (0..).zip(servers) {
            answers.push(async move {
                tokio::time::sleep(HEDGE_DELAY * turn).await;
                self.connection(&server, Service::Registry).call(method, &(), &[], limit).await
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
