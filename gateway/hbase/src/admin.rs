//! Creating and dropping tables, and splitting, moving, flushing and compacting regions.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use prost::Message;

use crate::cluster::Cluster;
use crate::connection::Service;
use crate::regions::{Position, Regions};
use crate::retry::{Retry, retry};
use crate::settings::{self, ServerSettings};
use crate::{Address, Error, Region, Remedy, TableName, proto};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PROCEDURE_RUNNING: i32 = 1;
const PROCEDURE_FINISHED: i32 = 2;
const TABLE_ENABLED: i32 = 0;
const NOT_COMPACTING: i32 = 0;
const BY_ENCODED_NAME: i32 = 2;

/// Settings as the HBase shell names them, such as `COMPRESSION`, or metadata of one's own.
pub type Attributes = BTreeMap<String, String>;

/// A table's settings and column families.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Schema {
    /// The settings of the table itself.
    pub attributes: Attributes,
    /// Each family's settings, by its name.
    pub families: BTreeMap<String, Attributes>,
}

/// A handle for administration. Each operation returns once the cluster has carried it out.
#[derive(Clone)]
pub struct Admin {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) timeout: Duration,
}

impl Admin {
    /// A handle that stops retrying a call after `timeout` rather than three minutes.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Creates a namespace. One that exists gives a `NamespaceExistException`.
    pub async fn create_namespace(&self, name: &str) -> Result<(), Error> {
        self.change("CreateNamespace", name.to_owned()).await
    }

    /// Creates a table with a region border at each split key. One that exists gives a `TableExistsException`.
    pub async fn create_table(
        &self,
        table: &TableName,
        schema: &Schema,
        split_keys: &[Vec<u8>],
    ) -> Result<(), Error> {
        // The master builds regions from the list as it is given.
        let mut split_keys: Vec<Bytes> =
            split_keys.iter().filter(|key| !key.is_empty()).cloned().map(Bytes::from).collect();
        split_keys.sort();
        split_keys.dedup();
        let families = schema.families.iter().map(|(name, attributes)| proto::FamilySchema {
            name: name.clone().into(),
            attributes: encode_attributes(attributes),
            configuration: Vec::new(),
        });
        let attributes = encode_attributes(&schema.attributes);
        let schema =
            proto::TableSchema { table: table.0.clone(), attributes, families: families.collect() };
        let request =
            proto::CreateTableRequest { schema, split_keys, nonce_group: nonce(), nonce: nonce() };
        self.run("CreateTable", &request).await
    }

    /// The schema of a table, if it exists.
    pub async fn schema(&self, table: &TableName) -> Result<Option<Schema>, Error> {
        Ok(self.descriptor(table).await?.map(|schema| Schema {
            attributes: decode_attributes(&schema.attributes),
            families: schema
                .families
                .iter()
                .map(|family| (text(&family.name), decode_attributes(&family.attributes)))
                .collect(),
        }))
    }

    /// Changes some settings of a column family. Each region of the table is closed and opened again.
    pub async fn alter_family(
        &self,
        table: &TableName,
        name: &str,
        changes: Attributes,
    ) -> Result<(), Error> {
        let mut families = self.descriptor(table).await?.into_iter().flat_map(|it| it.families);
        let mut family = families
            .find(|family| family.name == name)
            .ok_or_else(|| Error::Invalid(format!("{table} has no column family {name}")))?;
        let mut attributes = decode_attributes(&family.attributes);
        attributes.extend(changes);
        family.attributes = encode_attributes(&attributes);
        let table = table.0.clone();
        let request =
            proto::ModifyFamilyRequest { table, family, nonce_group: nonce(), nonce: nonce() };
        self.run("ModifyColumn", &request).await
    }

    /// The settings of some region servers, ten at most by default, as their web pages show them.
    pub async fn server_settings(&self) -> Result<Vec<ServerSettings>, Error> {
        let servers = retry(self.timeout, |limit| self.cluster.live_servers(limit)).await?;
        let servers = servers.into_iter().filter_map(Address::of);
        Ok(join_all(servers.map(|server| settings::read(&self.cluster, server))).await)
    }

    /// Whether a table is in service, rather than disabled or still being created.
    pub async fn is_enabled(&self, table: &TableName) -> Result<bool, Error> {
        let request = proto::Request { subject: table.0.clone(), ..Default::default() };
        match self.call_master::<proto::List<i32>>("GetTableState", &request).await {
            Err(error) if error.is_exception("TableNotFoundException") => Ok(false),
            answer => Ok(answer?.items.iter().all(|&state| state == TABLE_ENABLED)),
        }
    }

    /// Takes a table out of service.
    pub async fn disable_table(&self, table: &TableName) -> Result<(), Error> {
        self.change("DisableTable", table.0.clone()).await
    }

    /// Puts a disabled table back in service.
    pub async fn enable_table(&self, table: &TableName) -> Result<(), Error> {
        self.change("EnableTable", table.0.clone()).await
    }

    /// Disables a table and deletes it with all its rows.
    pub async fn drop_table(&self, table: &TableName) -> Result<(), Error> {
        self.disable_table(table).await?;
        self.change("DeleteTable", table.0.clone()).await
    }

