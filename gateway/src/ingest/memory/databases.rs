//! Which database's devices go without a prefix: the first that is written to. The catalog remembers it.
//!
//! Only an admin's write settles that for everyone. Until one has, each token's scope has a first of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use saltline_engine::{Engine, Error};
use tokio::sync::OnceCell;

use crate::decode::{Cause, Code, quoted};
use crate::store::access::Rights;
use crate::store::claims::{claim_database, first_databases};

pub struct Databases {
    engine: Arc<dyn Engine>,
    /// The device prefixes that the configuration gives.
    prefixes: BTreeMap<String, String>,
    first: OnceCell<String>,
}

impl Databases {
    pub fn new(engine: Arc<dyn Engine>, prefixes: BTreeMap<String, String>) -> Self {
        Self { engine, prefixes, first: OnceCell::new() }
    }

    /// What goes before the device ids of the database `name`, or why it is refused.
    pub async fn device_prefix(
        &self,
        name: &str,
        rights: &Rights,
    ) -> Result<Result<&str, Cause>, Error> {
        let mapped = &self.prefixes;
        if let Some(prefix) = mapped.get(name) {
            return Ok(Ok(prefix));
        }
        let (spelled, name) = (name, plain(name));
        if let Some((_, prefix)) = mapped.iter().find(|(key, _)| plain(key) == name) {
            // Release 0.2.0 took `ha/` and `ha` for two databases, and their devices stay where they are.
            let is_first = !mapped.values().any(String::is_empty)
                && first_databases(&*self.engine, None).await?.iter().any(|first| first == spelled);
            return Ok(Ok(if is_first { "" } else { prefix }));
        }
        let first = match mapped.iter().find(|(_, prefix)| prefix.is_empty()) {
            Some((first, _)) => first.clone(),
            None => self.first(name, rights).await?,
        };
        Ok(if plain(&first) == name { Ok("") } else { Err(second_database(name, &first)) })
    }

    /// The device prefixes that bear on a token's scope. The first database's is empty, once there is one.
    pub async fn prefixes(&self, rights: &Rights) -> Result<BTreeMap<String, String>, Error> {
        let (mut prefixes, scope) = (self.prefixes.clone(), &*rights.scope);
        if !prefixes.values().any(String::is_empty) {
            let mut firsts = first_databases(&*self.engine, None).await?;
            if firsts.is_empty() && !rights.is_admin() {
                firsts = first_databases(&*self.engine, Some(scope)).await?;
            }
            if let Some(first) = firsts.into_iter().next() {
                prefixes.entry(first).or_default();
            }
        }
        prefixes
            .retain(|_, prefix| prefix.starts_with(scope) || scope.starts_with(prefix.as_str()));
        Ok(prefixes)
    }

    /// What [`device_prefix`](Self::device_prefix) would answer, given its [`prefixes`](Self::prefixes).
    /// `name` becomes their first if they have none.
    pub fn foresee(prefixes: &mut BTreeMap<String, String>, name: &str) -> Result<String, Cause> {
        let alike = || prefixes.iter().find(|(key, _)| plain(key) == plain(name));
        if let Some((_, prefix)) = prefixes.get_key_value(name).or_else(alike) {
            return Ok(prefix.clone());
        }
        if let Some((first, _)) = prefixes.iter().find(|(_, prefix)| prefix.is_empty()) {
            return Err(second_database(plain(name), first));
        }
        prefixes.insert(name.into(), String::new());
        Ok(String::new())
    }

    async fn first(&self, name: &str, rights: &Rights) -> Result<String, Error> {
        let engine = &*self.engine;
        if rights.is_admin()
            || self.first.initialized()
            || !first_databases(engine, None).await?.is_empty()
        {
            return self
                .first
                .get_or_try_init(|| claim_database(engine, None, name))
                .await
                .cloned();
        }
        claim_database(engine, Some(&rights.scope), name).await
    }
}

fn second_database(name: &str, first: &str) -> Cause {
    let [first, prefix, name] =
        [first, &format!("{name}/"), name].map(|text| quoted(text.as_bytes()));
    let reason = format!(
        "the series of the database {name} could merge with those of {first}; give it a device \
         prefix in the configuration: [line_protocol.databases] {name} = {prefix}"
    );
    Cause::new(Code::SecondDatabase, reason)
}

/// `ha/` is the database `ha` with its retention policy left out.
fn plain(name: &str) -> &str {
    name.trim_end_matches('/')
}
