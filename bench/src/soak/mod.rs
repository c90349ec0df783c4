//! A steady load for a long time with retention on, to see whether anything in the gateway grows.

mod flatness;
mod fleet;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::flatness::Gauge;
use self::fleet::Fleet;
use crate::base::process::disk_bytes;
use crate::config::Config;
use crate::servers::gateway::Gateway;

const MIB: f64 = (1 << 20) as f64;

#[derive(clap::Args)]
pub struct Soak {
    /// How long to run. The retention is a tenth of it
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=10_080))]
    minutes: u64,
}

/// Fails if a value is wrong or a gauge grows.
pub fn run(config: &Config, options: &Soak) -> Result<()> {
    let length = Duration::from_secs(options.minutes * 60);
    let retention = length / 10;
    let gateway = Gateway::start_with(config, |command| {
        command.args(["--retention", &format!("{}s", retention.as_secs())]);
        // The reject log fills in about one retention period.
        command.args(["--max-rejects", &format!("{}KiB", retention.as_secs())]);
    })?;
    let spool = config.scratch()?;
    let mut fleet = Fleet::connect(gateway.endpoint, spool.path(), retention)?;
    let mut gauges = [
        Gauge::new("memory, MiB", 0.05),
        Gauge::new("its heap, MiB", 0.05),
        Gauge::new("disk, MiB", 0.1),
        Gauge::new("files", 0.05),
    ];

    let started = Instant::now();
    let mut reported_minute = 0;
    for second in 1..=length.as_secs() {
        fleet.step().with_context(|| format!("after {:.0?}", started.elapsed()))?;
        // Steps that a busy machine has delayed are made up for, so that every third gets the same load.
        sleep(Duration::from_secs(second).saturating_sub(started.elapsed()));
        // A file can vanish while the folder is measured.
        let Ok(disk) = disk_bytes(&gateway.data_folder()) else { continue };
        let process = &gateway.process;
        let readings = [
            process.resident_mib()?,
            process.anonymous_mib()?,
            disk as f64 / MIB,
            process.open_files()? as f64,
        ];
        let progress = second as f64 / length.as_secs_f64();
        gauges.iter_mut().zip(readings).for_each(|(gauge, value)| gauge.record(progress, value));
        let minute = started.elapsed().as_secs() / 60;
        if std::mem::replace(&mut reported_minute, minute) < minute {
            let [memory, heap, disk, files] = readings;
            eprintln!(
                "minute {minute}: memory {memory:.1} MiB, heap {heap:.1}, disk {disk:.2} MiB, {files} files"
            );
        }
    }
    fleet.check_all()?;

    println!("{} minutes, retention {retention:?}: {fleet}", options.minutes);
    println!("gateway CPU: {:.0} s", gateway.process.cpu_seconds()?);
    println!("{}", Gauge::HEADER);
    gauges.iter().for_each(|gauge| println!("{gauge}"));
    ensure!(gauges.iter().all(Gauge::is_flat), "the gateway grows under a steady load");
    Ok(())
}
