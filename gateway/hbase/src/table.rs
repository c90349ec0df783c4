//! Reading and writing the rows of one table.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::multi::{self, Action};
use crate::mutations::row_key_fault;
use crate::regions::Regions;
use crate::{Error, Mutations, Region, Row, Scan, Scanner, proto};

/// A handle to a table, cheap to clone.
#[derive(Clone)]
pub struct Table {
    pub(crate) regions: Arc<Regions>,
    pub(crate) timeout: Duration,
}

impl Table {
    /// A handle whose operations stop retrying after `timeout` rather than three minutes.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Applies a batch with `FSYNC_WAL`, and gives an outcome for each of its mutations, in order.
    ///
    /// A mutation that failed for want of an answer may still have been applied.
    pub async fn mutate(&self, batch: &Mutations) -> Vec<Result<(), Error>> {
        let outcomes = multi::run(&self.regions, &batch.actions(), self.timeout).await;
        outcomes.into_iter().map(|outcome| outcome.map(drop)).collect()
    }

    /// Reads one family of each row, in order.
    pub async fn get(&self, family: &[u8], rows: &[Bytes]) -> Result<Vec<Option<Row>>, Error> {
        let family = Bytes::copy_from_slice(family);
        let gets = Vec::from_iter(rows.iter().zip(0..).map(|(row, index)| {
            let columns = vec![proto::Column { family: family.clone(), qualifiers: Vec::new() }];
            let get = Some(proto::Get { row: row.clone(), columns });
            let request = proto::Action { index, mutation: None, get };
            Action { row: row_key_fault(row).map_or(Ok(row), Err), request, cells: &[] }
        }));
        multi::run(&self.regions, &gets, self.timeout).await.into_iter().collect()
    }

    /// Starts a scan. Nothing is sent until its first page is asked for.
    pub fn scan(&self, scan: Scan) -> Scanner {
        Scanner::new(self.regions.clone(), scan, self.timeout)
    }

    /// The table's regions as `hbase:meta` has them now, in key order.
    pub async fn regions(&self) -> Result<Vec<Arc<Region>>, Error> {
        self.regions.reload(self.timeout).await
    }
}
