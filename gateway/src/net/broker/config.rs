//! A `[[subscribe]]` entry of the configuration, or a `--subscribe` address.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use saltline_sdk::{Tls, is_loopback_host};
use serde::Deserialize;

use super::filters::QUEUE;
use crate::base::entries::{Entry, one_or_many};
use crate::base::topic::any_overlaps;
use crate::net::mqtt::is_valid_filter;

const DEFAULT_PORT: u16 = 1883;
const DEFAULT_TLS_PORT: u16 = 8883;
const EXPECTED_ADDRESS: &str =
    "a broker's address must look like mqtt://HOST:1883 or mqtts://HOST:8883";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Version {
    #[serde(rename = "3.1.1")]
    V311,
    #[serde(rename = "5")]
    V5,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    url: String,
    username: Option<String>,
    password: Option<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    topics: Vec<String>,
    group: Option<String>,
    client_id: Option<String>,
    version: Option<Version>,
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
    #[serde(default)]
    allow_plaintext: bool,
}

/// `docs/broker.md` explains the fields.
#[derive(Clone)]
pub struct Broker {
    pub(super) host: String,
    pub(super) port: u16,
    /// A user name and a password.
    pub(super) credentials: Option<(String, String)>,
    pub(super) topics: Vec<String>,
    pub(super) group: Option<String>,
    pub(super) client_id: Option<String>,
    pub(super) version: Option<Version>,
    /// `None` for plain TCP.
    pub(crate) tls: Option<TlsFiles>,
    allow_plaintext: bool,
}

#[derive(Clone)]
pub struct TlsFiles {
    pub ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

/// No message repeats the address, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum InvalidBroker {
    #[error("{EXPECTED_ADDRESS}")]
    Address,
    #[error("{EXPECTED_ADDRESS}: {0}")]
    Url(<Url as FromStr>::Err),
    #[error("{0:?} is not a topic filter such as sensors/+/up or tele/#")]
    Topic(String),
    #[error("a password needs a username")]
    PasswordWithoutUser,
    #[error("ca, cert and key need an mqtts:// address")]
    FilesWithoutTls,
    #[error("a shared subscription is set with the key group, not with $share/ in a topic")]
    SharedTopic,
    #[error("a $queue/ topic cannot be in a group, or overlap a topic without $queue/")]
    QueueTopic,
    #[error("a group or client_id cannot be empty, or hold /, + or #")]
    Name,
}

impl Broker {
    /// Whether a password would leave this machine unencrypted, and its own entry does not allow that.
    pub(super) fn exposes_credentials(&self) -> bool {
        let is_safe = self.tls.is_some() || is_loopback_host(&self.host);
        self.credentials.is_some() && !is_safe && !self.allow_plaintext
    }

    /// Reads the files anew, so that a renewed certificate is used from the next connection on.
    pub(super) async fn load_tls(&self) -> anyhow::Result<Option<Tls>> {
        let Some(TlsFiles { ca, cert, key }) = self.tls.clone() else { return Ok(None) };
        let load = move || crate::net::tls::client(ca.as_deref(), cert.as_deref(), key.as_deref());
        tokio::task::spawn_blocking(load).await?.map(Some)
    }
}

impl Entry for Broker {
    type Written = Written;
    const MAIN_KEY: &str = "url";
}

impl TryFrom<Written> for Broker {
    type Error = InvalidBroker;

    fn try_from(written: Written) -> Result<Self, InvalidBroker> {
        let text = written.url.trim();
        let url =
            if text.contains("://") { text.parse() } else { format!("mqtt://{text}").parse() };
        let url: Url = url.map_err(InvalidBroker::Url)?;
        let is_tls = match (url.scheme(), url.path(), url.query()) {
            ("mqtt" | "tcp", "" | "/", None) => false,
            ("mqtts" | "ssl", "" | "/", None) => true,
            _ => return Err(InvalidBroker::Address),
        };
        let files = TlsFiles { ca: written.ca, cert: written.cert, key: written.key };
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let username = written.username.unwrap_or_else(|| decoded(url.username()));
        let password = written.password.or(url.password().map(decoded));
        let is_name = |name: &String| saltline_sdk::wire::is_client_id(name);
        let clashes =
            |queued: &str| written.group.is_some() || any_overlaps(&written.topics, queued);
        if let Some(topic) = written.topics.iter().find(|topic| !is_valid_filter(topic)) {
            Err(InvalidBroker::Topic(topic.clone()))
        } else if username.is_empty() && password.is_some() {
            Err(InvalidBroker::PasswordWithoutUser)
        } else if !is_tls && [&files.ca, &files.cert, &files.key].into_iter().any(Option::is_some) {
            Err(InvalidBroker::FilesWithoutTls)
        } else if written.topics.iter().any(|topic| topic.starts_with("$share/")) {
            Err(InvalidBroker::SharedTopic)
        } else if written.topics.iter().filter_map(|topic| topic.strip_prefix(QUEUE)).any(clashes) {
            Err(InvalidBroker::QueueTopic)
        } else if !written.group.iter().chain(&written.client_id).all(is_name) {
            Err(InvalidBroker::Name)
        } else {
            let host = url.host_str().filter(|host| !host.is_empty());
            Ok(Self {
                host: host.ok_or(InvalidBroker::Address)?.into(),
                port: url.port().unwrap_or(if is_tls { DEFAULT_TLS_PORT } else { DEFAULT_PORT }),
                credentials: (!username.is_empty())
                    .then(|| (username, password.unwrap_or_default())),
                topics: if written.topics.is_empty() { vec!["#".into()] } else { written.topics },
                group: written.group,
                client_id: written.client_id,
                version: written.version,
                tls: is_tls.then_some(files),
                allow_plaintext: written.allow_plaintext,
            })
        }
    }
}

impl FromStr for Broker {
    type Err = InvalidBroker;

    fn from_str(url: &str) -> Result<Self, InvalidBroker> {
        Written { url: url.into(), ..Written::default() }.try_into()
    }
}

/// Without the credentials.
impl fmt::Display for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "mqtts" } else { "mqtt" };
        write!(formatter, "{scheme}://{}:{}", self.host, self.port)
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self} {:?}", self.topics)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_and_never_show_their_password() {
        let read = |url: &str| {
            url.parse::<Broker>().map_or_else(|error| error.to_string(), |ok| format!("{ok:?}"))
        };
        assert_eq!(read("MQTT://me:secret@a/"), r##"mqtt://a:1883 ["#"]"##);
        assert_eq!(read("[::1]:2"), r##"mqtt://[::1]:2 ["#"]"##);
        assert_eq!(read("mqtts://a"), r##"mqtts://a:8883 ["#"]"##);
        let exposes = |url: &str| url.parse::<Broker>().unwrap().exposes_credentials();
        assert!(exposes("mqtt://me:secret@a") && exposes("mqtt://me@192.0.2.1"));
        assert!(!["mqtts://me:x@a", "mqtt://me:x@[::1]", "mqtt://a"].into_iter().any(exposes));
        for url in ["http://me:secret@a", "mqtt://me:secret@a:70000", "mqtt://", "mqtt://a/topic"] {
            assert!(read(url).contains("must look like") && !read(url).contains("secret"), "{url}");
        }
        let file: crate::Settings = toml::from_str("subscribe = ['a', { url = 'b' }]").unwrap();
        assert_eq!(file.subscribe.len(), 2);
        let broker: Broker = "mqtt://app%40ttn:p%2Fq@a".parse().unwrap();
        assert_eq!(broker.credentials, Some(("app@ttn".into(), "p/q".into())));
    }
}
