//! A region server's settings. No RPC gives them, so they come from `/conf` on its web port.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use crate::cluster::Cluster;
use crate::connection::Service;
use crate::{Address, proto};

const TIMEOUT: Duration = Duration::from_secs(5);

type Failure = Box<dyn Error + Send + Sync>;

/// What one region server runs with.
#[derive(Debug)]
pub struct ServerSettings {
    /// Its RPC address.
    pub server: Address,
    /// Its settings by name, or why they could not be read. One that is left at its default may be missing.
    pub settings: Result<BTreeMap<String, String>, String>,
}

pub(crate) async fn read(cluster: &Cluster, server: Address) -> ServerSettings {
    let settings = fetch(cluster, &server).await.map_err(|cause| cause.to_string());
    ServerSettings { server, settings }
}

async fn fetch(cluster: &Cluster, server: &Address) -> Result<BTreeMap<String, String>, Failure> {
    let connection = cluster.connection(server, Service::REGION_ADMIN);
    let (info, _): (proto::List<proto::ServerInfo>, _) =
        connection.call("GetServerInfo", &(), &[], TIMEOUT).await?;
    let port = info.items.first().and_then(|info| u16::try_from(info.web_port).ok());
    let port = port.filter(|&port| port > 0).ok_or("it has no web port")?;
    let url = format!("http://{}/conf?format=json", Address { port, ..server.clone() });
    tokio::task::spawn_blocking(move || {
        let options = ureq::config::Config::builder().proxy(None).max_redirects(0);
        let agent = options.timeout_global(Some(TIMEOUT)).build().new_agent();
        let page = agent.get(&url).call().and_then(|mut answer| answer.body_mut().read_to_vec());
        let page = page.map_err(|cause| format!("{url}: {cause}"))?;
        Ok(parse(&page).ok_or_else(|| format!("{url} lists no settings"))?)
    })
    .await?
}

fn parse(page: &[u8]) -> Option<BTreeMap<String, String>> {
    let page: serde_json::Value = serde_json::from_slice(page).ok()?;
    let settings = page["properties"].as_array()?.iter().filter_map(|property| {
        Some((property["key"].as_str()?.into(), property["value"].as_str()?.trim().into()))
    });
    Some(settings.collect())
}
