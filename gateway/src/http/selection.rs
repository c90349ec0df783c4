//! The parameters that select devices.

use std::collections::BTreeSet;
use std::sync::Arc;

use saltline_engine::Engine;
use saltline_sdk::NAME_BYTES_MAX;

use super::Problem;
use super::guard::forbidden;
use super::params::Params;
use crate::fleet::Selection;
use crate::limits::TAGS_MAX;
use crate::time;

impl Params {
    /// `device`, `prefix`, `tag`, `search` and `silent`, within what the sender may read.
    pub fn selection(&mut self) -> Result<Selection, Problem> {
        let ids: BTreeSet<Arc<str>> = self.all("device").into_iter().map(Arc::from).collect();
        let tags: Result<Vec<_>, _> = self.all("tag").iter().map(|tag| tag.parse()).collect();
        let tags = tags.map_err(|error| Problem::bad_request(format!("tag: {error}")))?;
        if tags.len() > TAGS_MAX {
            return Err(Problem::bad_request(format!("at most {TAGS_MAX} tags can select")));
        }
        let silence = self.parsed("silent", time::parse_duration)?;
        let (asked, rights) = (self.id_part("prefix")?.unwrap_or_default(), &self.pass.rights);
        let prefix = if rights.scope.starts_with(&asked) { rights.scope.clone() } else { asked };
        if !rights.may_read(&prefix) || !ids.iter().all(|id| rights.may_read(id)) {
            return Err(forbidden(rights));
        }
        Ok(Selection {
            ids: Vec::from_iter(ids),
            prefix,
            tags,
            search: self.id_part("search")?.map(|part| part.to_lowercase()),
            last_seen_before: silence.map(|silence| time::now() - time::nanos(silence)),
        })
    }

    /// A parameter that is a device id, or part of one.
    pub fn id_part(&mut self, name: &str) -> Result<Option<String>, Problem> {
        self.parsed(name, |text| match text.len() {
            ..=NAME_BYTES_MAX => Ok(text.to_owned()),
            _ => Err(format!("no device id is longer than {NAME_BYTES_MAX} bytes")),
        })
    }
}

/// A device that was asked for by its id must exist, so that a typo does not pass for no data.
pub async fn check_ids(engine: &dyn Engine, selection: &Selection) -> Result<(), Problem> {
    selection.unknown_id(engine).await?.map_or(Ok(()), |id| Err(Problem::unknown_device(id)))
}
