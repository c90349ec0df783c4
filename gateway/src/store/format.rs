//! A value of the catalog: a version, and then bytes or JSON.

use saltline_engine::encoding::{Malformed, Reader};
use saltline_engine::{Catalog, CatalogChange, Error};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Format {
    pub version: u8,
    /// For the error about a newer version.
    pub name: &'static str,
}

impl Format {
    pub fn put(&self, key: impl Into<Vec<u8>>, bytes: &[u8]) -> CatalogChange {
        CatalogChange::put(key, [&[self.version], bytes].concat())
    }

    pub fn put_json(&self, key: impl Into<Vec<u8>>, value: &impl Serialize) -> CatalogChange {
        // Texts and numbers always serialise.
        self.put(key, &serde_json::to_vec(value).unwrap_or_default())
    }

    pub fn open<'a>(&self, value: &'a [u8]) -> Result<Reader<'a>, Error> {
        Reader::versioned(value, self.version, self.name)
    }

    pub fn json<T: DeserializeOwned>(&self, value: &[u8]) -> Result<T, Error> {
        Ok(serde_json::from_slice(self.open(value)?.0).map_err(|_| Malformed)?)
    }

    pub async fn get_json<T: DeserializeOwned>(
        &self,
        catalog: &dyn Catalog,
        key: &[u8],
    ) -> Result<Option<T>, Error> {
        catalog.catalog_get(key).await?.map(|value| self.json(&value)).transpose()
    }
}
