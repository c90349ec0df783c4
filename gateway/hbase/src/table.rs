//! Reading and writing the rows of one table.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::client::PATIENCE;
use crate::multi::{self, Actions};
use crate::mutations::row_key_fault;
use crate::regions::{Place, Regions};
use crate::retry::Retry;
use crate::{Client, Error, Mutations, Region, Row, Scan, Scanner, proto};

const MUTATION_PUT: i32 = 2;
const MUTATION_DELETE: i32 = 3;

/// How far a mutation has got when HBase acknowledges it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Durability {
    /// The file system has the log entry, but maybe only in memory. HBase calls it `SYNC_WAL`.
    Flushed = 3,
    /// The log entry is on disk. HBase calls it `FSYNC_WAL`.
    #[default]
    Synced = 4,
}

/// A handle to a table, cheap to clone.
#[derive(Clone)]
pub struct Table {
    pub(crate) client: Client,
    pub(crate) regions: Arc<Regions>,
    pub(crate) patience: Duration,
    durability: Durability,
}

impl Table {
    pub(crate) fn new(client: Client, regions: Arc<Regions>) -> Self {
        Self { client, regions, patience: PATIENCE, durability: Durability::default() }
    }

    /// A handle whose operations stop retrying after `patience` rather than three minutes.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// A handle whose mutations have this durability.
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { durability, ..self.clone() }
    }

    /// Applies a batch, and gives an outcome for each of its mutations, in order.
    ///
    /// A mutation that failed for want of an answer may still have been applied.
    pub async fn mutate(&self, batch: &Mutations) -> Vec<Result<(), Error>> {
        let outcomes = multi::run(self, &Writes { batch, durability: self.durability }).await;
        outcomes.into_iter().map(|outcome| outcome.map(drop)).collect()
    }

    /// Reads one family of each row, in order.
    pub async fn get(&self, family: &[u8], rows: &[Bytes]) -> Result<Vec<Option<Row>>, Error> {
        multi::run(self, &Gets { family: Bytes::copy_from_slice(family), rows })
            .await
            .into_iter()
            .collect()
    }

    /// Starts a scan. Nothing is sent until its first page is asked for.
    pub fn scan(&self, scan: Scan) -> Scanner {
        Scanner::new(self.clone(), scan)
    }

    /// The table's regions as `hbase:meta` has them now, in key order.
    pub async fn regions(&self) -> Result<Vec<Arc<Region>>, Error> {
        self.regions.forget_all();
        let mut retry = Retry::within(self.patience);
        let mut found = Vec::new();
        // Backwards, since each lookup brings the regions before it too.
        let mut end = Bytes::new();
        while found.is_empty() || !end.is_empty() {
            match self.locate(Place::Before(&end), &retry).await {
                Ok(region) => {
                    end = region.start_key().clone();
                    found.push(region);
                }
                Err(error) => retry.after(error).await?,
            }
        }
        found.reverse();
        Ok(found)
    }

    pub(crate) async fn locate(
        &self,
        place: Place<'_>,
        retry: &Retry,
    ) -> Result<Arc<Region>, Error> {
        self.regions.locate(&self.client, place, retry.call_timeout()).await
    }
}

struct Writes<'a> {
    batch: &'a Mutations,
    durability: Durability,
}

impl Actions for Writes<'_> {
    fn count(&self) -> usize {
        self.batch.len()
    }

    fn row_key(&self, index: usize) -> Result<&[u8], Error> {
        self.batch.row_key(index)
    }

    fn action(&self, index: usize) -> proto::Action {
        let row = &self.batch.rows[index];
        let kind = if row.is_delete { MUTATION_DELETE } else { MUTATION_PUT };
        // The server takes the row key from the first cell.
        let mutation = proto::Mutation {
            kind,
            durability: self.durability as i32,
            cell_count: row.cell_count,
        };
        proto::Action { index: index as u32, mutation: Some(mutation), get: None }
    }

    fn cells(&self, index: usize) -> &[u8] {
        self.batch.cells(index)
    }
}

struct Gets<'a> {
    family: Bytes,
    rows: &'a [Bytes],
}

impl Actions for Gets<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn row_key(&self, index: usize) -> Result<&[u8], Error> {
        let row = &self.rows[index];
        row_key_fault(row).map_or(Ok(row), |fault| Err(Error::Invalid(fault.into())))
    }

    fn action(&self, index: usize) -> proto::Action {
        let columns = vec![proto::Column { family: self.family.clone(), qualifiers: Vec::new() }];
        proto::Action {
            index: index as u32,
            mutation: None,
            get: Some(proto::Get { row: self.rows[index].clone(), columns }),
        }
    }

    fn cells(&self, _: usize) -> &[u8] {
        &[]
    }
}
