//! Saltline alone: a load of the user's choosing, and a fleet's hour.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::value_parser;

use super::Runner;
use crate::base::figure::count;
use crate::config::Config;
use crate::load::mqtt::{Connections, IN_FLIGHT_MAX};
use crate::load::{Outcome, Schedule, lines, sdk};
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::servers::database::{Database, time_series_queries};
use crate::servers::endpoint::Endpoint;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::Workload;

#[derive(clap::Args, Debug)]
pub struct Route {
    /// How the points travel
    #[arg(long, value_enum, default_value_t = Via::Json)]
    via: Via,
    /// MQTT connections, for JSON
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..))]
    connections: u32,
    /// Unacknowledged messages on each connection, for JSON
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..=i64::from(IN_FLIGHT_MAX)))]
    in_flight: u16,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Via {
    /// One JSON point in each MQTT message, at QoS 1
    Json,
    /// The SDK, with its disk spool
    Sdk,
    /// Line protocol over HTTP
    Lines,
}

#[derive(clap::Args, Debug)]
pub struct Load {
    #[command(flatten)]
    route: Route,
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    devices: u32,
    /// Points from each device. Their times are a second apart, and end now
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u32).range(1..=100_000_000))]
    rounds: u32,
    /// Points a second over all devices [default: flat out]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Stop sending after this long
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    seconds: Option<u64>,
    /// Drive a running gateway at this MQTT address, and start none. The points stay in it
    #[arg(long, value_name = "IP:PORT", requires = "http")]
    mqtt: Option<SocketAddr>,
    /// That gateway's HTTP address
    #[arg(long, value_name = "IP:PORT", requires = "mqtt")]
    http: Option<SocketAddr>,
}

impl Route {
    pub fn send(
        &self,
        config: &Config,
        gateway: Endpoint,
        workload: &Workload,
        schedule: Schedule,
    ) -> Result<Outcome> {
        match self.via {
            Via::Json => Connections::connect(gateway.mqtt, self.connections, self.in_flight)?
                .publish(workload, schedule),
            Via::Sdk => sdk::send(gateway.mqtt, config.scratch()?.path(), workload, schedule),
            Via::Lines => lines::send(&gateway.write_url(), workload, schedule),
        }
    }

    fn describe(&self, workload: &Workload) -> String {
        let route = match self.via {
            Via::Json => {
                format!("MQTT JSON, {} connections, {} in flight", self.connections, self.in_flight)
            }
            Via::Sdk => "SDK with a disk spool".into(),
            Via::Lines => "Line protocol".into(),
        };
        format!("{route}, {} devices", count(workload.devices))
    }
}

pub fn load(runner: &mut Runner, load: &Load) -> Result<()> {
    let config = runner.config;
    let mut workload = Workload::new(load.devices, load.rounds);
    let schedule =
        Schedule { rate: load.rate.map(f64::from), limit: load.seconds.map(Duration::from_secs) };
    let (endpoint, outcome, usage, _gateway);
    if let Some((mqtt, http)) = load.mqtt.zip(load.http) {
        // Fresh ids overwrite nothing, and no earlier run's points can stand in for lost ones.
        workload.fleet = format!("bench{:08x}", fastrand::u32(..));
        endpoint = Endpoint { mqtt, http };
        (outcome, usage) = (load.route.send(config, endpoint, &workload, schedule)?, None);
    } else {
        runner.report.add_server(&Gateway::info(config)?);
        let gateway = Gateway::start(config)?;
        endpoint = gateway.endpoint;
        let measured =
            gateway.process.measure(|| load.route.send(config, endpoint, &workload, schedule))?;
        (outcome, usage, _gateway) = (measured.0, Some(measured.1), gateway);
    }
    let diff = endpoint.verify(&workload, &outcome)?.exact()?;

    let mut rate = Row::new("rate", load.route.describe(&workload), "points/s");
    rate.record(SALTLINE, outcome.rate()).note(diff).usage.extend(usage);
    let mut latency =
        Row::new("latency", "From the intended send time to the acknowledgement", "ms");
    for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)] {
        latency.record(name, outcome.latency.millis(quantile));
    }
    runner.add([rate, latency]);
    Ok(())
}

/// 1,000 devices for an hour at 1 Hz.
pub fn hour(runner: &mut Runner, route: &Route) -> Result<()> {
    let config = runner.config;
    runner.report.add_server(&Gateway::info(config)?);
    let workload = config.hour();
    let mut rate = Row::new("rate", route.describe(&workload), "points/s");
    let mut memory = Row::new("memory", "Peak memory while loading", "MiB");
    let work = format!("{} values, the whole folder after a clean stop", count(workload.values()));
    let mut disk = Row::new("disk", work, "bytes a value");
    let mut query = Row::new("hour-query", "One device's hour, as columns", "ms");
    for _ in 0..config.runs(1) {
        let mut gateway = Gateway::start(config)?;
        let send = || route.send(config, gateway.endpoint, &workload, Schedule::default());
        let (outcome, usage) = gateway.process.measure(send)?;
        ensure!(outcome.points() == workload.points(), "not every point was acknowledged");
        let latency = time_series_queries(&gateway, &workload, config.pick(1000, 10))?;
        let closed = gateway.close(&outcome.of(&workload))?;
        rate.record(SALTLINE, outcome.rate()).usage(usage);
        memory.record(SALTLINE, usage.peak_mib);
        disk.record(SALTLINE, closed.bytes as f64 / workload.values() as f64).note(closed.check);
        query.record("p50", latency.millis(0.5));
        query.record("p99", latency.millis(0.99));
    }
    query.limit("p50", AtMost(10.0));
    runner.add([rate]);
    runner.add_limited([(memory, 512.0), (disk, 1.0)]);
    runner.add([query]);
    Ok(())
}
