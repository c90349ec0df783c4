//! The gateway's settings. Each is declared once: as a flag, as a variable, and as a key of the file.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, Command, FromArgMatches};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};

use super::engine_choice::EngineChoice;
use crate::alerts::Configured;
use crate::backup::Location;
use crate::base::limits::MESSAGE_BYTES_MAX;
use crate::base::{entries, time};
use crate::decode::Decoder;
use crate::decode::line::LineSettings;
use crate::decode::rules::Rule;
use crate::decode::sparkplug::HostId;
use crate::net::broker::Broker;
use crate::store::access::Auth;
use crate::store::retention::{Keep, RetentionRule};

const USUAL_MQTT: &str = "127.0.0.1:1883";
pub const USUAL_HTTP: &str = "127.0.0.1:8183";

#[derive(Clone, Debug, Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `embedded`, or hbase://[USER@]HOST:PORT[,HOST:PORT]/[NAMESPACE:]TABLE
    #[arg(long, env = "SALTLINE_ENGINE", default_value = "embedded")]
    pub engine: EngineChoice,
    /// Where to keep the data
    #[arg(long, env = "SALTLINE_DATA", value_name = "FOLDER", default_value = "saltline-data")]
    pub data: PathBuf,
    /// Where to listen for MQTT [default: 127.0.0.1:1883, or nowhere with --subscribe]
    #[arg(long, env = "SALTLINE_MQTT", value_name = "HOST:PORT")]
    pub mqtt: Option<String>,
    /// Where to listen for HTTP
    #[arg(long, env = "SALTLINE_HTTP", value_name = "HOST:PORT", default_value = USUAL_HTTP)]
    pub http: String,
    /// Where to listen for MQTT over TLS, such as 0.0.0.0:8883
    #[arg(long, env = "SALTLINE_MQTTS", value_name = "HOST:PORT")]
    pub mqtts: Option<String>,
    /// Where to listen for HTTPS, such as 0.0.0.0:8443
    #[arg(long, env = "SALTLINE_HTTPS", value_name = "HOST:PORT")]
    pub https: Option<String>,
    /// The certificate chain of those listeners, in PEM. It is read again when it changes
    #[arg(long, env = "SALTLINE_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "SALTLINE_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Let a certificate from these authorities write the device in its common name
    #[arg(long, env = "SALTLINE_TLS_CLIENT_CA", value_name = "FILE")]
    pub tls_client_ca: Option<PathBuf>,
    /// Their lists of revoked certificates
    #[arg(long, env = "SALTLINE_TLS_CLIENT_CRL", value_name = "FILE")]
    pub tls_client_crl: Option<PathBuf>,
    /// Whether clients need tokens
    #[arg(long, env = "SALTLINE_AUTH", ignore_case = true, default_value = "auto")]
    pub auth: Auth,
    /// Let tokens and a broker's password cross the network without TLS
    #[arg(long, env = "SALTLINE_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[arg(action = ArgAction::Set, default_value = "false")]
    pub allow_plaintext: bool,
    /// Host names by which a gateway without tokens may be asked, besides localhost
    #[arg(long, env = "SALTLINE_ALLOWED_HOSTS", value_name = "NAME,...", value_delimiter = ',')]
    #[serde(deserialize_with = "entries::one_or_many")]
    pub allowed_hosts: Vec<String>,
    /// The zone of times without an offset, and of buckets [default: reject such times, and use UTC]
    #[arg(long, env = "SALTLINE_TIMEZONE", value_name = "ZONE", value_parser = time::parse_zone, allow_hyphen_values = true)]
    #[serde(deserialize_with = "time::deserialize_zone")]
    pub timezone: Option<TimeZone>,
    /// Be the primary host with this id, for Sparkplug nodes that wait for one
    #[arg(long, env = "SALTLINE_SPARKPLUG_HOST", value_name = "ID")]
    pub sparkplug_host: Option<HostId>,
    /// How far ahead of this clock a point's time may be
    #[arg(long, env = "SALTLINE_MAX_FUTURE", value_name = "DURATION", value_parser = time::parse_duration, default_value = "10m")]
    #[serde(deserialize_with = "duration")]
    pub max_future: Duration,
    /// The largest MQTT packet or JSON body
    #[arg(long, env = "SALTLINE_MAX_MESSAGE", value_name = "SIZE", default_value = "8MiB")]
    pub max_message: ByteSize,
    /// The size of the reject log
    #[arg(long, env = "SALTLINE_MAX_REJECTS", value_name = "SIZE", default_value = "1GiB")]
    pub max_rejects: ByteSize,
    /// The size of one MQTT session's queue
    #[arg(long, env = "SALTLINE_MAX_QUEUE", value_name = "SIZE", default_value = "1GiB")]
    pub max_queue: ByteSize,
    /// The size of all sessions' queues, of which one token or address gets half at most
    #[arg(long, env = "SALTLINE_MAX_QUEUES", value_name = "SIZE", default_value = "8GiB")]
    pub max_queues: ByteSize,
    /// The size of all retained MQTT messages, of which one token or address gets half at most
    #[arg(long, env = "SALTLINE_MAX_RETAINED", value_name = "SIZE", default_value = "8GiB")]
    pub max_retained: ByteSize,
    /// The longest keep-alive that an MQTT 5 client may have, in seconds [default: any]
    #[arg(long, env = "SALTLINE_MAX_KEEP_ALIVE", value_name = "SECONDS")]
    pub max_keep_alive: Option<u16>,
    /// How many devices there may be
    #[arg(long, env = "SALTLINE_MAX_DEVICES", value_name = "COUNT", default_value = "10000000")]
    pub max_devices: usize,
    /// How many distinct metrics a device may have
    #[arg(long, env = "SALTLINE_MAX_METRICS", value_name = "COUNT", default_value = "20000")]
    pub max_metrics: usize,
    /// How many MQTT clients may be connected
    #[arg(
        long,
        env = "SALTLINE_MAX_MQTT_CONNECTIONS",
        value_name = "COUNT",
        default_value = "50000"
    )]
    pub max_mqtt_connections: usize,
    /// How many HTTP requests may be open
    #[arg(long, env = "SALTLINE_MAX_HTTP_REQUESTS", value_name = "COUNT", default_value = "20000")]
    pub max_http_requests: usize,
    /// The memory for messages on their way in or out
    #[arg(long, env = "SALTLINE_MAX_BUFFERS", value_name = "SIZE", default_value = "256MiB")]
    pub max_buffers: ByteSize,
    /// How long a client may stall in the middle of sending or reading
    #[arg(long, env = "SALTLINE_MAX_STALL", value_name = "DURATION", value_parser = time::parse_duration, default_value = "60s")]
    #[serde(deserialize_with = "duration")]
    pub max_stall: Duration,
    /// How long to keep points, such as 90d or forever; the store remembers it [default: as it is, at first forever]
    #[arg(long, env = "SALTLINE_RETENTION", value_name = "DURATION")]
    pub retention: Option<Keep>,
    /// Agree to shortening the retention to this, which erases older points
    #[arg(
        long,
        env = "SALTLINE_CONFIRM_RETENTION",
        value_name = "DURATION,...",
        value_delimiter = ','
    )]
    #[serde(skip)]
    pub confirm_retention: Vec<Keep>,
    /// `None` leaves the stored ones.
    #[arg(skip)]
    #[serde(deserialize_with = "given_entries")]
    pub retention_rule: Option<Vec<RetentionRule>>,
    /// Also keep the original messages for this long, such as 7d [default: keep none]
    #[arg(long, env = "SALTLINE_KEEP_RAW", value_name = "DURATION")]
    pub keep_raw: Option<Keep>,
    /// Keep a backup current at file:///FOLDER or s3://BUCKET/PREFIX
    #[arg(long, env = "SALTLINE_BACKUP_TO", value_name = "URL")]
    pub backup_to: Option<Location>,
    /// How far back that backup can be restored
    #[arg(long, env = "SALTLINE_BACKUP_KEEP", value_name = "DURATION", default_value = "7d")]
    pub backup_keep: Keep,
    /// Stop acknowledging below this much free disk [default: 1GiB, or a tenth of a smaller disk]
    #[arg(long, env = "SALTLINE_MIN_FREE", value_name = "SIZE")]
    pub min_free: Option<ByteSize>,
    #[arg(skip)]
    #[serde(deserialize_with = "entries::entries")]
    pub subscribe: Vec<Broker>,
    #[arg(skip)]
    #[serde(deserialize_with = "entries::entries")]
    pub rule: Vec<Rule>,
    #[arg(skip)]
    #[serde(deserialize_with = "entries::entries")]
    pub alert: Vec<Configured>,
    #[arg(skip = true)]
    pub built_in_rules: bool,
    #[arg(skip)]
    pub line_protocol: LineSettings,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] std::io::Error),
    #[error("{}, line {line}: {}", path.display(), cause.message())]
    Invalid { path: PathBuf, line: usize, cause: Box<toml::de::Error> },
    #[error("{0} must be {1}")]
    OutOfRange(&'static str, &'static str),
}

