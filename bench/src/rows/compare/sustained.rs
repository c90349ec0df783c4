//! Ingest that lasts through many checkpoints and merges. Every server gets the same time.

use anyhow::Result;
use itertools::Itertools;

use super::real_data;
use crate::dataset::NYC;
use crate::lab::Lab;
use crate::load::{lines, sdk};
use crate::replay::Replay;
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::report::figure::count;
use crate::rows::{Study, excuse_peer};
use crate::script::Script;
use crate::servers::database::{Kind, Schema};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{Timing, Workload};

pub fn regular(study: &mut Study) -> Result<()> {
    let (lab, workload) = (study.lab, study.lab.day());
    let mut ingest = ingest_row("lines", &workload, "");
    let mut sdk =
        Row::new("sdk", "SDK end to end, disk spool on; peers by line protocol", "points/s");
    for run in 0..lab.runs(3) {
        for kind in Kind::of_run(lab, run) {
            store(study, kind, &workload, &mut ingest)?;
        }
        if study.wants(&sdk.name) {
            through_sdk(lab, &workload, &mut sdk)?;
        }
    }
    set_targets(&mut ingest);
    sdk.entries.extend(ingest.entries.iter().filter(|entry| entry.contender != SALTLINE).cloned());
    sdk.compare_with_best(SALTLINE, AtLeast(2.0));
    let memory = memory_of(&ingest);
    study.add([ingest, sdk, memory]);
    Ok(())
}

pub fn jittered(study: &mut Study) -> Result<()> {
    let workload = Workload { timing: Timing::Jittered, ..study.lab.day() };
    let row = ingest_row("lines-jitter", &workload, ", nanosecond times with 10 ms of jitter");
    store_in_each(study, Some(workload), row)
}

pub fn real(study: &mut Study) -> Result<()> {
    let fleet = study.lab.day();
    let mut row = ingest_row("lines-real", &fleet, ", NYC's values");
    let data = real_data::read(study.lab, &NYC, &mut row)?;
    store_in_each(study, data.map(|data| Replay::new(data, fleet)), row)
}

fn ingest_row(name: &str, fleet: &Workload, detail: &str) -> Row {
    let devices = count(fleet.devices.into());
    Row::new(
        name,
        format!("Line protocol, {devices} devices, 5,000 lines a request{detail}"),
        "points/s",
    )
}

fn set_targets(row: &mut Row) {
    row.compare(SALTLINE, AtLeast(3.0), Kind::Victoria.name());
    row.compare(SALTLINE, AtLeast(1.0), Kind::QuestDb.name());
}

fn store_in_each(study: &mut Study, script: Option<impl Script>, mut row: Row) -> Result<()> {
    if let Some(script) = script {
        for (_, kind) in (0..study.lab.runs(1)).cartesian_product(Kind::ALL) {
            store(study, kind, &script, &mut row)?;
        }
    }
    set_targets(&mut row);
    study.add([row]);
    Ok(())
}

fn store(study: &mut Study, kind: Kind, script: &impl Script, row: &mut Row) -> Result<()> {
    let lab = study.lab;
    let result = kind.about(lab).and_then(|about| {
        study.report.introduce(&about);
        let mut database = kind.start(lab, &Schema::of(script))?;
        let ((outcome, upkeep), usage) = database.process().measure(|| {
            let outcome = lines::send(&database.write_url(), script, lab.sustained()).unbroken()?;
            let upkeep = database.upkeep()?;
            database.settle()?;
            Ok((outcome, upkeep))
        })?;
        let closed = database.close(&outcome.of(script))?;
        row.record(kind.name(), outcome.rate()).usage(usage).note(closed.check + &upkeep);
        Ok(())
    });
    excuse_peer(kind.name(), result, [row])
}

fn through_sdk(lab: &Lab, workload: &Workload, row: &mut Row) -> Result<()> {
    let (gateway, spool) = (Gateway::start(lab)?, lab.scratch()?);
    let send = || sdk::send(gateway.endpoint.mqtt, spool.path(), workload, lab.sustained());
    gateway.record_rate(workload, send, SALTLINE, row)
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
