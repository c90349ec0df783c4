//! Gateway addresses as programs spell them.

use std::fmt;
use std::net::IpAddr;

use crate::Error;

const DEFAULT_PORT: u16 = 1883;
const DEFAULT_TLS_PORT: u16 = 8883;

/// Whether what is sent to this host stays on this machine.
pub fn is_loopback_host(host: &str) -> bool {
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// An IPv6 address keeps its brackets.
    pub(super) host: String,
    pub(super) port: u16,
    pub(crate) is_tls: bool,
}

impl Address {
    /// Reads `mqtt[s]://HOST[:PORT][,[mqtt[s]://]HOST[:PORT]]...`. A scheme holds until the next.
    pub(crate) fn parse_list(url: &str) -> Result<Vec<Self>, Error> {
        if url.contains('@') {
            // The address is left out of the message, since it holds a secret.
            let advice = "give the token or password to the client's builder, not in the address";
            return Err(Error::Config(advice.into()));
        }
        let mut is_tls = false;
        let parse = |one: &str| {
            Self::parse(one.trim(), is_tls)
                .inspect(|address| is_tls = address.is_tls)
                .map_err(|fault| Error::Config(format!("the gateway address {url:?} {fault}")))
        };
        url.split(',').map(parse).collect()
    }

    /// Whether others on the network could read what is sent to it.
    pub(crate) fn is_exposed(&self) -> bool {
        !self.is_tls && !is_loopback_host(&self.host)
    }

    fn parse(text: &str, follows_tls: bool) -> Result<Self, &'static str> {
        let (scheme, rest) =
            text.split_once("://").unwrap_or((if follows_tls { "mqtts" } else { "mqtt" }, text));
        let is_tls = match scheme.to_ascii_lowercase().as_str() {
            "mqtt" | "tcp" => false,
            "mqtts" | "ssl" if cfg!(feature = "tls") => true,
            "mqtts" | "ssl" => return Err("asks for TLS, which needs the SDK's feature `tls`"),
            _ => return Err("must start with mqtt:// or mqtts://, as in mqtt://localhost:1883"),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !rest.ends_with(']') => (host, port.parse().unwrap_or(0)),
            _ => (rest, if is_tls { DEFAULT_TLS_PORT } else { DEFAULT_PORT }),
        };
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        let is_valid = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ipv6) => ipv6.parse::<std::net::Ipv6Addr>().is_ok(),
            None => !host.is_empty() && host.chars().all(is_name),
        };
        match (is_valid, port) {
            (false, _) => Err("needs a host name, an IPv4 address or an IPv6 address in brackets"),
            (_, 0) => Err("needs a port from 1 to 65535, and nothing after it"),
            _ => Ok(Self { host: host.to_owned(), port, is_tls }),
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
        let with_tls =
            if cfg!(feature = "tls") { "a:8883 b:8883 c:1883 " } else { "feature `tls`" };
        assert!(read("mqtts://a,b,mqtt://c").contains(with_tls));
        assert!(read("http://a:8183").contains("must start with mqtt://"));
        assert!(read("mqtt://a:70000").contains("port"));
        assert!(read("mqtt://a,").contains("host name"));
        assert!(read("mqtt://::1").contains("brackets"));
        assert!(!read("mqtt://me:secret@a").contains("secret"));
    }
}
