//! The processes, and what is done to them. A fault counts only if it has taken effect.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use rustix::process::Signal;
use saltline_engine::hbase::Location;

use crate::base::http;
use crate::chaos::check::eventually;
use crate::config::Config;
use crate::servers::gateway::Gateway;
use crate::servers::hbase::HBase;

/// The shape of the cluster. It gives a silent server up after 8 s, where HBase's default is 90.
const OPTIONS: [&str; 6] =
    ["--servers", "2", "--hdfs", "2", "--set", "zookeeper.session.timeout=8000"];
const PAUSE_MS: std::ops::Range<u64> = 300..3_000;
const AWAKE_FOR: Duration = Duration::from_secs(3);
const RECOVERY_MAX: Duration = Duration::from_secs(300);
const ADMIN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Kind {
    Split,
    Move,
    PauseGateway,
    KillGateway,
    PauseServer,
    PauseDataNode,
    KillDataNode,
    KillServer,
    /// A pause that lasts until its regions have gone to the other server. It then wakes up with stale state.
    OustServer,
}

/// How often each is tried, in a hundred. The last three take ten times as long as the others.
const SHARES: [(Kind, usize); 9] = [
    (Kind::Split, 8),
    (Kind::Move, 16),
    (Kind::PauseGateway, 16),
    (Kind::KillGateway, 24),
    (Kind::PauseServer, 18),
    (Kind::PauseDataNode, 12),
    (Kind::KillDataNode, 2),
    (Kind::KillServer, 3),
    (Kind::OustServer, 1),
];

impl Kind {
    /// One of each, and then any, without end.
    pub fn sequence(only: &[Self], mut random: Rng) -> impl Iterator<Item = Self> {
        let allowed = SHARES.into_iter().filter(|(kind, _)| only.is_empty() || only.contains(kind));
        let pool = Vec::from_iter(allowed.clone().flat_map(|(kind, share)| vec![kind; share]));
        allowed
            .map(|(kind, _)| kind)
            .chain(std::iter::from_fn(move || random.choice(&pool).copied()))
    }
}

pub struct Cluster {
    pub gateways: [Gateway; 2],
    hbase: HBase,
    location: Location,
    random: Rng,
}

impl Cluster {
    pub fn start(config: &Config, table_options: &str, random: Rng) -> Result<Self> {
        let (hbase, table) =
            (HBase::start_with(config, &OPTIONS)?, format!("chaos?{table_options}"));
        let gateway = || {
            Gateway::start_with(config, |serve| {
                _ = serve.args(["--engine", &hbase.url(&table), "--max-future", "2d"])
            })
        };
        Ok(Self {
            gateways: [gateway()?, gateway()?],
            location: hbase.location(&table)?,
            hbase,
            random,
        })
    }

    /// Faults of a region or a region server hit the one that has `key`.
    pub fn inject(&mut self, kind: Kind, key: &[u8]) -> Result<bool> {
        let (which, pause) =
            (self.random.usize(..2), Duration::from_millis(self.random.u64(PAUSE_MS)));
        let (admin, table) =
            (self.hbase.client.admin().with_timeout(ADMIN_TIMEOUT), &self.location.points);
        let (server, data_node) = (self.server_of(key)?, format!("datanode-{}", which + 1));
        match kind {
            Kind::Split => return Ok(self.hbase.runtime.block_on(admin.split(table, key)).is_ok()),
            Kind::Move => {
                return Ok(self.hbase.runtime.block_on(admin.move_away(table, key)).is_ok());
            }
            Kind::PauseGateway => {
                self.gateways[which].process.signal(Signal::STOP)?;
                sleep(pause);
                self.gateways[which].process.signal(Signal::CONT)?;
            }
            Kind::KillGateway => eventually(|| self.gateways[which].restart())?,
            Kind::PauseServer | Kind::PauseDataNode => {
                let name = if kind == Kind::PauseServer { server } else { data_node };
                if self.hbase.signal(&name, Signal::STOP).is_err() {
                    return self.heal().map(|()| false);
                }
                sleep(pause);
                self.hbase.signal(&name, Signal::CONT)?;
            }
            Kind::KillDataNode | Kind::KillServer => {
                let name = if kind == Kind::KillServer { server } else { data_node };
                let was_running = self.hbase.signal(&name, Signal::KILL).is_ok();
                sleep(pause);
                return self.heal().map(|()| was_running);
            }
            Kind::OustServer => {
                self.heal()?;
                let server = self.server_of(key)?;
                self.hbase.signal(&server, Signal::STOP)?;
                let moved = self.until("the paused server's region is served by the other", |it| {
                    ensure!(it.server_of(key)? != server, "it has not moved");
                    Ok(())
                });
                self.hbase.signal(&server, Signal::CONT)?;
                moved?;
                // It finds its session gone and aborts, but that may hang.
                sleep(AWAKE_FOR);
                let _ = self.hbase.signal(&server, Signal::KILL);
                self.heal()?;
            }
        }
        Ok(true)
    }

    /// Starts what has ended, and waits until every region is served and both region servers are in the cluster.
    pub fn heal(&self) -> Result<()> {
        self.until("the cluster recovers", |it| {
            it.hbase.revive()?;
            let Location { points, catalog, .. } = &it.location;
            it.hbase.runtime.block_on(async {
                for name in [points, catalog] {
                    let table = it.hbase.client.table(name).with_timeout(Duration::ZERO);
                    let regions = table.regions().await?;
                    let keys = Vec::from_iter(
                        regions.iter().map(|it| [&it.start_key()[..], &[0]].concat().into()),
                    );
                    table.get(b"d", &keys).await?;
                }
                let servers = it.hbase.client.admin().server_settings().await?;
                ensure!(
                    servers.iter().filter(|it| it.settings.is_ok()).count() >= 2,
                    "a region server is missing"
                );
                anyhow::Ok(())
            })?;
            it.gateways.iter().try_for_each(|it| {
                http::get(&http::url(it.endpoint.http, "/readyz", &[])).map(drop)
            })
        })
    }

    fn until(&self, what: &str, attempt: impl Fn(&Self) -> Result<()>) -> Result<()> {
        let started = Instant::now();
        loop {
            match attempt(self) {
                Err(_) if started.elapsed() < RECOVERY_MAX => sleep(Duration::from_millis(500)),
                outcome => return outcome.with_context(|| format!("waited in vain until {what}")),
            }
        }
    }

    fn server_of(&self, key: &[u8]) -> Result<String> {
        let regions = self
            .hbase
            .runtime
            .block_on(self.hbase.client.table(&self.location.points).regions())?;
        let region =
            regions.iter().rfind(|region| region.start_key()[..] <= *key).context("no region")?;
        Ok(self.hbase.server_name(&region.server))
    }
}
