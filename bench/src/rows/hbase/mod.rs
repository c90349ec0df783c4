//! Saltline on Apache HBase.

mod clients;
mod layouts;
mod regions;
mod store;

use super::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment {
        rows: &["client-write", "client-write-cpu", "client-scan", "client-scan-cpu"],
        run: clients::run,
    },
    Experiment {
        rows: &["batch-rate", "batch-server", "batch-gateway", "batch-hour", "batch-disk"],
        run: layouts::batches,
    },
    Experiment {
        rows: &["single-rate", "single-server", "single-gateway", "single-disk", "hbase-spread"],
        run: layouts::single_points,
    },
    Experiment { rows: &["regions-written", "regions-server"], run: regions::run },
];
