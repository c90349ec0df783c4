//! Faults against a real gateway and real senders, with a ledger of what was acknowledged.
//!
//! A run is made of sites, each a gateway and its clients that start on empty disks. That keeps every
//! comparison complete and cheap, and has faults hit first starts too.

mod check;
pub mod cluster;
pub mod device;
mod disk;
mod fleet;
mod host;
mod inject;
mod interrupt;
mod ledger;
mod messages;
mod operations;
mod plain;
mod reader;
mod site;
mod stamps;
mod stats;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;

use self::check::Allowed;
use self::interrupt::{is_interrupted, unmount_before_exit};
use self::site::{IgnoredSyncs, Setup, Site};
use self::stats::{Kind, Stats};
use crate::base::build::compile_library;
use crate::config::Config;

const FAULTS_PER_SITE: u64 = 20;

#[derive(clap::Args)]
pub struct Chaos {
    /// Decides the faults and the points, but not how threads interleave. Site N uses this plus N
    #[arg(long)]
    seed: u64,
    /// How many faults must take effect
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    faults: u64,
    /// Sites that run at once. Each waits most of the time
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Inject only these kinds of faults
    #[arg(long, value_enum, value_name = "KINDS", value_delimiter = ',')]
    only: Vec<Kind>,
    /// Run the other sites even after one has failed
    #[arg(long)]
    keep_going: bool,
    /// Have the disks ignore these syncs, to see the run fail
    #[arg(long, value_enum, value_name = "SYNCS")]
    ignore_syncs: Option<IgnoredSyncs>,
}

pub fn run(config: &Config, options: &Chaos) -> Result<()> {
    let (program, tools, started) = (config.gateway_program()?, config.scratch()?, Instant::now());
    let clock_library = compile_library(tools.path(), host::CLOCK_LIBRARY)?;
    let setup = Setup {
        program: program.into(),
        clock_library,
        ignored_syncs: options.ignore_syncs,
        only: options.only.clone(),
    };
    unmount_before_exit()?;
    let (next_site, total, failures) =
        (AtomicU64::new(0), Mutex::new(Stats::default()), AtomicU64::new(0));
    let work = || {
        while failures.load(Ordering::Relaxed) == 0 || (options.keep_going && !is_interrupted()) {
            let site = next_site.fetch_add(1, Ordering::Relaxed);
            let faults = options.faults.saturating_sub(site * FAULTS_PER_SITE).min(FAULTS_PER_SITE);
            if faults == 0 {
                break;
            }
            let seed = options.seed.wrapping_add(site);
            match run_site(config, &setup, seed, faults) {
                Ok(stats) => {
                    let mut total = total.lock();
                    total.add(&stats);
                    eprintln!("{} faults after {:.0?}", total.faults(), started.elapsed());
                }
                Err(error) => {
                    eprintln!("the site of seed {seed} failed: {error:#}");
                    failures.fetch_add(1, Ordering::Relaxed);
                }
            }
        }
    };
    thread::scope(|scope| (0..options.jobs).for_each(|_| _ = scope.spawn(work)));
    println!("{}", total.lock());
    let failures = failures.into_inner();
    ensure!(failures == 0, "{failures} sites of the run of seed {} failed", options.seed);
    println!("seed {}: nothing else was lost, and nothing was changed or doubled", options.seed);
    Ok(())
}

fn run_site(config: &Config, setup: &Setup, seed: u64, faults: u64) -> Result<Stats> {
    let mut folder = config.scratch()?;
    let mut site = Site::new(folder.path(), setup, Rng::with_seed(seed))?;
    let outcome = inject_all(&mut site, faults);
    if outcome.is_err() && !is_interrupted() {
        folder.disable_cleanup(true);
        fs::write(folder.path().join("story.txt"), site.stats.events.join("\n") + "\n")?;
        site.gateway.export()?;
        site.devices.iter().try_for_each(|device| device.host.export())?;
        return outcome.with_context(|| format!("see {}", folder.path().display()));
    }
    outcome
}

fn inject_all(site: &mut Site<'_>, faults: u64) -> Result<Stats> {
    while site.stats.faults() < faults {
        ensure!(!is_interrupted(), "interrupted");
        site.inject(faults - site.stats.faults())?;
        // Otherwise the next fault hits what this one has left.
        if site.random.u8(..4) == 0 {
            site.check(Allowed::None)?;
        }
    }
    site.check(Allowed::None)?;
    site.stats.points = site.ledgers().map(|ledger| ledger.acknowledged_points).sum();
    site.stats.extras = site.plain.iter().map(|plain| plain.extras.len() as u64).sum();
    site.stats.deletes =
        site.plain.iter().map(|plain| plain.deletes).sum::<u64>() + site.fleet.deletes;
    site.messages.add_counts(&mut site.stats);
    ensure!(site.stats.points > 0 || faults < FAULTS_PER_SITE, "nothing was acknowledged");
    Ok(std::mem::take(&mut site.stats))
}
