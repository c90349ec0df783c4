//! A token as the catalog holds it: its rights and its hash, never its text.

use saltline_engine::encoding::{Malformed, Reader};
use saltline_engine::{CatalogChange, CatalogEntry, Engine, Error, Order};
use serde::{Deserialize, Serialize};

use super::Rights;

const VERSION: u8 = 1;
const PREFIX: &str = "token/";
const PREFIX_END: &str = "token0";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    #[serde(skip)]
    pub id: String,
    pub(super) sha256: String,
    pub rights: Rights,
    /// The operator's own note.
    pub name: String,
    pub created: i64,
}

impl Token {
    pub(super) fn addition(&self) -> CatalogChange {
        // A struct of strings and numbers always serialises.
        let json = serde_json::to_vec(self).unwrap_or_default();
        CatalogChange::put(key(&self.id), [vec![VERSION], json].concat())
    }

    fn decode(id: &str, value: &[u8]) -> Result<Self, Error> {
        let Reader(json) = Reader::versioned(value, VERSION, "a token")?;
        Ok(Self { id: id.into(), ..serde_json::from_slice(json).map_err(|_| Malformed)? })
    }
}

pub(super) fn key(id: &str) -> Vec<u8> {
    [PREFIX, id].concat().into()
}

pub(super) async fn read(engine: &dyn Engine, id: &str) -> Result<Option<Token>, Error> {
    engine.catalog_get(&key(id)).await?.map(|value| Token::decode(id, &value)).transpose()
}

/// Up to `limit` tokens whose ids sort after `after`.
pub(super) async fn page(
    engine: &dyn Engine,
    after: &str,
    limit: usize,
) -> Result<Vec<Token>, Error> {
    let decode = |entry: &CatalogEntry| {
        let id = str::from_utf8(&entry.key[PREFIX.len()..]).map_err(|_| Malformed)?;
        Token::decode(id, &entry.value)
    };
    let keys = [key(after), vec![0]].concat()..PREFIX_END.into();
    engine.catalog_scan(keys, Order::Ascending, limit).await?.iter().map(decode).collect()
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
        assert!(Token::decode("a", b"\x02").unwrap_err().to_string().contains("version 2"));
    }
}
