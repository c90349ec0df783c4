//! A gateway on a table of its own, and what loading it costs.

use std::fs;

use anyhow::{Result, ensure};
use saltline_engine::hbase::Location;

use crate::base::process::disk_bytes;
use crate::config::Config;
use crate::load::{Outcome, Schedule, lines};
use crate::servers::gateway::Gateway;
use crate::servers::hbase::HBase;
use crate::workload::Workload;

pub struct Store<'a> {
    pub gateway: Gateway,
    pub location: Location,
    server: &'a HBase,
}

pub struct Cost {
    pub outcome: Outcome,
    /// Points for each CPU second. The server's include its flush.
    pub of_server: f64,
    pub of_gateway: f64,
}

impl<'a> Store<'a> {
    /// `table` may have options after it.
    pub fn open(config: &Config, server: &'a HBase, table: &str) -> Result<Self> {
        let gateway =
            Gateway::start_with(config, |serve| _ = serve.args(["--engine", &server.url(table)]))?;
        Ok(Self { gateway, location: server.location(table)?, server })
    }

    pub fn load(&self, workload: &Workload, schedule: Schedule) -> Result<Cost> {
        self.load_some(workload, &Vec::from_iter(0..workload.devices), schedule)
    }

    /// Sends line protocol flat out, and then has HBase write its memory to files.
    pub fn load_some(
        &self,
        workload: &Workload,
        devices: &[u32],
        schedule: Schedule,
    ) -> Result<Cost> {
        let (url, cpu_before) = (self.gateway.endpoint.write_url(), self.server.cpu_seconds()?);
        let (outcome, usage) =
            self.gateway.process.measure(|| lines::send_some(&url, workload, devices, schedule))?;
        for table in [&self.location.points, &self.location.catalog] {
            self.server.runtime.block_on(self.server.client.admin().flush(table))?;
        }
        // /proc counts in hundredths of a second, which a tiny run may not reach.
        let rate = |seconds: f64| outcome.points() as f64 / seconds.max(0.01);
        let (of_server, of_gateway) =
            (rate(self.server.cpu_seconds()? - cpu_before), rate(usage.cpu_seconds));
        Ok(Cost { outcome, of_server, of_gateway })
    }

    /// Of both tables after a major compaction. That ends their use.
    pub fn into_bytes(self) -> Result<u64> {
        let (admin, mut bytes) = (self.server.client.admin(), 0);
        drop(self.gateway);
        for table in [&self.location.points, &self.location.catalog] {
            self.server.runtime.block_on(async {
                admin.flush(table).await?;
                admin.major_compact(table).await?;
                // Closing a region clears away the files that its compaction replaced.
                admin.disable_table(table).await
            })?;
            for region in fs::read_dir(self.server.table_folder(table))? {
                let region = region?.path();
                for family in
                    ["c", "d"].map(|name| region.join(name)).iter().filter(|it| it.exists())
                {
                    ensure!(
                        fs::read_dir(family)?.count() <= 1,
                        "{} was not compacted",
                        family.display()
                    );
                    bytes += disk_bytes(family)?;
                }
            }
        }
        Ok(bytes)
    }
}
