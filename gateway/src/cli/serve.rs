//! `saltline serve`.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::retention::Keep;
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
    /// A broker to take every message from: mqtt://[USER:PASSWORD@]HOST[:PORT]. Can be repeated
    #[arg(long, env = "SALTLINE_SUBSCRIBE", hide_env_values = true, value_name = "URL")]
    subscribe: Vec<String>,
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
            self.subscribe.iter().map(|url| url.parse()).collect::<Result<Vec<_>, String>>();
        let brokers = brokers.map_err(|fault| anyhow::anyhow!("--subscribe: {fault}"))?;
        Ok(Settings {
            engine: self.engine.unwrap_or(file.engine),
            data: self.data.unwrap_or(file.data),
            mqtt: self.mqtt.or(file.mqtt),
            subscribe: if brokers.is_empty() { file.subscribe } else { brokers },
            http: self.http.unwrap_or(file.http),
            timezone: self.timezone.or(file.timezone),
            max_future: self.max_future.unwrap_or(file.max_future),
            max_message: self.max_message.unwrap_or(file.max_message),
            max_rejects: self.max_rejects.unwrap_or(file.max_rejects),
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
        let mqtt = server.mqtt.map(|address| format!("mqtt://{address} and ")).unwrap_or_default();
        tracing::info!("ready on {mqtt}http://{}", server.http);
        let outcome = tokio::select! {
            outcome = companion(&server) => outcome,
            () = stop_signal() => Ok(()),
        };
        tracing::info!("stopping");
        server.stop().await.and(outcome)
    })
}
