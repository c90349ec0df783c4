//! Reading and writing the rows of one table.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;

use crate::multi::{self, Action};
use crate::mutations::row_key_fault;
use crate::regions::Regions;
use crate::{Cell, Error, Mutations, Region, Row, Scan, Scanner, proto};

const EQUAL: i32 = 2;
const INCREMENT: i32 = 1;
const ASYNC_WAL: i32 = 2;
const SERVER_TIME: i64 = i64::MAX;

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

    /// Applies a batch for the row of `expected` in one step, provided that cell still has its value.
    ///
    /// Read the row to learn whether it did: after a resend the server's own answer would be wrong.
    pub async fn mutate_if(&self, expected: &Cell<'_>, batch: &Mutations) -> Result<(), Error> {
        let value = proto::List { items: vec![expected.value.to_vec()] };
        let comparator = proto::NameBytesPair {
            name: "org.apache.hadoop.hbase.filter.BinaryComparator".into(),
            value: value.encode_to_vec().into(),
        };
        let condition = proto::Condition {
            row: expected.row.into(),
            family: expected.family.into(),
            qualifier: expected.qualifier.into(),
            compare_type: EQUAL,
            comparator,
        };
        multi::run_if(&self.regions, &condition, &batch.actions(), self.timeout).await
    }

    /// Adds one to a counter, and returns the timestamp that the server gave the new cell.
    ///
    /// That is the server's time, or one more than the old cell's if that is later. The counter is
    /// logged but not synced: a sync without `FSYNC_WAL` could stand in for one that others asked for.
    pub async fn tick(&self, row: &[u8], family: &[u8], qualifier: &[u8]) -> Result<i64, Error> {
        let mut batch = Mutations::default();
        batch.put(row, family, SERVER_TIME).cell(qualifier, &1_i64.to_be_bytes());
        let mut actions = batch.actions();
        for action in &mut actions {
            action.request.mutation =
                Some(proto::Mutation { kind: INCREMENT, durability: ASYNC_WAL, cell_count: 1 });
        }
        let row = multi::run(&self.regions, &actions, self.timeout).await.pop().transpose()?;
        let timestamp = row.flatten().and_then(|row| Some(row.cells().next()?.timestamp));
        timestamp.ok_or_else(|| Error::Protocol("an increment returned no cell".into()))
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
