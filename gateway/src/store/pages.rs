//! Reading all entries under a prefix, a bounded page at a time.

use std::ops::Range;

use saltline_engine::{Catalog, CatalogEntry, Error};

use crate::store::keys::{self, Key};

const PAGE_ENTRIES: usize = 2048;
const PAGE_BYTES: usize = 1 << 20;

pub struct Pages<'a> {
    catalog: &'a dyn Catalog,
    keys: Range<Key>,
}

impl<'a> Pages<'a> {
    pub fn under(catalog: &'a dyn Catalog, prefix: &str) -> Self {
        Self { catalog, keys: keys::under(prefix.as_bytes()) }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<CatalogEntry>>, Error> {
        let page = self.catalog.catalog_page(self.keys.clone(), PAGE_ENTRIES, PAGE_BYTES).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.keys.start = keys::only(last.key.clone()).end;
        Ok(Some(page))
    }
}
