//! Names of servers and tables.

use std::fmt;
use std::str::FromStr;

use crate::{Error, proto};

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
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.rsplit_once(':')
            .and_then(|(host, port)| {
                Some(Self { host: host.trim_matches(['[', ']']).into(), port: port.parse().ok()? })
            })
            .filter(|address| !address.host.is_empty())
            .ok_or_else(|| Error::Invalid(format!("{text:?} is not HOST:PORT")))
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
pub struct TableName {
    namespace: String,
    qualifier: String,
}

const DEFAULT_NAMESPACE: &str = "default";

impl TableName {
    /// The namespace, unless it is the default one.
    pub fn namespace(&self) -> Option<&str> {
        (self.namespace != DEFAULT_NAMESPACE).then_some(&self.namespace)
    }

    pub(crate) fn to_proto(&self) -> proto::TableName {
        proto::TableName {
            namespace: self.namespace.clone().into(),
            qualifier: self.qualifier.clone().into(),
        }
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (namespace, qualifier) = text.split_once(':').unwrap_or((DEFAULT_NAMESPACE, text));
        let legal = |part: &str, signs: &str| {
            (1..=255).contains(&part.len())
                && !part.starts_with(['-', '.'])
                && part.chars().all(|c| c.is_alphanumeric() || signs.contains(c))
        };
        if !legal(namespace, "_") || !legal(qualifier, "_-.") {
            return Err(Error::Invalid(format!(
                "{text:?} is not a table name: write TABLE or NAMESPACE:TABLE in letters, digits and `_` \
                 (TABLE may also hold `-` and `.`, though not first)"
            )));
        }
        Ok(Self { namespace: namespace.into(), qualifier: qualifier.into() })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{namespace}:{}", self.qualifier),
            None => f.write_str(&self.qualifier),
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
