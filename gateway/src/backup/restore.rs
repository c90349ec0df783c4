//! Making a data folder from a target.

use std::io::Write as _;
use std::path::Path;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::embedded::{self, Embedded, Restoring, Verified};
use saltline_engine::{Admin, Feed};

use super::Location;
use super::generation::{Generation, Stored};
use super::runs::ID_FILE;
use super::target::{CHANGES, GENERATIONS, Name, Target};
use crate::base::time::rfc3339;

const READS_IN_FLIGHT: usize = 8;

/// The run and the time of each, oldest first.
async fn generations(location: &Location) -> anyhow::Result<(Target, Vec<(u64, i64)>)> {
    let list = async {
        let target = Target::open(location, false, Default::default()).await?;
        target.list(GENERATIONS).await.map(|names| (target, names))
    };
    let (target, names) = list.await.with_context(|| format!("cannot read {location}"))?;
    let parts =
        |name| if let Name::Generation { run, time } = name { Some((run, time)) } else { None };
    let found = Vec::from_iter(names.into_iter().filter_map(parts));
    ensure!(
        !found.is_empty(),
        "there is no backup at {location}, or its first upload has not finished"
    );
    Ok((target, found))
}

pub async fn generation_times(location: &Location) -> anyhow::Result<Vec<i64>> {
    Ok(generations(location).await?.1.into_iter().map(|(_, time)| time).collect())
}

/// Restores the state `at` a time, or the latest. Also returns the time of the last change that it has.
///
/// It blocks on files, and so is for a runtime with nothing else to do.
pub async fn restore(
    location: &Location,
    at: Option<i64>,
    root: &Path,
    options: embedded::Options,
) -> anyhow::Result<(Verified, i64)> {
    let ((target, all), at) = (generations(location).await?, at.unwrap_or(i64::MAX));
    let &(run, time) = (all.iter().rfind(|(_, time)| *time <= at))
        .with_context(|| format!("the backup goes back only to {}", rfc3339(all[0].1)))?;
    let generation: Generation = target.get_json(Name::Generation { run, time }).await?;
    let restoring = Restoring::begin(root)?;
    let fetches = stream::iter(&generation.files).map(|file| fetch(&target, file, &restoring));
    fetches.buffer_unordered(READS_IN_FLIGHT).try_collect::<()>().await.with_context(|| {
        format!(
            "the generation of {} cannot be restored; --at a time before it tries an earlier one",
            rfc3339(time)
        )
    })?;
    writeln!(restoring.create(ID_FILE.as_ref())?, "{}", generation.store)?;

    let engine = Embedded::open(
        restoring.folder(),
        embedded::Options { min_free_bytes: Some(0), ..options },
    )
    .await?;
    let mut reached = time;
    let replayed = replay(&target, run, &generation, at, &engine, &mut reached).await;
    let closed = engine.close().await;
    replayed
        .with_context(|| format!("the backup is whole only up to --at {}", rfc3339(reached)))?;
    closed?;
    Ok((restoring.finish()?, reached))
}

async fn fetch(target: &Target, stored: &Stored, restoring: &Restoring) -> anyhow::Result<()> {
    let mut file = restoring.create(&stored.name)?;
    for part in stored.parts() {
        file.write_all(&target.get(part?).await?)?;
    }
    Ok(())
}

/// `reached` is moved to the time of each change.
async fn replay(
    target: &Target,
    run: u64,
    generation: &Generation,
    at: i64,
    engine: &Embedded,
    reached: &mut i64,
) -> anyhow::Result<()> {
    let end = match target.list(&format!("{CHANGES}/{run:010}")).await?.pop() {
        Some(Name::Changes { number, .. }) => number + 1,
        _ => 0,
    };
    let reads = stream::iter(generation.first_changes..end)
        .map(|number| target.get_sealed(Name::Changes { run, number }));
    let mut reads = reads.buffered(READS_IN_FLIGHT);
    while let Some(bytes) = reads.next().await {
        // What follows the very last change that is wanted need not be whole.
        if bytes.is_err() && *reached == at {
            break;
        }
        let bytes = bytes?;
        let (mut commits, mut is_past) = (Vec::new(), false);
        for change in Feed::read(&bytes) {
            let change = change?;
            is_past |= change.time > at;
            if !is_past && change.log > generation.last_log {
                commits.push(engine.replay(&change).await?);
                *reached = change.time.max(*reached);
            }
        }
        try_join_all(commits).await?;
        if is_past {
            break;
        }
    }
    Ok(())
}