    /// Splits the region that holds `row`, so that a new region starts there.
    pub async fn split(&self, table: &TableName, row: &[u8]) -> Result<(), Error> {
        let region = self.region_of(table, row).await?.info.clone();
        let split_row = Bytes::copy_from_slice(row);
        let request =
            proto::SplitRegionRequest { region, split_row, nonce_group: nonce(), nonce: nonce() };
        self.run("SplitRegion", &request).await
    }

    /// Moves the region that holds `row` to another server, and names that server.
    pub async fn move_away(&self, table: &TableName, row: &[u8]) -> Result<Address, Error> {
        let region = self.region_of(table, row).await?;
        let servers = self.cluster.live_servers(Retry::within(self.timeout).call_timeout()).await?;
        let (address, destination) = servers
            .into_iter()
            .filter_map(|server| Some((Address::of(server.clone())?, server)))
            .find(|(address, _)| *address != region.server)
            .ok_or_else(|| Error::Invalid("there is no other region server to move to".into()))?;
        // A full name ends in `.`, the encoded name, `.`.
        let encoded = region.name.rsplit(|&byte| byte == b'.').nth(1).unwrap_or_default();
        let region = proto::RegionSpecifier {
            kind: BY_ENCODED_NAME,
            value: Bytes::copy_from_slice(encoded),
        };
        self.call_master::<()>("MoveRegion", &proto::MoveRegionRequest { region, destination })
            .await?;

        let mut retry = Retry::within(self.timeout);
        while self.region_of(table, row).await?.server != address {
            retry.after(Error::Unassigned(format!("a moving region of {table}"))).await?;
        }
        Ok(address)
    }

    /// Writes every region's memory to its files.
    pub async fn flush(&self, table: &TableName) -> Result<(), Error> {
        for region in Regions::new(&self.cluster, table).reload(self.timeout).await? {
            self.call_region::<()>(&region, "FlushRegion", None).await?;
        }
        Ok(())
    }

    /// Rewrites every region's files as one, without deleted and replaced cells.
    pub async fn major_compact(&self, table: &TableName) -> Result<(), Error> {
        for region in Regions::new(&self.cluster, table).reload(self.timeout).await? {
            self.call_region::<()>(&region, "CompactRegion", Some(true)).await?;
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                let status: proto::RegionStatus =
                    self.call_region(&region, "GetRegionInfo", Some(true)).await?;
                if status.compaction_state == NOT_COMPACTING {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn descriptor(&self, table: &TableName) -> Result<Option<proto::TableSchema>, Error> {
        let request = proto::Request { subject: table.0.clone(), ..Default::default() };
        Ok(self.call_master::<proto::List<_>>("GetTableDescriptors", &request).await?.items.pop())
    }

    /// Asks `hbase:meta`, and no cache.
    async fn region_of(&self, table: &TableName, row: &[u8]) -> Result<Arc<Region>, Error> {
        let regions = Regions::new(&self.cluster, table);
        retry(self.timeout, |limit| regions.locate(Position::At(row), limit)).await
    }

    async fn call_region<M: Message + Default>(
        &self,
        region: &Region,
        method: &str,
        flag: Option<bool>,
    ) -> Result<M, Error> {
        let request = proto::RegionRequest { region: region.specifier(), flag };
        let connection = self.cluster.connection(&region.server, Service::REGION_ADMIN);
        Ok(connection.call(method, &request, &[], self.timeout).await?.0)
    }

    async fn change(
        &self,
        method: &str,
        subject: impl Message + Default + Debug,
    ) -> Result<(), Error> {
        let (nonce_group, nonce) = (Some(nonce()), Some(nonce()));
        self.run(method, &proto::Request { subject, nonce_group, nonce }).await
    }

    /// Starts a procedure on the master and waits for its end.
    async fn run(&self, method: &str, request: &impl Message) -> Result<(), Error> {
        let procedure: proto::Procedure = self.call_master(method, request).await?;
        loop {
            let result: proto::ProcedureResult =
                self.call_master("getProcedureResult", &procedure).await?;
            match (result.state, result.exception) {
                (PROCEDURE_RUNNING, _) => tokio::time::sleep(POLL_INTERVAL).await,
                (PROCEDURE_FINISHED, None) => return Ok(()),
                (_, Some(proto::ForeignException { cause })) => {
                    return Err(Error::exception(&cause.class, &cause.message, Remedy::GiveUp));
                }
                _ => {
                    let fault = format!("the master no longer knows how {method} ended");
                    return Err(Error::Protocol(fault));
                }
            }
        }
    }

    async fn call_master<M: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<M, Error> {
        let attempt = |limit| async move {
            let master = self.cluster.master(limit).await?;
            let connection = self.cluster.connection(&master, Service::MASTER);
            Ok(connection.call(method, request, &[], limit).await?.0)
        };
        retry(self.timeout, attempt).await
    }
}

/// Lets the master recognise a request that is sent again. Zero would mean "none".
fn nonce() -> u64 {
    fastrand::u64(1..)
}

fn encode_attributes(attributes: &Attributes) -> Vec<proto::NameBytesPair> {
    let pairs = attributes.clone().into_iter();
    pairs
        .map(|(name, value)| proto::NameBytesPair { name: name.into(), value: value.into() })
        .collect()
}

fn decode_attributes(attributes: &[proto::NameBytesPair]) -> Attributes {
    attributes.iter().map(|attribute| (text(&attribute.name), text(&attribute.value))).collect()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
