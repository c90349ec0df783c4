//! Making, checking and revoking tokens, on every gateway of a store.
//!
//! A token that is in use is kept in memory. Each revocation changes one catalog value, which every
//! gateway reads once a second; when it has changed, the gateway checks the tokens that it keeps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, CatalogEntry, Error, Order};
use serde::{Deserialize, Serialize};

use super::{Denial, Kind, Principal, Rights};
use crate::base::limits::PAGE_MAX;
use crate::base::{secret, time};
use crate::store::alerts::definition;
use crate::store::alerts::marks::{self, Mark, Subject};
use crate::store::{Format, expected, keys};

const TOKEN: Format = Format { version: 1, name: "a token" };
/// For one that expires or has filters, so that a gateway which would overlook those refuses it.
const LIMITED_TOKEN: Format = Format { version: 2, ..TOKEN };
const REVISION: Format = Format { version: 1, name: "the revision of the tokens" };
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Catches a revocation whose gateway died halfway, and lets go of tokens that no one uses.
const SWEEP_EVERY: Duration = Duration::from_secs(300);

/// A token as the catalog holds it: its rights and its hash, never its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    #[serde(skip)]
    pub id: String,
    sha256: String,
    pub rights: Rights,
    /// The operator's own note.
    pub name: String,
    pub created: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<i64>,
}

impl Token {
    fn addition(&self) -> CatalogChange {
        let is_limited = self.expires.is_some() || self.rights.has_filters();
        if is_limited { LIMITED_TOKEN } else { TOKEN }.put_json(keys::token(&self.id), self)
    }

    /// Its entry among those of its device, if it is a device's.
    fn listing(&self) -> Option<CatalogChange> {
        let entry = || expected::token_entry(&self.rights.scope, &self.id, self.expires);
        (self.rights.kind == Kind::Device).then(entry)
    }

    fn decode(id: &str, value: &[u8]) -> Result<Self, Error> {
        let format = if value.first() == Some(&TOKEN.version) { TOKEN } else { LIMITED_TOKEN };
        Ok(Self { id: id.into(), ..format.json(value)? })
    }
}

fn has_passed(expiry: Option<i64>) -> bool {
    expiry.is_some_and(|time| time <= time::now())
}

pub struct Tokens {
    engine: Arc<dyn Catalog>,
    cache: Mutex<Cached>,
}

#[derive(Default)]
struct Cached {
    by_id: HashMap<String, InUse>,
    /// Grows when a token may have gone, so that one which was read just before is not kept.
    generation: u64,
}

struct InUse {
    sha256: String,
    expires: Option<i64>,
    principal: Arc<Principal>,
}

impl Tokens {
    pub fn new(engine: Arc<dyn Catalog>) -> Self {
        Self { engine, cache: Mutex::default() }
    }

    /// Returns the new token's text, which exists nowhere else, and its record.
    pub async fn create(
        &self,
        rights: Rights,
        name: String,
        expires: Option<i64>,
    ) -> Result<(String, Token), Error> {
        let text = secret::generate()
            .ok_or_else(|| Error::Unavailable("the system gives no random numbers".into()))?;
        let (id, sha256) = (secret::id(&text), secret::hash(&text));
        let token = Token { id, sha256, rights, name, created: time::now(), expires };
        self.engine
            .catalog_write([token.addition()].into_iter().chain(token.listing()).collect())
            .await?;
        self.tell_alerts(&token).await?;
        tracing::info!(id = token.id, "created a token that may {}", token.rights);
        Ok((text, token))
    }

    /// Those of `devices` that have a token of their own.
    pub async fn devices_among(&self, devices: &[&str]) -> Result<HashSet<String>, Error> {
        expected::with_tokens(&*self.engine, devices).await
    }

    /// Up to `limit` tokens whose ids sort after `after`.
    pub async fn page(&self, after: &str, limit: usize) -> Result<Vec<Token>, Error> {
        let decode = |entry: &CatalogEntry| {
            let id = str::from_utf8(&entry.key[keys::TOKEN.len()..]).map_err(|_| Malformed)?;
            Token::decode(id, &entry.value)
        };
        let range = keys::token(&format!("{after}\0"))..keys::under(keys::TOKEN).end;
        self.engine.catalog_scan(range, Order::Ascending, limit).await?.iter().map(decode).collect()
    }

    /// Whether the token with this id is still there, and has not expired. A certificate is never known to be gone.
    pub async fn is_valid(&self, id: &str) -> Result<bool, Error> {
        if !secret::is_id(id) {
            return Ok(true);
        }
        let Some(value) = self.engine.catalog_get(&keys::token(id)).await? else {
            return Ok(false);
        };
        Ok(!has_passed(Token::decode(id, &value)?.expires))
    }

