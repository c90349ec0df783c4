//! The files of the data folder at one moment. Only parts that the target lacks are sent.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::PutMode;
use parking_lot::Mutex;
use saltline_engine::{Backup, BackupFile};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::target::{GENERATIONS, Name, PARTS, Target};

pub const PART_BYTES: u64 = 4 << 20;
const FILES_IN_FLIGHT: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Generation {
    /// The id of its data folder.
    pub store: String,
    /// The changes of later logs are to be replayed. None is in an object before `first_changes`.
    pub last_log: u64,
    pub first_changes: u64,
    pub files: Vec<Stored>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    pub name: PathBuf,
    pub bytes: u64,
    /// Of a file that never changes: its seconds and nanoseconds. With the same again, it need not be read.
    modified: Option<(i64, i64)>,
    /// Their paths.
    parts: Vec<String>,
}

impl Stored {
    pub fn parts(&self) -> impl Iterator<Item = anyhow::Result<Name>> {
        self.parts
            .iter()
            .map(|path| Name::parse(path).with_context(|| format!("{path:?} names no part")))
    }
}

/// What a target has already.
pub struct Present {
    parts: Mutex<HashSet<Name>>,
    files: HashMap<PathBuf, Stored>,
}

impl Present {
    pub async fn find(target: &Target) -> anyhow::Result<Self> {
        let (parts, mut files) = (HashSet::from_iter(target.list(PARTS).await?), Vec::new());
        if let Some(newest) = target.list(GENERATIONS).await?.pop() {
            // Without it, the files are only read again.
            files = target
                .get_json(newest)
                .await
                .map(|last: Generation| last.files)
                .unwrap_or_default();
        }
        files.retain(|file| {
            file.modified.is_some()
                && file.parts().all(|part| part.is_ok_and(|it| parts.contains(&it)))
        });
        Ok(Self {
            parts: parts.into(),
            files: files.into_iter().map(|file| (file.name.clone(), file)).collect(),
        })
    }

    /// Sends what is new of `backup`, whose files are in `folder`.
    pub async fn add(
        &self,
        target: &Target,
        backup: Arc<dyn Backup>,
        folder: &Path,
    ) -> anyhow::Result<Vec<Stored>> {
        let files = backup.files().into_iter().enumerate();
        let sends = Vec::from_iter(
            files.map(|(place, file)| self.add_file(target, (&backup, place), file, folder)),
        );
        let files: Vec<_> = stream::iter(sends).buffered(FILES_IN_FLIGHT).try_collect().await?;
        Ok(files.into_iter().flatten().collect())
    }

    async fn add_file(
        &self,
        target: &Target,
        (backup, place): (&Arc<dyn Backup>, usize),
        BackupFile { name, is_immutable }: BackupFile,
        folder: &Path,
    ) -> anyhow::Result<Option<Stored>> {
        let path = folder.join(&name);
        let seen = spawn_blocking(move || fs::metadata(path).ok().filter(|_| is_immutable)).await?;
        let modified = seen.as_ref().map(|file| (file.mtime(), file.mtime_nsec()));
        let is_same = |old: &&Stored| {
            old.modified == modified && seen.as_ref().is_some_and(|file| file.len() == old.bytes)
        };
        if let Some(old) = self.files.get(&name).filter(is_same) {
            return Ok(Some(old.clone()));
        }
        let backup = backup.clone();
        let open = move || {
            backup.open(place)?.map(|file| Ok((file.metadata()?.len(), Arc::new(file)))).transpose()
        };
        let opened: std::io::Result<Option<(u64, Arc<File>)>> = spawn_blocking(open).await?;
        let Some((bytes, file)) = opened? else { return Ok(None) };
        let mut parts = Vec::new();
        for start in (0..bytes).step_by(PART_BYTES as usize) {
            let (file, mut part) = (file.clone(), vec![0; PART_BYTES.min(bytes - start) as usize]);
            let read =
                move || file.read_exact_at(&mut part, start).map(|()| (Name::of_part(&part), part));
            let (name, part) = spawn_blocking(read).await??;
            // If it then fails, the whole generation does.
            let is_new = self.parts.lock().insert(name);
            if is_new {
                target.put(name, part.into(), PutMode::Overwrite).await?;
            }
            parts.push(name.path());
        }
        Ok(Some(Stored { name, bytes, modified, parts }))
    }
}
