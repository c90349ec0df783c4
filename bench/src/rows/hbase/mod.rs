//! Saltline on Apache HBase.

mod clients;
mod gateway;

use super::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment {
        rows: &["client-write", "client-write-cpu", "client-scan", "client-scan-cpu"],
        run: clients::run,
    },
    Experiment {
        rows: &["hbase-ingest", "hbase-cores", "hbase-query", "hbase-disk", "hbase-spread"],
        run: gateway::run,
    },
];