    pub async fn authenticate(&self, text: &str) -> Result<Arc<Principal>, Denial> {
        let (id, hash) = (secret::id(text), secret::hash(text));
        let matching = |known: &InUse| {
            if known.sha256 != hash {
                Err(Denial::Unknown)
            } else if has_passed(known.expires) {
                Err(Denial::Expired)
            } else {
                Ok(known.principal.clone())
            }
        };
        loop {
            let generation = {
                let cache = self.cache.lock();
                if let Some(entry) = cache.by_id.get(&id) {
                    return matching(entry);
                }
                cache.generation
            };
            let Some(value) = self.engine.catalog_get(&keys::token(&id)).await? else {
                return Err(Denial::Unknown);
            };
            let token = Token::decode(&id, &value)?;
            let mut cache = self.cache.lock();
            if cache.generation == generation {
                let Token { sha256, rights, expires, .. } = token;
                let principal =
                    Arc::new(Principal { id: token.id, rights, ..Principal::default() });
                return matching(cache.by_id.entry(id).or_insert(InUse {
                    sha256,
                    expires,
                    principal,
                }));
            }
        }
    }

    /// A device's token says that the device is expected.
    async fn tell_alerts(&self, token: &Token) -> Result<(), Error> {
        if token.listing().is_none() || definition::revision(&*self.engine).await?.is_none() {
            return Ok(());
        }
        let now = time::now();
        let mark = Mark::at(token.rights.scope.as_str().into(), Subject::Device, now);
        self.engine.catalog_write(marks::put(now, &[mark])).await
    }

    /// Returns whether there was such a token.
    pub async fn revoke(&self, id: &str) -> Result<bool, Error> {
        let stored = self.engine.catalog_get(&keys::token(id)).await?;
        let existed = stored.is_some();
        let token = stored.and_then(|value| Token::decode(id, &value).ok());
        let listing = token.as_ref().and_then(Token::listing);
        let mut changes = vec![CatalogChange::remove(keys::token(id)), new_revision()];
        changes.extend(listing.map(|listing| CatalogChange::remove(listing.key)));
        self.engine.catalog_write(changes).await?;
        self.end(id);
        // Again, since another gateway may have seen the first change before the removal.
        self.engine.catalog_write(vec![new_revision()]).await?;
        if let Some(token) = &token {
            self.tell_alerts(token).await?;
        }
        if existed {
            tracing::info!(id, "revoked a token");
        }
        Ok(existed)
    }

    fn end(&self, id: &str) {
        let mut cache = self.cache.lock();
        cache.generation += 1;
        if let Some(token) = cache.by_id.remove(id) {
            token.principal.revoked.cancel();
        }
    }

    /// Ends the use of tokens as they expire or are revoked, for ever.
    pub async fn watch(&self) {
        let list = async {
            if let Err(error) = self.list_by_device().await {
                tracing::warn!("devices that have only a token may be missing from lists: {error}");
            }
        };
        tokio::join!(list, self.watch_expiry(), self.watch_revocations());
    }

    /// For the tokens that earlier releases have made.
    async fn list_by_device(&self) -> Result<(), Error> {
        let mut tokens = self.page("", PAGE_MAX).await?;
        while let Some(last) = tokens.last() {
            let listings = Vec::from_iter(tokens.iter().filter_map(|it| Some((it, it.listing()?))));
            let ranges = Vec::from_iter(listings.iter().map(|it| keys::only(it.1.key.clone())));
            let (stored, mut missing) = (self.engine.catalog_scan_each(ranges).await?, Vec::new());
            for ((token, listing), stored) in listings.into_iter().zip(stored) {
                // It may have been revoked meanwhile.
                if stored.is_empty() && self.is_valid(&token.id).await? {
                    missing.push(listing);
                }
            }
            if !missing.is_empty() {
                self.engine.catalog_write(missing).await?;
            }
            tokens = self.page(&last.id.clone(), PAGE_MAX).await?;
        }
        Ok(())
    }

    async fn watch_expiry(&self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let by_id = &mut self.cache.lock().by_id;
            let expired = by_id.extract_if(|_, token| has_passed(token.expires));
            expired.for_each(|(_, token)| token.principal.revoked.cancel());
        }
    }

    /// While storage is away, the tokens in memory stay good.
    async fn watch_revocations(&self) {
        let (mut seen, mut swept) = (None, Instant::now());
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let Ok(revision) = self.engine.catalog_get(keys::TOKEN_REVISION).await else {
                continue;
            };
            let is_due = swept.elapsed() >= SWEEP_EVERY;
            if is_due {
                self.cache.lock().by_id.retain(|_, token| Arc::strong_count(&token.principal) > 1);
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
            let mut cache = self.cache.lock();
            cache.generation += 1;
            cache.by_id.keys().cloned().collect()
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
    REVISION.put(keys::TOKEN_REVISION, &fastrand::u64(..).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        let json =
            br#"{"sha256":"ab","rights":{"kind":"read","scope":"n/"},"name":"x","created":7}"#;
        let value = [b"\x01", &json[..]].concat();
        let token = Token::decode("a", &value).unwrap();
        assert_eq!(token.addition(), CatalogChange::put("token/a", value));
        let json = br##"{"sha256":"ab","rights":{"kind":"topics","scope":"","publish":["#"],"subscribe":["a"]},"name":"","created":7,"expires":8}"##;
        let value = [b"\x02", &json[..]].concat();
        let token = Token::decode("a", &value).unwrap();
        assert_eq!(token.addition(), CatalogChange::put("token/a", value));
        assert!(Token::decode("a", b"\x03").unwrap_err().to_string().contains("version 3"));
    }
}
