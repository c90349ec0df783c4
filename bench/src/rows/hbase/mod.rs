//! Saltline on Apache HBase.

mod clients;
mod gateway;

use super::Group;

pub const GROUPS: &[Group] = &[
    Group {
        rows: &["client-write", "client-write-cpu", "client-scan", "client-scan-cpu"],
        run: clients::run,
    },
    Group {
        rows: &["hbase-ingest", "hbase-cores", "hbase-query", "hbase-disk", "hbase-spread"],
        run: gateway::run,
    },
];