impl Default for Settings {
    /// What no flags and no variables give.
    fn default() -> Self {
        let flags = Self::augment_args(Command::new("")).mut_args(|flag| flag.env(None));
        Self::from_arg_matches(&flags.get_matches_from([""])).expect("each setting has a default")
    }
}

impl Settings {
    /// Those who try Saltline often have a broker on the usual port already.
    pub(crate) fn for_demo(data: PathBuf) -> Self {
        let free =
            |usual| if TcpListener::bind(usual).is_ok() { usual } else { "127.0.0.1:0" }.into();
        Self { data, mqtt: Some(free(USUAL_MQTT)), http: free(USUAL_HTTP), ..Self::default() }
    }

    pub fn read(path: &Path) -> Result<Self, SettingsError> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| SettingsError::Read(path.into(), error))?;
        toml::from_str(&text).map_err(|cause| {
            let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            SettingsError::Invalid { path: path.into(), line, cause: cause.into() }
        })
    }

    pub(crate) fn check(&self) -> Result<(), SettingsError> {
        const _: () = assert!(MESSAGE_BYTES_MAX == 8 << 20);
        let fits = (1024..=MESSAGE_BYTES_MAX as u64).contains(&self.max_message.as_u64());
        let ranges = [
            ("max_message", "from 1.0 KiB to 8.0 MiB", fits),
            // The largest body must fit in its share.
            ("max_buffers", "at least 128 MiB", self.max_buffers >= ByteSize::mib(128)),
            ("max_stall", "at least 1s", self.max_stall >= Duration::from_secs(1)),
            // Nodes would hand their data to a host that does not read it.
            (
                "built_in_rules",
                "true with sparkplug_host",
                self.built_in_rules || self.sparkplug_host.is_none(),
            ),
            ("max_keep_alive", "at least 1", self.max_keep_alive != Some(0)),
            ("max_devices", "at least 1", self.max_devices > 0),
            ("max_metrics", "at least 1", self.max_metrics > 0),
            ("max_mqtt_connections", "at least 1", self.max_mqtt_connections > 0),
            ("max_http_requests", "at least 1", self.max_http_requests > 0),
        ];
        let fault = ranges.into_iter().find(|(_, _, holds)| !holds);
        fault.map_or(Ok(()), |(name, range, _)| Err(SettingsError::OutOfRange(name, range)))
    }

    /// Where to listen for MQTT, if anywhere. A broker on the same host usually holds the port.
    pub(crate) fn mqtt_listener(&self) -> Option<&str> {
        self.mqtt.as_deref().or(self.subscribe.is_empty().then_some(USUAL_MQTT))
    }

    /// Certificates that name devices would mean nothing on an open gateway.
    pub(crate) fn auth(&self) -> Auth {
        if self.auth == Auth::Auto && self.tls_client_ca.is_some() {
            Auth::Required
        } else {
            self.auth
        }
    }

    pub(crate) fn decoder(&self) -> Decoder {
        Decoder {
            timezone: self.timezone.clone(),
            rules: self.rule.clone(),
            built_in_rules: self.built_in_rules,
            line: self.line_protocol.clone(),
        }
    }

    pub(crate) fn max_message_bytes(&self) -> usize {
        self.max_message.as_u64() as usize
    }
}

/// How a gateway with this file would read messages, and its `max_future`.
pub fn read_decoder(file: Option<&Path>) -> Result<(Decoder, Duration), SettingsError> {
    let settings = file.map_or(Ok(Settings::default()), Settings::read)?;
    Ok((settings.decoder(), settings.max_future))
}

fn given_entries<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<RetentionRule>>, D::Error> {
    entries::entries(deserializer).map(Some)
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    time::parse_duration(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}
