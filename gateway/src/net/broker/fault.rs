//! What can go wrong with a broker.

use std::fmt;

use rumqttc::{self as v3, v5};

use super::filters::unshared;

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0:#}")]
    Tls(anyhow::Error),
    #[error(transparent)]
    V3(Box<v3::ConnectionError>),
    #[error(transparent)]
    V5(Box<v5::ConnectionError>),
    #[error(transparent)]
    Catalog(saltline_engine::Error),
    #[error("its messages wait, since {0}")]
    Write(saltline_engine::Error),
    #[error("its topics could not be subscribed to")]
    Subscribe,
    #[error("it {0}")]
    Refused(Refused),
    #[error(
        "another client has set the Sparkplug host offline, which takes a new connection to undo"
    )]
    HostOffline,
    #[error("its connection was closed")]
    Closed,
}

impl From<v3::ConnectionError> for Fault {
    fn from(error: v3::ConnectionError) -> Self {
        Self::V3(error.into())
    }
}

impl From<v5::ConnectionError> for Fault {
    fn from(error: v5::ConnectionError) -> Self {
        Self::V5(error.into())
    }
}

/// The filters that a broker does not allow.
#[derive(Debug)]
pub struct Refused(pub Vec<String>);

impl fmt::Display for Refused {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "refuses the topics {:?}", self.0)?;
        if self.0.iter().any(|filter| unshared(filter) == "#") {
            formatter.write_str(
                "; name narrower ones with `topics` under [[subscribe]], or let this account \
                 subscribe to #, which EMQX denies by default: put \
                 {allow, {username, \"NAME\"}, subscribe, [\"#\"]}. first in its acl.conf",
            )?;
        }
        Ok(())
    }
}
