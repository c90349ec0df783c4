//! Ingest that lasts through many checkpoints and merges. Every server gets the same time.

use anyhow::Result;

use super::{JITTER, REAL, real_data};
use crate::lab::Lab;
use crate::load::{lines, sdk};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::report::figure::count;
use crate::rows::{Study, excuse_peer};
use crate::script::Script;
use crate::servers::database::{Kind, Schema};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{Timing, Workload};

pub fn regular(study: &mut Study) -> Result<()> {
    let [lines, sdk] = measure(study, Ok(study.lab.day()), 3, "", "")?;
    let memory = memory_of(&lines);
    study.add([lines, sdk, memory]);
    Ok(())
}

pub fn jittered(study: &mut Study) -> Result<()> {
    let workload = Workload { timing: Timing::Jittered, ..study.lab.day() };
    measure(study, Ok(workload), 1, "-jitter", JITTER).map(|rows| study.add(rows))
}

pub fn real(study: &mut Study) -> Result<()> {
    measure(study, real_data::fleet(study.lab)?, 1, "-real", REAL).map(|rows| study.add(rows))
}

/// The rows for line protocol and for the SDK. Without a script they are not run.
fn measure(
    study: &mut Study,
    script: Result<impl Script>,
    runs: u32,
    suffix: &str,
    detail: &str,
) -> Result<[Row; 2]> {
    let (lab, devices) = (study.lab, count(study.lab.day().devices.into()));
    let [mut lines, mut sdk] = [
        ("lines", format!("Line protocol, {devices} devices, 5,000 lines a request{detail}")),
        ("sdk", format!("SDK end to end, disk spool on{detail}; peers by line protocol")),
    ]
    .map(|(name, work)| Row::new(&format!("{name}{suffix}"), work, "points/s"));
    match script {
        Ok(script) => {
            for run in 0..lab.runs(runs) {
                for kind in Kind::LOADED.into_iter().filter(|kind| kind.takes_part(lab, run)) {
                    excuse_peer(
                        kind.name(),
                        store(study, kind, &script, &mut lines),
                        [&mut lines],
                    )?;
                }
                if study.wants(&sdk.name) {
                    through_sdk(lab, &script, &mut sdk)?;
                }
            }
        }
        Err(cause) => {
            [&mut lines, &mut sdk].iter_mut().for_each(|row| row.not_run(SALTLINE, &cause))
        }
    }
    lines.compare(SALTLINE, AtLeast(3.0), Kind::Victoria.name());
    lines.compare(SALTLINE, AtLeast(1.0), Kind::QuestDb.name());
    sdk.entries.extend(lines.entries.iter().filter(|entry| entry.contender != SALTLINE).cloned());
    sdk.compare_with_best(SALTLINE, AtLeast(2.0));
    Ok([lines, sdk])
}

fn store(study: &mut Study, kind: Kind, script: &impl Script, row: &mut Row) -> Result<()> {
    let mut database = study.start(kind, &Schema::of(script))?;
    let ((outcome, upkeep), usage) = database.process().measure(|| {
        database
            .finish(lines::send(&database.write_url(), script, study.lab.sustained()).unbroken()?)
    })?;
    let check = database.close(&outcome.of(script))?.check;
    row.record(kind.name(), outcome.rate()).usage(usage).note(format!("{check}; {upkeep}"));
    Ok(())
}

fn through_sdk(lab: &Lab, script: &impl Script, row: &mut Row) -> Result<()> {
    let (gateway, spool) = (Gateway::start(lab)?, lab.scratch()?);
    let send = || sdk::send(gateway.endpoint.mqtt, spool.path(), script, lab.sustained());
    gateway.record_rate(script, send, SALTLINE, row)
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
