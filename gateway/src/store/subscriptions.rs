//! The topic filters that this gateway has had at other brokers.

use std::collections::BTreeSet;

use saltline_engine::{Catalog, Error};

use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "the record of subscriptions" };

/// Records `filters`, and returns the others that this client has ever had.
///
/// MQTT has no way to list a session's subscriptions, and one that outlived its setting would bring second copies.
pub async fn earlier_filters(
    engine: &dyn Catalog,
    client_id: &str,
    filters: &[String],
) -> Result<Vec<String>, Error> {
    let key = keys::subscriptions(client_id);
    let mut known: BTreeSet<String> = FORMAT.get_json(engine, &key).await?.unwrap_or_default();
    if !filters.iter().all(|filter| known.contains(filter)) {
        known.extend(filters.iter().cloned());
        engine.catalog_write(vec![FORMAT.put_json(key, &known)]).await?;
    }
    Ok(known.into_iter().filter(|filter| !filters.contains(filter)).collect())
}

/// Records that `broker` has a session for this client, and returns whether it had one before.
pub async fn note_session(
    engine: &dyn Catalog,
    broker: &str,
    client_id: &str,
) -> Result<bool, Error> {
    let key = keys::subscriptions(&format!("{client_id}\0{broker}"));
    let is_known = engine.catalog_get(&key).await?.is_some();
    if !is_known {
        engine.catalog_write(vec![FORMAT.put_json(key, &[""; 0])]).await?;
    }
    Ok(is_known)
}
