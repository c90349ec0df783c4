//! `saltline serve`.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::{Server, Settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    overrides: Overrides,
    /// A broker to take every message from: mqtt[s]://[USER:PASSWORD@]HOST[:PORT]. Can be repeated
    #[arg(long, env = "SALTLINE_SUBSCRIBE", hide_env_values = true, value_name = "URL")]
    subscribe: Vec<String>,
    /// For mqtts:// brokers, trust the authorities in this PEM file [default: those that the system trusts]
    #[arg(long, env = "SALTLINE_SUBSCRIBE_CA", value_name = "FILE")]
    subscribe_ca: Option<PathBuf>,
    /// A TOML file of settings; flags and SALTLINE_* variables override it
    #[arg(long, env = "SALTLINE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    logging: super::logging::Logging,
}

/// The settings that a flag or a variable gives, without the defaults of the others.
struct Overrides(ArgMatches);

impl FromArgMatches for Overrides {
    fn from_arg_matches(all: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = all.clone();
        for id in all.ids().map(clap::Id::as_str) {
            if all.value_source(id) == Some(ValueSource::DefaultValue) {
                let _ = given.try_clear_id(id);
            }
        }
        Ok(Self(given))
    }

    fn update_from_arg_matches(&mut self, all: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(all).map(|given| *self = given)
    }
}

impl clap::Args for Overrides {
    fn augment_args(command: Command) -> Command {
        Settings::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Settings::augment_args_for_update(command)
    }
}

impl Args {
    /// Starts logging, and lays flags and variables over the file, or over `defaults` if there is none.
    fn into_settings(self, defaults: Settings) -> anyhow::Result<Settings> {
        self.logging.start();
        let mut settings = self.config.as_deref().map_or(Ok(defaults), Settings::read)?;
        settings.update_from_arg_matches(&self.overrides.0)?;
        if !self.subscribe.is_empty() {
            // Not by clap, whose message would show the address with its password.
            let brokers = self.subscribe.iter().map(|url| url.parse()).collect::<Result<_, _>>();
            settings.subscribe = brokers.map_err(|fault| anyhow!("--subscribe: {fault}"))?;
        }
        for tls in settings.subscribe.iter_mut().filter_map(|broker| broker.tls.as_mut()) {
            tls.ca = self.subscribe_ca.clone().or(tls.ca.take());
        }
        Ok(settings)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    run_until(args, None, async |_| std::future::pending().await)
}

/// Runs a gateway until SIGTERM or Ctrl-C, or until `task` ends, and then drains it. A demo has `demo_data`.
pub fn run_until(
    args: Args,
    demo_data: Option<PathBuf>,
    task: impl AsyncFnOnce(&Server) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let config = args.config.clone();
    let settings =
        args.into_settings(demo_data.map_or_else(Settings::default, Settings::for_demo))?;
    // Each connection takes a descriptor, and the usual soft limit is 1,024.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    tokio::runtime::Runtime::new()?.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut hangup = signal(SignalKind::hangup())?;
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
        let reload = async {
            while hangup.recv().await.is_some() {
                let read =
                    |path: &PathBuf| Ok(tokio::task::block_in_place(|| Settings::read(path))?);
                let no_file = || Err(anyhow!("the gateway was started without --config"));
                server.reload(config.as_ref().map_or_else(no_file, read)).await;
            }
        };
        let outcome = tokio::select! {
            () = reload => Ok(()),
            outcome = task(&server) => outcome,
            () = stop_signal() => Ok(()),
        };
        tracing::info!("stopping");
        server.stop().await.and(outcome)
    })
}
