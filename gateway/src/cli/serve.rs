//! `saltline serve`.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use jiff::tz::TimeZone;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::access::Auth;
use crate::retention::Keep;
use crate::subscribe::Broker;
use crate::{EngineChoice, Server, Settings, time};

#[derive(clap::Args)]
pub struct Args {
    /// `embedded`, or hbase://[USER@]HOST:PORT[,HOST:PORT]/[NAMESPACE:]TABLE [default: embedded]
    #[arg(long, env = "SALTLINE_ENGINE")]
    engine: Option<EngineChoice>,
    /// Where to keep the data [default: saltline-data]
    #[arg(long, env = "SALTLINE_DATA", value_name = "FOLDER")]
    data: Option<PathBuf>,
    /// Where to listen for MQTT [default: 127.0.0.1:1883, or nowhere with --subscribe]
    #[arg(long, env = "SALTLINE_MQTT", value_name = "HOST:PORT")]
    mqtt: Option<String>,
    /// Where to listen for HTTP [default: 127.0.0.1:8183]
    #[arg(long, env = "SALTLINE_HTTP", value_name = "HOST:PORT")]
    http: Option<String>,
    /// Where to listen for MQTT over TLS, such as 0.0.0.0:8883
    #[arg(long, env = "SALTLINE_MQTTS", value_name = "HOST:PORT")]
    mqtts: Option<String>,
    /// Where to listen for HTTPS, such as 0.0.0.0:8443
    #[arg(long, env = "SALTLINE_HTTPS", value_name = "HOST:PORT")]
    https: Option<String>,
    /// The certificate chain of those listeners, in PEM. It is read again when it changes
    #[arg(long, env = "SALTLINE_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "SALTLINE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Let a certificate from these authorities write the device in its common name
    #[arg(long, env = "SALTLINE_TLS_CLIENT_CA", value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// Their lists of revoked certificates
    #[arg(long, env = "SALTLINE_TLS_CLIENT_CRL", value_name = "FILE")]
    tls_client_crl: Option<PathBuf>,
    /// Whether clients need tokens [default: auto]
    #[arg(long, env = "SALTLINE_AUTH", ignore_case = true)]
    auth: Option<Auth>,
    /// Let tokens and a broker's password cross the network without TLS
    #[arg(long, env = "SALTLINE_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    allow_plaintext: Option<bool>,
    /// Host names by which a gateway without tokens may be asked, besides localhost
    #[arg(long, env = "SALTLINE_ALLOWED_HOSTS", value_name = "NAME,...", value_delimiter = ',')]
    allowed_hosts: Vec<String>,
    /// A broker to take every message from: mqtt[s]://[USER:PASSWORD@]HOST[:PORT]. Can be repeated
    #[arg(long, env = "SALTLINE_SUBSCRIBE", hide_env_values = true, value_name = "URL")]
    subscribe: Vec<String>,
    /// For mqtts:// brokers, trust the authorities in this PEM file [default: those that the system trusts]
    #[arg(long, env = "SALTLINE_SUBSCRIBE_CA", value_name = "FILE")]
    subscribe_ca: Option<PathBuf>,
    /// A TOML file of settings; flags and SALTLINE_* variables override it
    #[arg(long, env = "SALTLINE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The zone of times that are sent without an offset [default: reject them]
    #[arg(long, env = "SALTLINE_TIMEZONE", value_name = "ZONE", value_parser = time::parse_zone)]
    timezone: Option<TimeZone>,
    /// How far ahead of this clock a point's time may be [default: 10m]
    #[arg(long, env = "SALTLINE_MAX_FUTURE", value_name = "DURATION", value_parser = time::parse_duration)]
    max_future: Option<Duration>,
    /// The largest MQTT packet or JSON body [default: 8MiB]
    #[arg(long, env = "SALTLINE_MAX_MESSAGE", value_name = "SIZE")]
    max_message: Option<ByteSize>,
    /// The size of the reject log [default: 1GiB]
    #[arg(long, env = "SALTLINE_MAX_REJECTS", value_name = "SIZE")]
    max_rejects: Option<ByteSize>,
    /// How many devices there may be [default: 5000000]
    #[arg(long, env = "SALTLINE_MAX_DEVICES", value_name = "COUNT")]
    max_devices: Option<usize>,
    /// How many distinct metrics a device may have [default: 20000]
    #[arg(long, env = "SALTLINE_MAX_METRICS", value_name = "COUNT")]
    max_metrics: Option<usize>,
    /// How many MQTT clients may be connected [default: 50000]
    #[arg(long, env = "SALTLINE_MAX_MQTT_CONNECTIONS", value_name = "COUNT")]
    max_mqtt_connections: Option<usize>,
    /// How many HTTP requests may be open [default: 20000]
    #[arg(long, env = "SALTLINE_MAX_HTTP_REQUESTS", value_name = "COUNT")]
    max_http_requests: Option<usize>,
    /// The memory for messages on their way in or out [default: 256MiB]
    #[arg(long, env = "SALTLINE_MAX_BUFFERS", value_name = "SIZE")]
    max_buffers: Option<ByteSize>,
    /// How long a client may stall in the middle of sending or reading [default: 60s]
    #[arg(long, env = "SALTLINE_MAX_STALL", value_name = "DURATION", value_parser = time::parse_duration)]
    max_stall: Option<Duration>,
    /// How long to keep points, such as 90d or forever; the store remembers it [default: as it is, at first forever]
    #[arg(long, env = "SALTLINE_RETENTION", value_name = "DURATION")]
    retention: Option<Keep>,
    /// Agree to shortening the retention to this, which erases older points
    #[arg(long, env = "SALTLINE_CONFIRM_RETENTION", value_name = "DURATION")]
    confirm_retention: Option<Keep>,
    /// Stop acknowledging below this much free disk [default: 1GiB, or a tenth of a smaller disk]
    #[arg(long, env = "SALTLINE_MIN_FREE", value_name = "SIZE")]
    min_free: Option<ByteSize>,
    #[command(flatten)]
    logging: super::logging::Logging,
}

