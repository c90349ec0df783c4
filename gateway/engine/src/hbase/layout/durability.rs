//! Refusing a cluster that would acknowledge `FSYNC_WAL` without forcing its log to disk.
//!
//! HBase's default log, `asyncfs`, writes out whenever 64 KiB have gathered. If the request for the sync has not
//! reached it by then, it syncs as `hbase.wal.hsync` says, and then counts the request as served. No client can prevent that.

use std::collections::BTreeMap;

use saltline_hbase::{Client, ServerSettings};

use super::tables::READ_TIMEOUT;
use crate::model::Error;

const REMEDY: &str =
    "set hbase.wal.hsync to true in the hbase-site.xml of every region server, and restart them";

pub async fn check_durability(client: &Client) -> Result<(), Error> {
    let servers = client.admin().with_timeout(2 * READ_TIMEOUT).server_settings().await?;
    // One that is paused or dying must not keep a gateway from starting.
    if servers.iter().all(|it| it.settings.is_err())
        && let Some(ServerSettings { server, settings: Err(cause) }) = servers.first()
    {
        return Err(Error::Unavailable(format!(
            "cannot check that the region server {server} forces its log to disk ({cause}). \
             If it is not so already, {REMEDY}; then add hsync=true to the address"
        )));
    }
    for ServerSettings { server, settings } in servers {
        match settings {
            Ok(settings) if forces_log(&settings) => {}
            Ok(_) => {
                return Err(Error::Refused(format!(
                    "the region server {server} would acknowledge large writes before they are on disk: {REMEDY}"
                )));
            }
            Err(cause) => tracing::warn!(
                "cannot check that the region server {server} forces its log to disk ({cause}). \
                 If it is not so already, {REMEDY}"
            ),
        }
    }
    Ok(())
}

fn forces_log(settings: &BTreeMap<String, String>) -> bool {
    let is = |name, value| settings.get(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    is("hbase.wal.hsync", "true")
        || is("hbase.wal.provider", "filesystem")
        || (is("hbase.wal.provider", "multiwal")
            && is("hbase.wal.regiongrouping.delegate.provider", "filesystem"))
}
