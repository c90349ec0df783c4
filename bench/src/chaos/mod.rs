//! Faults against a real gateway and real senders, with a ledger of what was acknowledged.
//!
//! A run is made of sites, each a gateway and four senders that start on empty disks. That keeps every
//! comparison complete and cheap, and has faults strike first starts too.

mod check;
pub mod device;
mod disk;
mod faults;
mod host;
mod ledger;
mod plain;
mod proxy;
mod site;
mod tally;

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};

use self::check::Excuse;
use self::site::Site;
use self::tally::Tally;
use crate::lab::{Lab, compile_library};

const FAULTS_PER_SITE: u64 = 20;
/// The longest with which the gateway erases every two seconds.
const RETENTION: Duration = Duration::from_secs(40);

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct Chaos {
    /// Decides the faults and the points, but not how threads interleave. Site N uses this plus N
    #[arg(long)]
    seed: u64,
    /// How many faults must strike
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    faults: u64,
    /// Sites that run at once
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Have the disks ignore these syncs, to see the run fail
    #[arg(long, value_enum, value_name = "SYNCS")]
    ignore_syncs: Option<Sabotage>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sabotage {
    Log,
    Spool,
    Folders,
}

/// Points are timed a day ahead, so that only a wrong clock could make them expire.
fn first_time() -> i64 {
    (jiff::Timestamp::now() + Duration::from_secs(86_400)).as_nanosecond() as i64
}

pub fn run(lab: &Lab, options: &Chaos) -> Result<()> {
    let (program, tools, started) = (lab.gateway_program()?, lab.scratch()?, Instant::now());
    let clock_library = compile_library(tools.path(), host::CLOCK_LIBRARY)?;
    unmount_before_exit()?;
    let (next_site, total, failures) =
        (AtomicU64::new(0), Mutex::new(Tally::default()), AtomicU64::new(0));
    let work = || {
        while failures.load(Ordering::Relaxed) == 0 {
            let site = next_site.fetch_add(1, Ordering::Relaxed);
            let faults = options.faults.saturating_sub(site * FAULTS_PER_SITE).min(FAULTS_PER_SITE);
            if faults == 0 {
                break;
            }
            let seed = options.seed.wrapping_add(site);
            match run_site(lab, program, &clock_library, options.ignore_syncs, seed, faults) {
                Ok(tally) => {
                    let mut total = total.lock();
                    total.add(&tally);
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
    ensure!(failures.into_inner() == 0, "the run of seed {} failed", options.seed);
    println!("{}", total.lock());
    println!("seed {}: nothing else was lost, and nothing was changed or doubled", options.seed);
    Ok(())
}

fn run_site(
    lab: &Lab,
    program: &Path,
    clock_library: &Path,
    sabotage: Option<Sabotage>,
    seed: u64,
    faults: u64,
) -> Result<Tally> {
    let mut folder = lab.scratch()?;
    let mut site =
        Site::new(folder.path(), program, clock_library, sabotage, Rng::with_seed(seed))?;
    let outcome = torment(&mut site, faults);
    if outcome.is_err() && !is_interrupted() {
        folder.disable_cleanup(true);
        fs::write(folder.path().join("story.txt"), site.tally.story.join("\n") + "\n")?;
        site.gateway.export()?;
        site.devices.iter().try_for_each(|device| device.host.export())?;
        return outcome.with_context(|| format!("see {}", folder.path().display()));
    }
    outcome
}

fn torment(site: &mut Site<'_>, faults: u64) -> Result<Tally> {
    while site.tally.faults() < faults {
        ensure!(!is_interrupted(), "interrupted");
        site.inject(faults - site.tally.faults())?;
        // Otherwise the next fault strikes what this one has left.
        if site.random.u8(..4) == 0 {
            site.check(Excuse::None)?;
        }
    }
    site.check(Excuse::None)?;
    let ledgers = site.devices.iter().map(|device| &device.ledger);
    let ledgers = ledgers.chain(site.plain.iter().map(|plain| &plain.ledger));
    site.tally.points = ledgers.map(|ledger| ledger.acknowledged_points).sum();
    site.tally.strays = site.plain.iter().map(|plain| plain.strays.len() as u64).sum();
    site.tally.deletes = site.plain.iter().map(|plain| plain.deletes).sum();
    ensure!(site.tally.points > 0 || faults < FAULTS_PER_SITE, "nothing was acknowledged");
    Ok(std::mem::take(&mut site.tally))
}

fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::Relaxed)
}

/// Makes Ctrl-C and SIGTERM end the sites in order.
fn unmount_before_exit() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate) = {
        let _inside = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
        });
        IS_INTERRUPTED.store(true, Ordering::Relaxed);
    });
    Ok(())
}
