//! Faults against HBase on HDFS, with two region servers, two data nodes and two gateways, under a steady load.

mod faults;
mod senders;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use itertools::Itertools;
use parking_lot::FairMutex;

use self::faults::{Cluster, Kind};
use self::senders::Sender;
use super::interrupt::{is_interrupted, unmount_before_exit};
use crate::config::Config;

const FAULTS_PER_CHECK: u64 = 10;
const STEP_PAUSE: Duration = Duration::from_millis(60);

#[derive(clap::Args)]
pub struct Options {
    /// Decides the faults and the points, but not how threads interleave
    #[arg(long)]
    seed: u64,
    /// How many faults must take effect. The first are one of each kind
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    faults: u64,
    /// Inject only these kinds of faults
    #[arg(long, value_enum, value_name = "KINDS", value_delimiter = ',')]
    only: Vec<Kind>,
    /// Options of the table's address
    #[arg(long, value_name = "OPTIONS", default_value = "regions=4")]
    table: String,
}

pub fn run(config: &Config, options: &Options) -> Result<()> {
    unmount_before_exit()?;
    let mut random = Rng::with_seed(options.seed);
    let (mut cluster, spools) =
        (Cluster::start(config, &options.table, random.fork())?, config.scratch()?);
    let gateways = cluster.gateways.each_ref().map(|gateway| gateway.endpoint);
    let senders = Sender::all(gateways, spools.path(), &mut random)?;
    let senders = senders.into_iter().map(FairMutex::new).collect_vec();
    let (is_over, started, mut counts) = (&AtomicBool::new(false), Instant::now(), BTreeMap::new());

    thread::scope(|scope| {
        for sender in &senders {
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    sender.lock().step();
                    sleep(STEP_PAUSE);
                }
            });
        }
        let mut inject_all = || {
            let mut kinds = Kind::sequence(&options.only, random.fork());
            for number in 1..=options.faults {
                let kind = loop {
                    ensure!(!is_interrupted(), "interrupted");
                    sleep(Duration::from_millis(random.u64(100..500)));
                    let kind = kinds.next().unwrap_or(Kind::KillGateway);
                    let key = senders[random.usize(..senders.len())].lock().any_key()?;
                    if cluster.inject(kind, &key)? {
                        break kind;
                    }
                };
                *counts.entry(kind).or_insert(0) += 1;
                eprintln!("{number}: {kind:?}, over after {:.0?}", started.elapsed());
                if number % FAULTS_PER_CHECK == 0 || number == options.faults {
                    cluster.heal()?;
                    senders.iter().try_for_each(|sender| sender.lock().check())?;
                }
            }
            Ok(())
        };
        let outcome = inject_all();
        is_over.store(true, Ordering::Relaxed);
        outcome
    })?;

    let totals = senders.iter().map(|sender| sender.lock().totals()).collect_vec();
    ensure!(totals.iter().all(|[points, ..]| *points > 0), "a sender had nothing acknowledged");
    let [points, deletes, failures] =
        [0, 1, 2].map(|at| totals.iter().map(|it| it[at]).sum::<u64>());
    counts.iter().for_each(|(kind, count)| println!("{count:5} {kind:?}"));
    println!(
        "{points} points and {deletes} deletes were acknowledged, and {failures} requests failed"
    );
    println!(
        "seed {}: nothing acknowledged was lost, and nothing was changed or doubled",
        options.seed
    );
    Ok(())
}
