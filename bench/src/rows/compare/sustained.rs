//! Ingest that lasts through many checkpoints and merges. Every server gets the same time.

use anyhow::Result;

use crate::base::figure::count;
use crate::config::{Config, RUNS};
use crate::load::{lines, sdk};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::rows::{JITTER, REAL, Runner, tolerate_peer_failure};
use crate::servers::database::Schema;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::servers::kind::Kind;
use crate::workload::generator::Generator;
use crate::workload::{Timing, Workload};

/// The multiples of QuestDB's rate without sync that line protocol and the SDK are to reach.
struct Targets {
    lines: f64,
    sdk: f64,
}

pub fn regular(runner: &mut Runner) -> Result<()> {
    let targets = Targets { lines: 5.0, sdk: 2.0 };
    let [lines, sdk] = measure(runner, Ok(runner.config.day()), RUNS, targets, "", "")?;
    let memory = memory_of(&lines);
    runner.add([lines, sdk, memory]);
    Ok(())
}

pub fn jittered(runner: &mut Runner) -> Result<()> {
    let workload = Workload { timing: Timing::Jittered, ..runner.config.day() };
    let targets = Targets { lines: 1.0, sdk: 2.0 };
    measure(runner, Ok(workload), 1, targets, "-jitter", JITTER).map(|rows| runner.add(rows))
}

pub fn real(runner: &mut Runner) -> Result<()> {
    let targets = Targets { lines: 3.5, sdk: 4.0 };
    measure(runner, runner.config.real_fleet()?, RUNS, targets, "-real", REAL)
        .map(|rows| runner.add(rows))
}

/// The rows for line protocol and for the SDK. Without a generator they are not run.
fn measure(
    runner: &mut Runner,
    generator: Result<impl Generator>,
    runs: u32,
    targets: Targets,
    suffix: &str,
    detail: &str,
) -> Result<[Row; 2]> {
    let (config, devices) = (runner.config, count(runner.config.day().devices));
    let [mut lines, mut sdk] = [
        ("lines", format!("Line protocol, {devices} devices, 5,000 lines a request{detail}")),
        ("sdk", format!("SDK end to end, disk spool on{detail}; peers by line protocol")),
    ]
    .map(|(name, work)| Row::new(&format!("{name}{suffix}"), work, "points/s"));
    let has_memory_row = suffix.is_empty() && runner.wants("memory");
    let decides = |kind| match kind {
        Kind::Victoria => has_memory_row,
        kind => matches!(kind, Kind::Saltline | Kind::QuestDb),
    };
    match generator {
        Ok(generator) => {
            for run in 0..config.runs(runs) {
                for kind in
                    Kind::LOADED.into_iter().filter(|&kind| config.takes_part(run, decides(kind)))
                {
                    let result = store(runner, kind, &generator, &mut lines);
                    tolerate_peer_failure(kind.name(), result, [&mut lines])?;
                }
                if runner.wants(&sdk.name) {
                    through_sdk(config, &generator, &mut sdk)?;
                }
            }
        }
        Err(cause) => {
            [&mut lines, &mut sdk].iter_mut().for_each(|row| row.not_run(SALTLINE, &cause))
        }
    }
    lines.compare(SALTLINE, AtLeast(targets.lines), Kind::QuestDb.name());
    sdk.entries.extend(lines.entries.iter().filter(|entry| entry.contender != SALTLINE).cloned());
    sdk.compare(SALTLINE, AtLeast(targets.sdk), Kind::QuestDb.name());
    Ok([lines, sdk])
}

fn store(runner: &mut Runner, kind: Kind, generator: &impl Generator, row: &mut Row) -> Result<()> {
    let mut database = runner.start(kind, &Schema::of(generator))?;
    let send = || lines::send(&database.write_url(), generator, runner.config.sustained_batches());
    let ((outcome, background), usage) = database.process().measure(|| database.finish(send()?))?;
    let check = database.close(&outcome.of(generator))?.check;
    row.record(kind.name(), outcome.rate()).usage(usage).note(format!("{check}; {background}"));
    Ok(())
}

fn through_sdk(config: &Config, generator: &impl Generator, row: &mut Row) -> Result<()> {
    let (gateway, spool) = (Gateway::start(config)?, config.scratch()?);
    let send =
        || sdk::send(gateway.endpoint.mqtt, spool.path(), generator, config.sustained_batches());
    gateway.record_rate(generator, send, SALTLINE, row)
}

fn memory_of(ingest: &Row) -> Row {
    let mut memory = Row::new("memory", "Peak memory in the line-protocol run", "MiB");
    for entry in &ingest.entries {
        if entry.usage.is_empty() {
            memory.entry(&entry.contender).note(&entry.note);
        }
        entry.usage.iter().for_each(|usage| _ = memory.record(&entry.contender, usage.peak_mib));
    }
    memory.compare(SALTLINE, AtMost(1.0), Kind::Victoria.name());
    memory
}
