//! Which database's devices go without a prefix: the first that is written to. The catalog remembers it.
//!
//! Only an admin's write settles that for everyone. Until one has, each token's scope has a first of its own.

use saltline_engine::encoding::Reader;
use saltline_engine::{CatalogChange, CatalogEntry, Engine, Error, Order, Write};
use tokio::sync::OnceCell;

use crate::access::Rights;
use crate::gateway::Gateway;
use crate::ingest::cause::{Cause, Code, quoted};
use crate::time;

const VERSION: u8 = 1;
/// A claim's key goes on with its time and a random number.
const CLAIM_PREFIX: &[u8] = b"line-database/";
/// Here the scope and a 0 come before those.
const SCOPE_CLAIM_PREFIX: &[u8] = b"line-database-of/";

#[derive(Default)]
pub struct FirstDatabase(OnceCell<String>);

/// What goes before the device ids of the database `name`, or why it is refused.
pub async fn device_prefix<'a>(
    gateway: &'a Gateway,
    name: &str,
    rights: &Rights,
) -> Result<Result<&'a str, Cause>, Error> {
    let mapped = &gateway.settings.line_protocol.databases;
    if let Some(prefix) = mapped.get(name) {
        return Ok(Ok(prefix));
    }
    let first = match mapped.iter().find(|(_, prefix)| prefix.is_empty()) {
        Some((first, _)) => first.clone(),
        None => first(gateway, name, rights).await?,
    };
    if first == name {
        return Ok(Ok(""));
    }
    let [first, prefix, name] =
        [first.as_str(), &format!("{name}/"), name].map(|text| quoted(text.as_bytes()));
    let reason = format!(
        "the series of the database {name} could merge with those of {first}; give it a device \
         prefix in the configuration: [line_protocol.databases] {name} = {prefix}"
    );
    Ok(Err(Cause::new(Code::SecondDatabase, reason)))
}

async fn first(gateway: &Gateway, name: &str, rights: &Rights) -> Result<String, Error> {
    let (engine, settled) = (&*gateway.engine, &gateway.first_database.0);
    if rights.is_admin() || settled.initialized() || !claims(engine, CLAIM_PREFIX).await?.is_empty()
    {
        return settled.get_or_try_init(|| claim(engine, CLAIM_PREFIX, name)).await.cloned();
    }
    claim(engine, &[SCOPE_CLAIM_PREFIX, rights.scope.as_bytes(), &[0]].concat(), name).await
}

/// Returns the first database under `prefix`, which is `name` if there was none.
async fn claim(engine: &dyn Engine, prefix: &[u8], name: &str) -> Result<String, Error> {
    if let Some(first) = claims(engine, prefix).await?.into_iter().next() {
        return Ok(first);
    }
    // The catalog has no compare-and-set. Of two gateways that claim at once, at least one sees the other and withdraws.
    let key = [prefix, &time::now().to_be_bytes(), &fastrand::u64(..).to_be_bytes()].concat();
    let value = [&[VERSION], name.as_bytes()].concat();
    engine.write(Write::to_catalog(vec![CatalogChange::put(key.clone(), value)])).await?;
    if claims(engine, prefix).await?.iter().all(|claimed| claimed == name) {
        return Ok(name.into());
    }
    engine.write(Write::to_catalog(vec![CatalogChange::remove(key)])).await?;
    Err(Error::Unavailable("another gateway is recording the first database".into()))
}

/// Oldest first.
async fn claims(engine: &dyn Engine, prefix: &[u8]) -> Result<Vec<String>, Error> {
    let name = |entry: &CatalogEntry| {
        let Reader(name) =
            Reader::versioned(&entry.value, VERSION, "the record of the first database")?;
        Ok(String::from_utf8_lossy(name).into_owned())
    };
    // No time starts with the byte 0xff.
    let keys = prefix.to_vec()..[prefix, &[0xff]].concat();
    engine.catalog_scan(keys, Order::Ascending, usize::MAX).await?.iter().map(name).collect()
}
