//! Where a backup is, and how to reach it.

use std::fmt;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::{HttpClient, HttpConnector};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use reqwest::Url;
use saltline_sdk::{Tls, is_loopback_host};
use serde::Deserialize;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Location {
    Folder(PathBuf),
    S3 { bucket: String, prefix: Path },
}

#[derive(Debug, thiserror::Error)]
#[error(
    "expected file:///FOLDER or s3://BUCKET/PREFIX; S3's keys and endpoint go in the variables AWS_*"
)]
pub struct InvalidLocation;

impl FromStr for Location {
    type Err = InvalidLocation;

    fn from_str(text: &str) -> Result<Self, InvalidLocation> {
        if !text.contains("://") && !text.is_empty() {
            return Ok(Self::Folder(text.into()));
        }
        let is_bare = |url: &Url| {
            !url.authority().contains(['@', ':']) && url.query().or(url.fragment()).is_none()
        };
        let url = Url::parse(text).ok().filter(is_bare).ok_or(InvalidLocation)?;
        match (url.scheme(), url.host_str()) {
            ("file", _) => url.to_file_path().map(Self::Folder).map_err(|()| InvalidLocation),
            ("s3", Some(bucket)) => {
                let prefix = Path::from_url_path(url.path()).map_err(|_| InvalidLocation)?;
                Ok(Self::S3 { bucket: bucket.into(), prefix })
            }
            _ => Err(InvalidLocation),
        }
    }
}

impl TryFrom<String> for Location {
    type Error = InvalidLocation;

    fn try_from(text: String) -> Result<Self, InvalidLocation> {
        text.parse()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(formatter),
            Self::S3 { bucket, prefix } => write!(formatter, "s3://{bucket}/{prefix}"),
        }
    }
}

impl Location {
    /// It sends no request, and blocks. A folder is made if it is missing and `is_written`.
    pub(super) fn open(&self, is_written: bool) -> anyhow::Result<Arc<dyn ObjectStore>> {
        match self {
            Self::Folder(path) => {
                if is_written {
                    // It holds all that the data folder does.
                    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
                }
                Ok(Arc::new(
                    LocalFileSystem::new_with_prefix(path)?
                        .with_fsync(true)
                        .with_automatic_cleanup(true),
                ))
            }
            Self::S3 { bucket, prefix } => {
                Ok(Arc::new(PrefixStore::new(s3(bucket)?, prefix.clone())))
            }
        }
    }
}

fn s3(bucket: &str) -> anyhow::Result<impl ObjectStore> {
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    // Without keys, the library would ask the network for those of a cloud machine.
    ensure!(
        [Key::AccessKeyId, Key::SecretAccessKey]
            .iter()
            .all(|key| builder.get_config_value(key).is_some()),
        "S3 needs the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    );
    let endpoint =
        builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
    let endpoint =
        endpoint.map(|url| Url::parse(&url)).transpose().context("AWS_ENDPOINT_URL is no URL")?;
    let is_local = endpoint.as_ref().and_then(Url::host_str).is_some_and(is_loopback_host);
    let is_plain = endpoint.is_some_and(|url| url.scheme() != "https");
    let allows_plain = builder.get_config_value(&Key::Client(ClientConfigKey::AllowHttp));
    ensure!(
        !is_plain
            || is_local
            || allows_plain.is_some_and(|word| ["true", "1"].contains(&&*word.to_lowercase())),
        "the backup would cross the network without TLS; use https://, or accept that with AWS_ALLOW_HTTP=true"
    );
    let tls = if is_plain { Tls::trusting_no_one()? } else { Tls::with_system_roots()? };
    let client = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
    let client = client.tls_backend_preconfigured(rustls::ClientConfig::clone(&tls.config()));
    let client = if is_local { client.no_proxy() } else { client }.build()?;
    // The callers try again themselves, and meanwhile say that it fails.
    let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
    Ok(builder.with_http_connector(Connector(client)).with_retry(retry).build()?)
}

/// The library's own client would want a second TLS provider.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}
