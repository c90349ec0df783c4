//! The way to a cluster's tables and to its administration.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::regions::Regions;
use crate::retry::DEFAULT_TIMEOUT;
use crate::{Address, Admin, Security, Table, TableName};

/// A handle to one cluster. Clones share connections and what is known about regions.
#[derive(Clone)]
pub struct Client {
    cluster: Arc<Cluster>,
    tables: Arc<Mutex<HashMap<TableName, Arc<Regions>>>>,
}

impl Client {
    /// A client that acts as `user`. Any master or region server can be a seed. It connects on first use.
    pub fn new(seeds: &[Address], user: &str) -> Self {
        Self::secured(seeds, user, Security::default())
    }

    /// The same over TLS, or with Kerberos, whose ticket then says who the user is.
    pub fn secured(seeds: &[Address], user: &str, security: Security) -> Self {
        Self { cluster: Cluster::new(seeds, user, security).into(), tables: Arc::default() }
    }

    /// A handle for reading and writing a table.
    pub fn table(&self, name: &TableName) -> Table {
        let regions = || Regions::new(&self.cluster, name).into();
        let regions = self.tables.lock().entry(name.clone()).or_insert_with(regions).clone();
        Table { regions, timeout: DEFAULT_TIMEOUT }
    }

    /// A handle for administering tables and regions.
    pub fn admin(&self) -> Admin {
        Admin { cluster: self.cluster.clone(), timeout: DEFAULT_TIMEOUT }
    }
}
