//! Which server holds a row: a cache over `hbase:meta`.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;

use crate::cluster::Cluster;
use crate::connection::Service;
use crate::retry::Retry;
use crate::{Address, Error, Remedy, Row, TableName, proto};

/// A lookup also brings the regions before the one that was asked for.
const REGIONS_PER_LOOKUP: u32 = 32;
const BY_FULL_NAME: i32 = 1;

/// A range of a table's rows, and the server that held it when it was looked up.
#[derive(Debug)]
pub struct Region {
    /// The server.
    pub server: Address,
    pub(crate) name: Bytes,
    pub(crate) info: proto::RegionInfo,
}

/// A position in a table's key space.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Position<'a> {
    At(&'a [u8]),
    /// Just below the key, or the table's end if the key is empty.
    Before(&'a [u8]),
}

impl Region {
    /// The first row key. It is empty in a table's first region.
    pub fn start_key(&self) -> &Bytes {
        &self.info.start_key
    }

    /// The next region's first row key. It is empty in a table's last region.
    pub fn end_key(&self) -> &Bytes {
        &self.info.end_key
    }

    pub(crate) fn holds(&self, position: Position) -> bool {
        let (start, end) = (&self.start_key()[..], &self.end_key()[..]);
        match position {
            Position::At(key) => start <= key && (end.is_empty() || key < end),
            Position::Before([]) => end.is_empty(),
            Position::Before(key) => start < key && (end.is_empty() || key <= end),
        }
    }

    pub(crate) fn specifier(&self) -> proto::RegionSpecifier {
        proto::RegionSpecifier { kind: BY_FULL_NAME, value: self.name.clone() }
    }

    /// The region that a row of `hbase:meta` describes, unless it is unassigned or has been split.
    fn from_meta(row: &Row) -> Option<Self> {
        let info =
            proto::RegionInfo::decode(row.value(b"regioninfo")?.strip_prefix(b"PBUF")?).ok()?;
        let server = str::from_utf8(row.value(b"server")?).ok()?.parse().ok()?;
        (!info.split && !info.offline).then(|| Self {
            server,
            name: Bytes::copy_from_slice(row.key()),
            info,
        })
    }
}

/// The known regions of one table.
pub(crate) struct Regions {
    pub cluster: Arc<Cluster>,
    table: TableName,
    /// No two of them overlap.
    by_start_key: Mutex<BTreeMap<Bytes, Arc<Region>>>,
    /// Held during a lookup, so that callers who miss together share its result.
    lookup: tokio::sync::Mutex<()>,
}

impl Regions {
    pub fn new(cluster: &Arc<Cluster>, table: &TableName) -> Self {
        Self {
            cluster: cluster.clone(),
            table: table.clone(),
            by_start_key: Mutex::default(),
            lookup: tokio::sync::Mutex::default(),
        }
    }

    pub fn cached(&self, position: Position) -> Option<Arc<Region>> {
        let below = match position {
            Position::At(key) => Included(key),
            Position::Before([]) => Unbounded,
            Position::Before(key) => Excluded(key),
        };
        let regions = self.by_start_key.lock();
        let (_, region) = regions.range::<[u8], _>((Unbounded, below)).next_back()?;
        region.holds(position).then(|| region.clone())
    }

    pub async fn locate(
        &self,
        position: Position<'_>,
        limit: Duration,
    ) -> Result<Arc<Region>, Error> {
        if let Some(region) = self.cached(position) {
            return Ok(region);
        }
        let unassigned = || Error::Unassigned(format!("a region of {}", self.table));
        let _lookup =
            tokio::time::timeout(limit, self.lookup.lock()).await.map_err(|_| unassigned())?;
        if let Some(region) = self.cached(position) {
            return Ok(region);
        }
        let rows = self.read_meta(position, limit).await;
        let rows = rows.inspect_err(|_| self.cluster.forget_meta_server())?;
        if rows.is_empty() {
            return Err(Error::NoSuchTable(self.table.to_string()));
        }
        rows.iter().rev().filter_map(Region::from_meta).for_each(|region| self.insert(region));
        self.cached(position).ok_or_else(unassigned)
    }

    /// Forgets whatever `error`, which a call to `region` met, has put in doubt.
    pub fn invalidate(&self, region: &Region, error: &Error) {
        let mut regions = self.by_start_key.lock();
        if let Error::Unreachable { server, .. } = error {
            regions.retain(|_, region| region.server != *server);
        } else if error.remedy() == Remedy::Relocate {
            regions.remove(region.start_key());
        }
    }

    /// All regions as `hbase:meta` has them now, in key order.
    pub async fn reload(&self, timeout: Duration) -> Result<Vec<Arc<Region>>, Error> {
        self.by_start_key.lock().clear();
        let (mut found, mut retry) = (Vec::new(), Retry::within(timeout));
        // Backwards, since each lookup brings the regions before it too.
        let mut end = Bytes::new();
        while found.is_empty() || !end.is_empty() {
            match self.locate(Position::Before(&end), retry.call_timeout()).await {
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

    fn insert(&self, region: Region) {
        let mut regions = self.by_start_key.lock();
        let below_end =
            if region.end_key().is_empty() { Unbounded } else { Excluded(&region.end_key()[..]) };
        while let Some((start, old)) = regions.range::<[u8], _>((Unbounded, below_end)).next_back()
            && (old.end_key().is_empty() || old.end_key() > region.start_key())
        {
            let start = start.clone();
            regions.remove(&start);
        }
        regions.insert(region.start_key().clone(), region.into());
    }

    /// The rows of `hbase:meta` at and before `position`, nearest first. Their keys are `table,start key,id`.
    async fn read_meta(&self, position: Position<'_>, limit: Duration) -> Result<Vec<Row>, Error> {
        let table = self.table.to_string();
        let start_row = match position {
            Position::Before([]) => [table.as_bytes(), b" ,,"].concat(),
            Position::At(key) | Position::Before(key) => {
                [table.as_bytes(), b",", key, b",99999999999999"].concat()
            }
        };
        let request = proto::ScanRequest {
            region: Some(proto::RegionSpecifier {
                kind: BY_FULL_NAME,
                value: "hbase:meta,,1".into(),
            }),
            scan: Some(proto::Scan {
                columns: vec![proto::Column { family: "info".into(), qualifiers: Vec::new() }],
                start_row: start_row.into(),
                stop_row: format!("{table},,").into(),
                include_start_row: true,
                include_stop_row: true,
                reversed: true,
                time_range: None,
                cache_blocks: true,
                max_result_size: 16 << 20,
            }),
            number_of_rows: REGIONS_PER_LOOKUP,
            close_scanner: true,
            ..Default::default()
        };
        let server = self.cluster.meta_server(limit).await?;
        let connection = self.cluster.connection(&server, Service::DATA);
        let (page, mut cells): (proto::ScanResponse, _) =
            connection.call("Scan", &request, &[], limit).await?;
        page.cells_per_result
            .iter()
            .filter_map(|&count| Row::take(&mut cells, count).transpose())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_region_evicts_those_it_overlaps() {
        let regions = Regions::new(&Cluster::default().into(), &"t".parse().unwrap());
        let insert = |start: &'static str, end: &'static str| {
            let info = proto::RegionInfo {
                start_key: start.into(),
                end_key: end.into(),
                ..Default::default()
            };
            regions.insert(Region {
                server: "h:1".parse().unwrap(),
                name: format!("{start}-{end}").into(),
                info,
            });
        };
        let found = |position| {
            regions.cached(position).map(|region| region.name.clone()).unwrap_or_default()
        };

        [("", "c"), ("c", "f"), ("f", "k"), ("k", "")]
            .into_iter()
            .for_each(|(start, end)| insert(start, end));
        assert_eq!(found(Position::At(b"c")), "c-f");
        assert_eq!(found(Position::Before(b"c")), "-c");
        assert_eq!(found(Position::Before(b"")), "k-");

        insert("d", "k");
        assert_eq!(found(Position::At(b"c")), "");
        assert_eq!(found(Position::At(b"g")), "d-k");
        assert_eq!(found(Position::At(b"b")), "-c");
        assert_eq!(found(Position::At(b"k")), "k-");
    }
}