impl Args {
    /// Starts logging, and lays flags and variables over the file, or over `defaults` if there is none.
    pub fn into_settings(self, defaults: Settings) -> anyhow::Result<Settings> {
        self.logging.start();
        let file = self.config.as_deref().map_or(Ok(defaults), Settings::read)?;
        // Not by clap, whose message would show the address with its password.
        let brokers =
            self.subscribe.iter().map(|url| url.parse()).collect::<Result<Vec<Broker>, String>>();
        let brokers = brokers.map_err(|fault| anyhow::anyhow!("--subscribe: {fault}"))?;
        let mut subscribe = if brokers.is_empty() { file.subscribe } else { brokers };
        for tls in subscribe.iter_mut().filter_map(|broker| broker.tls.as_mut()) {
            tls.ca = self.subscribe_ca.clone().or(tls.ca.take());
        }
        Ok(Settings {
            engine: self.engine.unwrap_or(file.engine),
            data: self.data.unwrap_or(file.data),
            mqtt: self.mqtt.or(file.mqtt),
            subscribe,
            http: self.http.unwrap_or(file.http),
            mqtts: self.mqtts.or(file.mqtts),
            https: self.https.or(file.https),
            tls_cert: self.tls_cert.or(file.tls_cert),
            tls_key: self.tls_key.or(file.tls_key),
            tls_client_ca: self.tls_client_ca.or(file.tls_client_ca),
            tls_client_crl: self.tls_client_crl.or(file.tls_client_crl),
            auth: self.auth.unwrap_or(file.auth),
            allow_plaintext: self.allow_plaintext.unwrap_or(file.allow_plaintext),
            allowed_hosts: if self.allowed_hosts.is_empty() {
                file.allowed_hosts
            } else {
                self.allowed_hosts
            },
            timezone: self.timezone.or(file.timezone),
            max_future: self.max_future.unwrap_or(file.max_future),
            max_message: self.max_message.unwrap_or(file.max_message),
            max_rejects: self.max_rejects.unwrap_or(file.max_rejects),
            max_devices: self.max_devices.unwrap_or(file.max_devices),
            max_metrics: self.max_metrics.unwrap_or(file.max_metrics),
            max_mqtt_connections: self.max_mqtt_connections.unwrap_or(file.max_mqtt_connections),
            max_http_requests: self.max_http_requests.unwrap_or(file.max_http_requests),
            max_buffers: self.max_buffers.unwrap_or(file.max_buffers),
            max_stall: self.max_stall.unwrap_or(file.max_stall),
            retention: self.retention.or(file.retention),
            confirm_retention: self.confirm_retention,
            min_free: self.min_free.or(file.min_free),
            ..file
        })
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    run_beside(args.into_settings(Settings::default())?, async |_| std::future::pending().await)
}

/// Runs a gateway until SIGTERM or Ctrl-C, or until `companion` ends, and then drains it.
pub fn run_beside(
    settings: Settings,
    companion: impl AsyncFnOnce(&Server) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // Each connection takes a descriptor, and the usual soft limit is 1,024.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    tokio::runtime::Runtime::new()?.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut stop_signal =
            async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        let server = tokio::select! {
            server = Server::start(settings) => server?,
            () = stop_signal() => return Ok(()),
        };
        let listeners = [("mqtts", server.mqtts), ("https", server.https), ("mqtt", server.mqtt)];
        let others: String = listeners
            .iter()
            .filter_map(|&(scheme, address)| Some(format!("{scheme}://{} and ", address?)))
            .collect();
        tracing::info!("ready on {others}http://{}", server.http);
        let outcome = tokio::select! {
            outcome = companion(&server) => outcome,
            () = stop_signal() => Ok(()),
        };
        tracing::info!("stopping");
        server.stop().await.and(outcome)
    })
}
