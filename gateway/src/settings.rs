//! The gateway's settings, as the configuration file spells them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};

use crate::access::Auth;
use crate::engine_choice::EngineChoice;
use crate::limits::MESSAGE_BYTES_MAX;
use crate::retention::Keep;
use crate::time;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub engine: EngineChoice,
    pub data: PathBuf,
    /// Without one, the listener is on its usual port, or off if there is a broker to subscribe to.
    pub mqtt: Option<String>,
    pub http: String,
    /// The listeners that speak TLS.
    pub mqtts: Option<String>,
    pub https: Option<String>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    /// The authorities whose certificates name a device.
    pub tls_client_ca: Option<PathBuf>,
    pub tls_client_crl: Option<PathBuf>,
    pub auth: Auth,
    /// Whether credentials may leave loopback without TLS, to a listener or to a broker.
    pub allow_plaintext: bool,
    /// Further names by which an open gateway may be asked.
    #[serde(deserialize_with = "crate::entries::one_or_many")]
    pub allowed_hosts: Vec<String>,
    /// The zone of times that are sent without an offset.
    #[serde(deserialize_with = "zone")]
    pub timezone: Option<TimeZone>,
    /// How far ahead of the gateway's clock a point's time may be.
    #[serde(deserialize_with = "duration")]
    pub max_future: Duration,
    /// The largest MQTT packet or JSON body.
    pub max_message: ByteSize,
    /// The size of the reject log.
    pub max_rejects: ByteSize,
    pub max_devices: usize,
    /// Distinct metrics of one device.
    pub max_metrics: usize,
    pub max_mqtt_connections: usize,
    pub max_http_requests: usize,
    /// The memory for messages that are on their way in or out.
    pub max_buffers: ByteSize,
    /// How long a client may send nothing of a message that it has begun, or read nothing that waits for it.
    #[serde(deserialize_with = "duration")]
    pub max_stall: Duration,
    /// How long points are kept. `None` leaves it as the store has it.
    pub retention: Option<Keep>,
    /// A shorter retention that the operator has agreed to.
    #[serde(skip)]
    pub confirm_retention: Option<Keep>,
    /// The free disk below which the embedded engine stops acknowledging.
    pub min_free: Option<ByteSize>,
    #[serde(deserialize_with = "crate::entries::entries")]
    pub subscribe: Vec<crate::subscribe::Broker>,
    #[serde(deserialize_with = "crate::entries::entries")]
    pub rule: Vec<crate::rules::Rule>,
    pub built_in_rules: bool,
    pub line_protocol: crate::ingest::line::LineSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            engine: EngineChoice::Embedded,
            data: "saltline-data".into(),
            mqtt: None,
            http: "127.0.0.1:8183".into(),
            mqtts: None,
            https: None,
            tls_cert: None,
            tls_key: None,
            tls_client_ca: None,
            tls_client_crl: None,
            auth: Auth::Auto,
            allow_plaintext: false,
            allowed_hosts: Vec::new(),
            timezone: None,
            max_future: Duration::from_secs(600),
            max_message: ByteSize::b(MESSAGE_BYTES_MAX as u64),
            max_rejects: ByteSize::gib(1),
            max_devices: 5_000_000,
            max_metrics: 20_000,
            max_mqtt_connections: 50_000,
            max_http_requests: 20_000,
            max_buffers: ByteSize::mib(256),
            max_stall: Duration::from_secs(60),
            retention: None,
            confirm_retention: None,
            min_free: None,
            subscribe: Vec::new(),
            rule: Vec::new(),
            built_in_rules: true,
            line_protocol: Default::default(),
        }
    }
}

impl Settings {
    pub(crate) const USUAL_MQTT: &str = "127.0.0.1:1883";

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow::anyhow!(
                "{}, line {}: {}",
                path.display(),
                before.matches('\n').count() + 1,
                error.message()
            )
        })
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let allowed = ByteSize::kib(1)..=ByteSize::b(MESSAGE_BYTES_MAX as u64);
        ensure!(
            allowed.contains(&self.max_message),
            "max_message must be from {} to {}",
            allowed.start(),
            allowed.end()
        );
        // The largest body must fit in its share.
        ensure!(self.max_buffers >= ByteSize::mib(128), "max_buffers must be at least 128 MiB");
        ensure!(self.max_stall >= Duration::from_secs(1), "max_stall must be at least 1s");
        for (name, count) in [
            ("max_devices", self.max_devices),
            ("max_metrics", self.max_metrics),
            ("max_mqtt_connections", self.max_mqtt_connections),
            ("max_http_requests", self.max_http_requests),
        ] {
            ensure!(count > 0, "{name} must be at least 1");
        }
        Ok(())
    }

    /// Where to listen for MQTT, if anywhere. A broker on the same host usually holds the port.
    pub(crate) fn mqtt_listener(&self) -> Option<&str> {
        self.mqtt.as_deref().or(self.subscribe.is_empty().then_some(Self::USUAL_MQTT))
    }

    /// Certificates that name devices would mean nothing on an open gateway.
    pub(crate) fn auth(&self) -> Auth {
        if self.auth == Auth::Auto && self.tls_client_ca.is_some() {
            Auth::Required
        } else {
            self.auth
        }
    }

    pub(crate) fn max_message_bytes(&self) -> usize {
        self.max_message.as_u64() as usize
    }
}

pub(crate) fn zone<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<TimeZone>, D::Error> {
    time::parse_zone(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    time::parse_duration(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}
