//! Finding the devices that have several tags, without reading the others.

use futures_util::future::try_join_all;
use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, Error, Order};

use super::entries::digest;
use crate::base::tag::Tag;
use crate::store::keys;

/// One step through the ids from `start` on that begin with `prefix`, reading `count` for each tag.
///
/// Returns those that the index lists under all `tags`, and the start of the next step if there is one.
pub async fn candidates(
    catalog: &dyn Catalog,
    tags: &[Tag],
    prefix: &str,
    start: &str,
    count: usize,
) -> Result<(Vec<String>, Option<String>), Error> {
    let list = |tag| listed(catalog, tag, prefix, start.max(prefix), count);
    let lists = try_join_all(tags.iter().map(list)).await?;
    let Some(shortest) = lists.iter().min_by_key(|ids| ids.len()) else {
        return Ok((Vec::new(), None));
    };
    let in_all = |id: &&String| lists.iter().all(|ids| ids.binary_search(id).is_ok());
    let found = shortest.iter().filter(in_all).cloned().collect();

    // Every list is complete up to the first place where one was cut off.
    let cut = lists.iter().filter(|ids| ids.len() == count).filter_map(|ids| ids.last()).min();
    let next = cut.and_then(|cut| {
        // No match can come before any list's next id, so a rare tag leaps over a common one.
        lists.iter().try_fold(format!("{cut}\0"), |next, ids| {
            match ids.get(ids.partition_point(|id| id <= cut)) {
                Some(id) => Some(next.max(id.clone())),
                None => (ids.len() == count).then_some(next),
            }
        })
    });
    Ok((found, next))
}

async fn listed(
    catalog: &dyn Catalog,
    tag: &Tag,
    prefix: &str,
    start: &str,
    count: usize,
) -> Result<Vec<String>, Error> {
    let digest = digest(&tag.key, &tag.value);
    // UTF-8 has no byte 0xff.
    let range = keys::tagged(digest, start)..[keys::tagged(digest, prefix), vec![0xff]].concat();
    if range.is_empty() {
        return Ok(Vec::new());
    }
    let before_id = keys::tagged(digest, "").len();
    let id = |key: &[u8]| Ok(str::from_utf8(&key[before_id..]).map_err(|_| Malformed)?.to_owned());
    let entries = catalog.catalog_scan(range, Order::Ascending, count).await?;
    entries.iter().map(|entry| id(&entry.key)).collect()
}
