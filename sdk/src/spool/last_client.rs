//! The MQTT client id under which the spool's points were last sent.
//!
//! A connection of that id may have stalled with old values in it, so the next client has the server close it first.

use std::path::{Path, PathBuf};

use super::record::{VERSION, check_version, checked, read_file, with_checksum};
use super::segment::remove;
use crate::Error;

#[derive(Default)]
pub(crate) struct LastClient {
    /// `None` if the spool has no folder.
    path: Option<PathBuf>,
    id: Option<String>,
}

impl LastClient {
    pub(super) fn open(root: &Path) -> Result<Self, Error> {
        let path = root.join("client");
        let contents = read_file(&path)?;
        let bytes = checked(&contents).unwrap_or_default();
        check_version(bytes, &path)?;
        let id = bytes.get(1..).and_then(|id| str::from_utf8(id).ok()).map(String::from);
        Ok(Self { path: Some(path), id })
    }

    pub(crate) fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// A failure is no error: a full disk must not keep the spool from being sent.
    pub(crate) fn set(&mut self, id: Option<&str>) {
        let Some(path) = self.path.as_ref().filter(|_| self.id() != id) else { return };
        let is_saved = id.map_or_else(
            || remove(path).is_ok(),
            |id| {
                let contents = with_checksum([&[VERSION], id.as_bytes()].concat());
                saltline_log::replace_file(path, &contents).is_ok()
            },
        );
        if is_saved {
            self.id = id.map(String::from);
        }
    }
}
