//! Gateway addresses as programs spell them.

use std::fmt;

use crate::Error;

const DEFAULT_PORT: u16 = 1883;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// An IPv6 address keeps its brackets.
    pub(super) host: String,
    pub(super) port: u16,
}

impl Address {
    /// Reads `mqtt://HOST[:PORT][,[mqtt://]HOST[:PORT]]...`.
    pub(crate) fn parse_list(url: &str) -> Result<Vec<Self>, Error> {
        if url.contains('@') {
            // The address is left out of the message, since it holds a secret.
            let advice = "give the token or password to the client's builder, not in the address";
            return Err(Error::Config(advice.into()));
        }
        let parse = |one: &str| {
            Self::parse(one.trim())
                .map_err(|fault| Error::Config(format!("the gateway address {url:?} {fault}")))
        };
        url.split(',').map(parse).collect()
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("mqtt", text));
        match scheme.to_ascii_lowercase().as_str() {
            "mqtt" | "tcp" => {}
            "mqtts" | "ssl" => return Err("asks for TLS, which this release does not support"),
            _ => return Err("must start with mqtt://, as in mqtt://localhost:1883"),
        }
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !rest.ends_with(']') => (host, port.parse().unwrap_or(0)),
            _ => (rest, DEFAULT_PORT),
        };
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        let is_valid = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ipv6) => ipv6.parse::<std::net::Ipv6Addr>().is_ok(),
            None => !host.is_empty() && host.chars().all(is_name),
        };
        match (is_valid, port) {
            (false, _) => Err("needs a host name, an IPv4 address or an IPv6 address in brackets"),
            (_, 0) => Err("needs a port from 1 to 65535, and nothing after it"),
            _ => Ok(Self { host: host.to_owned(), port }),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> String {
        match Address::parse_list(url) {
            Ok(addresses) => addresses.iter().map(|address| format!("{address} ")).collect(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn usual_spellings_are_read_and_others_name_their_fault() {
        assert_eq!(read("mqtt://a:1,b:2"), "a:1 b:2 ");
        assert_eq!(read(" MQTT://a/, mqtt://[::1]:2,[::1]"), "a:1883 [::1]:2 [::1]:1883 ");
        assert_eq!(read("localhost:1884"), "localhost:1884 ");
        assert!(read("mqtts://a").contains("TLS"));
        assert!(read("http://a:8183").contains("must start with mqtt://"));
        assert!(read("mqtt://a:70000").contains("port"));
        assert!(read("mqtt://a,").contains("host name"));
        assert!(read("mqtt://::1").contains("brackets"));
        assert!(!read("mqtt://me:secret@a").contains("secret"));
    }
}
