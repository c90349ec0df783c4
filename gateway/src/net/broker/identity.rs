//! What a broker knows this gateway by.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write as _};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::Broker;

/// A random text in the data folder. Gateways that share HBase and a folder each lock a file of their own.
pub struct Identity {
    seed: String,
    _lock: File,
}

impl Identity {
    pub fn open(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        for number in 1_u32.. {
            let path = folder.join(format!("subscriber-{number}.id"));
            let mut file = File::options().read(true).append(true).create(true).open(path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => continue,
                locked => locked?,
            }
            let mut seed = String::new();
            if file.read_to_string(&mut seed)? == 0 {
                seed = format!("{:032x}\n", fastrand::u128(..));
                file.write_all(seed.as_bytes())?;
                file.sync_all()?;
                File::open(folder)?.sync_all()?;
            }
            return Ok(Self { seed, _lock: file });
        }
        Err(io::ErrorKind::WouldBlock.into())
    }

    /// 23 letters and digits, which every broker must accept.
    pub fn client_id(&self, broker: &Broker) -> String {
        let user = broker.credentials.as_ref().map(|(user, _)| user.as_str());
        let parts =
            [&self.seed, user.unwrap_or_default(), broker.group.as_deref().unwrap_or_default()];
        format!("saltline{:015x}", xxh3_64(parts.join("\0").as_bytes()) >> 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_lasts_and_is_never_shared() {
        let (folder, broker) = (tempfile::tempdir().unwrap(), "mqtt://a".parse().unwrap());
        let open = || Identity::open(folder.path()).unwrap();
        let (first, second) = (open(), open());
        let id = first.client_id(&broker);
        assert_ne!(id, second.client_id(&broker));
        assert_eq!(id.len(), 23);
        drop(first);
        assert_eq!(open().client_id(&broker), id);
    }
}
