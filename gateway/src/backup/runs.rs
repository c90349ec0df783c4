//! Who writes to a target. Only the newest run does, and of two that begin at once, only one can create its record.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use object_store::PutMode;
use serde::{Deserialize, Serialize};

use super::target::{Name, RUNS, Target};
use crate::base::time;

/// In the data folder.
pub const ID_FILE: &str = "backup-id";
pub const BEAT_EVERY: Duration = Duration::from_secs(5);
/// A run has ended once it is seen to be silent for this long. Its time alone says little after an outage.
const SILENCE_MAX: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
#[error(
    "it holds the backup of another data folder; to carry on from that, restore it into an empty folder, or \
     else choose an empty target"
)]
pub struct Foreign;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writer {
    /// Shared by a data folder, its copies, and what is restored from its backup.
    pub store: String,
    /// Tells those apart. It is the inode of the id's file.
    copy: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub writer: Writer,
    /// Its last sign of life. `None` once it has stopped.
    alive: Option<i64>,
}

impl Writer {
    /// Gives the folder an id if it has none. This blocks.
    pub fn of(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(ID_FILE);
        let read = || {
            if fs::metadata(&path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                let draft = tempfile::NamedTempFile::new_in(folder)?;
                fs::write(&draft, format!("{:032x}\n", fastrand::u128(..)))?;
                draft.as_file().sync_all()?;
                draft.persist(&path)?;
                fs::File::open(folder)?.sync_all()?;
            }
            std::io::Result::Ok(Self {
                store: fs::read_to_string(&path)?.trim().into(),
                copy: fs::metadata(&path)?.ino(),
            })
        };
        read().with_context(|| path.display().to_string())
    }
}

#[derive(Default)]
pub struct Silence {
    /// The last sign of life of another gateway's run, and since when every look has found just that.
    seen: Option<(i64, Instant)>,
    /// This process's last run. A later one is another's, even if a cloned disk gives it the same writer.
    own: Option<u64>,
}

pub struct Run {
    pub number: u64,
    writer: Writer,
}

impl Run {
    pub async fn begin(
        target: &Target,
        writer: Writer,
        Silence { seen: silence, own }: &mut Silence,
    ) -> anyhow::Result<Self> {
        let (mut number, earlier) = (1, silence.take());
        if let Some(last) = newest(target).await? {
            let record: Record = target.get_json(Name::Run(last)).await?;
            ensure!(record.writer.store == writer.store, Foreign);
            let is_other = record.writer != writer || own.is_some_and(|own| own < last);
            if let Some(alive) = record.alive.filter(|_| is_other) {
                let (_, since) = silence.insert(
                    earlier.filter(|(seen, _)| *seen == alive).unwrap_or((alive, Instant::now())),
                );
                ensure!(
                    since.elapsed() >= SILENCE_MAX,
                    "another gateway is writing to it, or was; this one waits until that has been silent for {SILENCE_MAX:?}"
                );
            }
            number = last + 1;
        }
        let run = Self { number, writer };
        target.put_json(Name::Run(number), &run.record(true), PutMode::Create).await?;
        *own = Some(number);
        Ok(run)
    }

    /// Whether the target is still its own. It is not if another run has begun, or it has been emptied.
    pub async fn is_current(&self, target: &Target) -> anyhow::Result<bool> {
        Ok(newest(target).await? == Some(self.number)
            && target.get_json::<Record>(Name::Run(self.number)).await?.writer == self.writer)
    }

    pub async fn report(&self, target: &Target, is_alive: bool) -> anyhow::Result<()> {
        target.put_json(Name::Run(self.number), &self.record(is_alive), PutMode::Overwrite).await
    }

    fn record(&self, is_alive: bool) -> Record {
        Record { writer: self.writer.clone(), alive: is_alive.then(time::now) }
    }
}

pub async fn newest(target: &Target) -> anyhow::Result<Option<u64>> {
    Ok(match target.list(RUNS).await?.pop() {
        Some(Name::Run(number)) => Some(number),
        _ => None,
    })
}
