//! Names of servers and tables.

use std::fmt;
use std::str::FromStr;

use crate::proto;

/// Why a text is no [`Address`] or no [`TableName`].
#[derive(Debug, Clone, thiserror::Error)]
pub enum NameError {
    /// It is no address.
    #[error("{0:?} is not HOST:PORT")]
    Address(String),
    /// It is no table name.
    #[error(
        "{0:?} is not a table name: write TABLE or NAMESPACE:TABLE in letters, digits and `_` \
         (TABLE may also hold `-` and `.`, though not first)"
    )]
    Table(String),
}

/// A server's host and RPC port, written `host:port` or `[::1]:port`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    /// A host name or an IP address.
    pub host: String,
    /// 16000 for a master and 16020 for a region server, unless the cluster chose others.
    pub port: u16,
}

impl Address {
    pub(crate) fn of(server: proto::ServerName) -> Option<Self> {
        Some(Self { host: server.host, port: server.port.try_into().ok()? })
    }
}

impl FromStr for Address {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        text.rsplit_once(':')
            .and_then(|(host, port)| {
                Some(Self { host: host.trim_matches(['[', ']']).into(), port: port.parse().ok()? })
            })
            .filter(|address| !address.host.is_empty())
            .ok_or_else(|| NameError::Address(text.into()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// A table's name, written `table` or `namespace:table`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TableName(pub(crate) proto::TableName);

const DEFAULT_NAMESPACE: &str = "default";

impl TableName {
    /// The namespace, unless it is the default one.
    pub fn namespace(&self) -> Option<&str> {
        (self.0.namespace != DEFAULT_NAMESPACE).then_some(&self.0.namespace)
    }
}

impl FromStr for TableName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let (namespace, qualifier) = text.split_once(':').unwrap_or((DEFAULT_NAMESPACE, text));
        let legal = |part: &str, signs: &str| {
            (1..=255).contains(&part.len())
                && !part.starts_with(['-', '.'])
                && part.chars().all(|c| c.is_alphanumeric() || signs.contains(c))
        };
        if !legal(namespace, "_") || !legal(qualifier, "_-.") {
            return Err(NameError::Table(text.into()));
        }
        Ok(Self(proto::TableName { namespace: namespace.into(), qualifier: qualifier.into() }))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{namespace}:{}", self.0.qualifier),
            None => f.write_str(&self.0.qualifier),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_print_as_they_are_written() {
        for text in ["master-1:16000", "[::1]:16020"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in ["telemetry", "iot:plant-1.raw"] {
            assert_eq!(text.parse::<TableName>().unwrap().to_string(), text);
        }
        assert_eq!("default:t".parse::<TableName>().unwrap().to_string(), "t");
    }

    #[test]
    fn illegal_names_are_refused() {
        for text in ["", "host", ":1", "host:", "host:65536"] {
            assert!(text.parse::<Address>().is_err(), "{text:?}");
        }
        for text in ["", "a:", ":a", "a:b:c", "a,b", "a b", "-a", "a-b:c", "a'b"] {
            assert!(text.parse::<TableName>().is_err(), "{text:?}");
        }
    }
}
