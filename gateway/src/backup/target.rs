//! The objects of a backup, and their names.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Location;
use crate::base::metrics::BackupMetrics;

/// The first byte of every object but a part.
const VERSION: u8 = 1;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(900);
/// An upload that is slower is given up.
const BYTES_PER_SECOND_MIN: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    Run(u64),
    Generation {
        run: u64,
        time: i64,
    },
    Changes {
        run: u64,
        number: u64,
    },
    /// The SHA-256 of its bytes, in two halves.
    Part([u128; 2]),
}

pub const RUNS: &str = "runs";
pub const GENERATIONS: &str = "generations";
pub const CHANGES: &str = "changes";
pub const PARTS: &str = "parts";

impl Name {
    pub fn of_part(bytes: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
        let halves = digest.as_ref().as_chunks().0;
        Self::Part([halves[0], halves[1]].map(u128::from_be_bytes))
    }

    pub fn path(self) -> String {
        match self {
            Self::Run(run) => format!("{RUNS}/{run:010}"),
            Self::Generation { run, time } => format!("{GENERATIONS}/{run:010}-{time:019}"),
            Self::Changes { run, number } => format!("{CHANGES}/{run:010}/{number:012}"),
            Self::Part([high, low]) => format!("{PARTS}/{high:032x}{low:032x}"),
        }
    }

    /// `None` for what is not the backup's own, and is left alone.
    pub fn parse(path: &str) -> Option<Self> {
        let half = |digits: Option<&str>| u128::from_str_radix(digits?, 16).ok();
        let name = match Vec::from_iter(path.split(['/', '-']))[..] {
            [RUNS, run] => Self::Run(run.parse().ok()?),
            [GENERATIONS, run, time] => {
                Self::Generation { run: run.parse().ok()?, time: time.parse().ok()? }
            }
            [CHANGES, run, number] => {
                Self::Changes { run: run.parse().ok()?, number: number.parse().ok()? }
            }
            [PARTS, digits] => Self::Part([half(digits.get(..32))?, half(digits.get(32..))?]),
            _ => return None,
        };
        (name.path() == path).then_some(name)
    }
}

pub struct Target {
    store: Arc<dyn ObjectStore>,
    /// A call on a folder cannot be ended, and trying again would only take another thread.
    has_timeouts: bool,
    metrics: BackupMetrics,
}

impl Target {
    pub async fn open(
        location: &Location,
        is_written: bool,
        metrics: BackupMetrics,
    ) -> anyhow::Result<Self> {
        let (own, has_timeouts) = (location.clone(), matches!(location, Location::S3 { .. }));
        let store = tokio::task::spawn_blocking(move || own.open(is_written)).await??;
        Ok(Self { store, has_timeouts, metrics })
    }

    async fn within<T>(
        &self,
        time: Duration,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> anyhow::Result<T> {
        let time = if self.has_timeouts { time } else { Duration::MAX };
        Ok(tokio::time::timeout(time, call)
            .await
            .map_err(|_| anyhow!("no answer within {time:?}"))??)
    }

    /// Sorted.
    pub async fn list(&self, folder: &str) -> anyhow::Result<Vec<Name>> {
        let (mut objects, mut names) = (self.store.list(Some(&folder.into())), Vec::new());
        while let Some(object) = self.within(2 * REQUEST_TIMEOUT, objects.try_next()).await? {
            names.extend(Name::parse(object.location.as_ref()));
        }
        names.sort_unstable();
        Ok(names)
    }

    pub async fn put(&self, name: Name, bytes: Bytes, mode: PutMode) -> anyhow::Result<()> {
        let (path, length) = (Path::from(name.path()), bytes.len());
        let time = REQUEST_TIMEOUT + Duration::from_secs((length / BYTES_PER_SECOND_MIN) as u64);
        self.within(time, self.store.put_opts(&path, bytes.into(), mode.into())).await?;
        self.metrics.sent_bytes.inc_by(length as u64);
        Ok(())
    }

    /// A part is checked against its name.
    pub async fn get(&self, name: Name) -> anyhow::Result<Bytes> {
        let path = Path::from(name.path());
        let read = async {
            let object = self.within(REQUEST_TIMEOUT, self.store.get(&path)).await?;
            let bytes = self.within(TRANSFER_TIMEOUT, object.bytes()).await?;
            ensure!(
                !matches!(name, Name::Part(_)) || Name::of_part(&bytes) == name,
                "it is damaged"
            );
            Ok(bytes)
        };
        read.await.with_context(|| format!("cannot read {path}"))
    }

    /// What [`seal`] was given, with that of any frames that follow.
    pub async fn get_sealed(&self, name: Name) -> anyhow::Result<Vec<u8>> {
        let (bytes, path) = (self.get(name).await?, name.path());
        let version = bytes.first().copied().with_context(|| format!("{path} is empty"))?;
        ensure!(
            version == VERSION,
            "{path} has backup format {version}, but this release reads format {VERSION}"
        );
        let plain = tokio::task::spawn_blocking(move || zstd::decode_all(&bytes[1..])).await?;
        plain.with_context(|| format!("{path} is damaged"))
    }

    pub async fn put_json(
        &self,
        name: Name,
        value: &impl Serialize,
        mode: PutMode,
    ) -> anyhow::Result<()> {
        let json = serde_json::to_vec(value)?;
        let frame = tokio::task::spawn_blocking(move || frame(&json)).await??;
        self.put(name, seal(&[frame]), mode).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, name: Name) -> anyhow::Result<T> {
        serde_json::from_slice(&self.get_sealed(name).await?)
            .with_context(|| format!("{} is damaged", name.path()))
    }

    pub async fn delete(&self, names: Vec<Name>) -> anyhow::Result<()> {
        let paths = stream::iter(names).map(|name| Ok(Path::from(name.path())));
        let mut deleted = self.store.delete_stream(paths.boxed());
        while self.within(TRANSFER_TIMEOUT, deleted.try_next()).await?.is_some() {}
        Ok(())
    }
}

/// Compresses, with a checksum.
pub fn frame(plain: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.include_checksum(true)?;
    let mut frame = compressor.compress(plain)?;
    frame.shrink_to_fit();
    Ok(frame)
}

/// Makes one object of [frames](frame).
pub fn seal(frames: &[Vec<u8>]) -> Bytes {
    Vec::from_iter([&[VERSION][..]].into_iter().chain(frames.iter().map(Vec::as_slice)))
        .concat()
        .into()
}
