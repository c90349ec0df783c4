//! Making, checking and revoking tokens, on every gateway of a store.
//!
//! A token that is in use is kept in memory. Each revocation changes one catalog value, which every
//! gateway reads once a second; when it has changed, the gateway checks the tokens that it keeps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use saltline_engine::{CatalogChange, Engine, Error, Write};

use super::record::{self, Token};
use super::{Pass, Rights, secret};
use crate::limits::PAGE_MAX;
use crate::time;

const REVISION_KEY: &[u8] = b"token-revision";
const REVISION_VERSION: u8 = 1;
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Catches a revocation whose gateway died halfway, and lets go of tokens that no one uses.
const SWEEP_EVERY: Duration = Duration::from_secs(300);

pub struct Tokens {
    engine: Arc<dyn Engine>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// Each token's hash and pass.
    by_id: HashMap<String, (String, Arc<Pass>)>,
    /// Grows when a token may have gone, so that one which was read just before is not kept.
    generation: u64,
}

impl Tokens {
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        Self { engine, kept: Mutex::default() }
    }

    /// Returns the new token's text, which exists nowhere else, and its record.
    pub async fn create(&self, rights: Rights, name: String) -> Result<(String, Token), Error> {
        let text = secret::generate()
            .ok_or_else(|| Error::Unavailable("the system gives no random numbers".into()))?;
        let (id, sha256) = (secret::id(&text), secret::hash(&text));
        let token = Token { id, sha256, rights, name, created: time::now() };
        self.engine.write(Write::to_catalog(vec![token.addition()])).await?;
        tracing::info!(id = token.id, "created a token that may {}", token.rights);
        Ok((text, token))
    }

    /// Up to `limit` tokens whose ids sort after `after`.
    pub async fn page(&self, after: &str, limit: usize) -> Result<Vec<Token>, Error> {
        record::page(&*self.engine, after, limit).await
    }

    /// `None` if there is no such token.
    pub async fn pass(&self, text: &str) -> Result<Option<Arc<Pass>>, Error> {
        let (id, hash) = (secret::id(text), secret::hash(text));
        let matching = |(known, pass): &(String, Arc<Pass>)| (*known == hash).then(|| pass.clone());
        loop {
            let generation = {
                let kept = self.kept.lock();
                if let Some(entry) = kept.by_id.get(&id) {
                    return Ok(matching(entry));
                }
                kept.generation
            };
            let Some(token) = record::read(&*self.engine, &id).await? else { return Ok(None) };
            let mut kept = self.kept.lock();
            if kept.generation == generation {
                let pass = Pass { id: token.id, rights: token.rights, ..Pass::default() };
                return Ok(matching(kept.by_id.entry(id).or_insert((token.sha256, pass.into()))));
            }
        }
    }

    /// Returns whether there was such a token.
    pub async fn revoke(&self, id: &str) -> Result<bool, Error> {
        let existed = self.engine.catalog_get(&record::key(id)).await?.is_some();
        let removal = CatalogChange::remove(record::key(id));
        self.engine.write(Write::to_catalog(vec![removal, new_revision()])).await?;
        self.end(id);
        // Again, since another gateway may have seen the first change before the removal.
        self.engine.write(Write::to_catalog(vec![new_revision()])).await?;
        if existed {
            tracing::info!(id, "revoked a token");
        }
        Ok(existed)
    }

    fn end(&self, id: &str) {
        let mut kept = self.kept.lock();
        kept.generation += 1;
        if let Some((_, pass)) = kept.by_id.remove(id) {
            pass.revoked.cancel();
        }
    }

    /// Follows revocations for ever. While storage is away, the tokens in memory stay good.
    pub async fn watch(&self) {
        let (mut seen, mut swept) = (None, Instant::now());
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let Ok(revision) = self.engine.catalog_get(REVISION_KEY).await else { continue };
            let is_due = swept.elapsed() >= SWEEP_EVERY;
            if is_due {
                self.kept.lock().by_id.retain(|_, (_, pass)| Arc::strong_count(pass) > 1);
                swept = Instant::now();
            }
            if is_due || revision != seen {
                match self.end_the_revoked().await {
                    Ok(()) => seen = revision,
                    Err(error) => tracing::warn!("revoked tokens could not be looked for: {error}"),
                }
            }
        }
    }

    async fn end_the_revoked(&self) -> Result<(), Error> {
        let mut unseen: HashSet<String> = {
            let mut kept = self.kept.lock();
            kept.generation += 1;
            kept.by_id.keys().cloned().collect()
        };
        let mut after = String::new();
        while !unseen.is_empty() {
            let tokens = self.page(&after, PAGE_MAX).await?;
            let Some(last) = tokens.last() else { break };
            after.clone_from(&last.id);
            for token in &tokens {
                unseen.remove(&token.id);
            }
        }
        unseen.iter().for_each(|id| self.end(id));
        Ok(())
    }
}

fn new_revision() -> CatalogChange {
    let value = [&[REVISION_VERSION][..], &fastrand::u64(..).to_le_bytes()].concat();
    CatalogChange::put(REVISION_KEY, value)
}
