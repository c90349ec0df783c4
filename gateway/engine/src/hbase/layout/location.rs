//! The `hbase://` address of a store.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use itertools::Itertools;
use saltline_hbase::{Address, Kerberos, Protection, TableName};
use saltline_sdk::RowKey;

const FORM: &str = "hbase://[USER@]HOST:PORT[,HOST:PORT]/[NAMESPACE:]TABLE";
const COMPRESSIONS: [&str; 5] = ["GZ", "SNAPPY", "ZSTD", "LZ4", "NONE"];

/// `hbase://[USER@]HOST:PORT[,HOST:PORT]/[NAMESPACE:]TABLE[?OPTION=VALUE&…]`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// Masters or region servers. Any one of them is enough.
    pub seeds: Vec<Address>,
    pub user: String,
    pub points: TableName,
    pub catalog: TableName,
    /// That of a new table, if one was asked for. An existing table says which it has.
    pub layout: Option<Layout>,
    /// How many regions a new points table starts with. A write syncs once for each that it touches.
    pub regions: u8,
    /// The codec of new tables. The default needs nothing installed on the servers.
    pub compression: String,
    /// Whether the operator says that the region servers force their logs, where that cannot be read from them.
    pub vouches_for_hsync: bool,
    pub kerberos: Option<Kerberos>,
    pub tls: Option<TlsFiles>,
}

/// In PEM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    /// `None` trusts the system's authorities.
    pub ca: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// A cell for all of a device's points in a write.
    #[default]
    Packed,
    /// A row for each point and a column for each metric, which other tools can map.
    Plain,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}; the address has the form {FORM}")]
pub struct LocationError(Fault);

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it does not start with hbase://")]
    Scheme,
    #[error("HBase's simple authentication takes a user name and no password")]
    User,
    #[error(transparent)]
    Name(#[from] saltline_hbase::NameError),
    #[error("regions is a number from 1 to 100")]
    Regions,
    #[error("compression is one of {}", COMPRESSIONS.join(", "))]
    Compression,
    #[error("layout is packed or plain")]
    Layout,
    #[error("kerberos is the servers' principal, such as hbase/_HOST@EXAMPLE.COM")]
    Principal,
    #[error("protection is authentication, integrity or privacy, and goes with kerberos=")]
    Protection,
    #[error(
        "tls is the file of the servers' CA, or `system`; cert and key go with it, and with each other"
    )]
    Tls,
    #[error(
        "{0:?} is none of layout=, regions=, compression=, hsync=true, kerberos=, protection=, tls=, cert= and key="
    )]
    Option(String),
}

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(url: &str) -> Result<Self, LocationError> {
        parse(url).map_err(LocationError)
    }
}

fn parse(url: &str) -> Result<Location, Fault> {
    let (_, rest) = (url.trim().split_once("://"))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("hbase"))
        .ok_or(Fault::Scheme)?;
    let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, table) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, seeds) = authority.rsplit_once('@').unwrap_or(("saltline", authority));
    if user.is_empty() || user.contains(':') {
        return Err(Fault::User);
    }
    let table =
        Some(table.trim_end_matches('/')).filter(|table| !table.is_empty()).unwrap_or("telemetry");
    let mut location = Location {
        seeds: seeds.split(',').map(|seed| seed.trim().parse()).try_collect()?,
        user: user.into(),
        points: table.parse()?,
        catalog: format!("{table}_catalog").parse()?,
        layout: None,
        regions: 10,
        compression: "GZ".into(),
        vouches_for_hsync: false,
        kerberos: None,
        tls: None,
    };
    let (mut principal, mut protection, mut ca, mut cert, mut key) = (None, None, None, None, None);
    for option in options.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("layout", name)) => {
                location.layout = Some(match &*name.to_ascii_lowercase() {
                    "packed" => Layout::Packed,
                    "plain" => Layout::Plain,
                    _ => return Err(Fault::Layout),
                });
            }
            Some(("regions", count)) => {
                let count = count.parse().ok().filter(|count| (1..=RowKey::SALTS).contains(count));
                location.regions = count.ok_or(Fault::Regions)?;
            }
            Some(("compression", name)) => {
                location.compression = name.to_ascii_uppercase();
                if !COMPRESSIONS.contains(&&*location.compression) {
                    return Err(Fault::Compression);
                }
            }
            Some(("hsync", "true")) => location.vouches_for_hsync = true,
            Some(("kerberos", name)) if name.contains('/') => principal = Some(name.into()),
            Some(("kerberos", _)) => return Err(Fault::Principal),
            Some(("protection", level)) => {
                protection = Some(match &*level.to_ascii_lowercase() {
                    "authentication" => Protection::Authentication,
                    "integrity" => Protection::Integrity,
                    "privacy" => Protection::Privacy,
                    _ => return Err(Fault::Protection),
                });
            }
            Some(("tls", path)) => ca = Some(path),
            Some(("cert", path)) => cert = Some(path.into()),
            Some(("key", path)) => key = Some(path.into()),
            _ => return Err(Fault::Option(option.into())),
        }
    }
    if protection.is_some() && principal.is_none() {
        return Err(Fault::Protection);
    }
    if cert.is_some() != key.is_some() || (cert.is_some() && ca.is_none()) || ca == Some("") {
        return Err(Fault::Tls);
    }
    location.kerberos = principal.map(|principal| Kerberos { principal, protection });
    location.tls =
        ca.map(|ca| TlsFiles { ca: (ca != "system").then(|| ca.into()), identity: cert.zip(key) });
    Ok(location)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hbase://{}/{}", self.seeds.iter().join(","), self.points)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_read() {
        let location: Location =
            "hbase://ops@m1:16000,[::1]:16020/iot:raw?regions=50&compression=zstd".parse().unwrap();
        assert_eq!(location.to_string(), "hbase://m1:16000,[::1]:16020/iot:raw");
        assert_eq!(location.catalog.to_string(), "iot:raw_catalog");
        assert_eq!(
            (&*location.user, location.regions, &*location.compression),
            ("ops", 50, "ZSTD")
        );
        assert_eq!(
            "HBASE://m:1/".parse::<Location>().unwrap().to_string(),
            "hbase://m:1/telemetry"
        );
    }

    #[test]
    fn a_bad_address_says_which_part_is_wrong() {
        for (url, cause) in [
            ("http://m:1/t", "does not start with hbase://"),
            ("hbase://m/t", "\"m\" is not HOST:PORT"),
            ("hbase://u:secret@m:1/t", "no password"),
            ("hbase://m:1/a/b", "not a table name"),
            ("hbase://m:1/t?regions=101", "from 1 to 100"),
            ("hbase://m:1/t?compression=zip", "one of GZ"),
            ("hbase://m:1/t?ttl=1", "\"ttl=1\" is none of"),
            ("hbase://m:1/t?layout=tight", "packed or plain"),
            ("hbase://m:1/t?kerberos=true", "the servers' principal"),
            ("hbase://m:1/t?protection=privacy", "goes with kerberos="),
            ("hbase://m:1/t?tls=ca.pem&cert=my.pem", "with each other"),
        ] {
            let error = url.parse::<Location>().unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{url}: {error}");
        }
    }
}
