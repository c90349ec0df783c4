//! What a value costs when a device's metrics come and go, beside ten that are always there.

use anyhow::Result;

use super::mqtt::PIPELINED;
use crate::base::figure::{count, rounded};
use crate::config::{Config, RUNS};
use crate::load::lines;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::gateway::Gateway;
use crate::workload::generator::Generator;
use crate::workload::sparse::Sparse;

const SPARSE: &str = "20 that come and go";
const FIXED: &str = "10 fixed metrics";

#[derive(Clone, Copy)]
enum Via {
    Lines,
    Mqtt,
}

pub fn by_lines(runner: &mut Runner) -> Result<()> {
    measure(runner, "sparse-lines", "line protocol", Via::Lines)
}

pub fn by_mqtt(runner: &mut Runner) -> Result<()> {
    measure(runner, "sparse-mqtt", "MQTT JSON", Via::Mqtt)
}

fn measure(runner: &mut Runner, name: &str, protocol: &str, via: Via) -> Result<()> {
    let (config, fixed) = (runner.config, runner.config.day());
    let sparse = Sparse::new(fixed.clone());
    let devices = count(fixed.devices);
    let work = format!("CPU for twenty metrics that come and go, {protocol}, {devices} devices");
    let mut row = Row::new(name, work, "ns a value");
    for _ in 0..config.runs(RUNS) {
        store(config, &sparse, via, SPARSE, &mut row)?;
        store(config, &fixed, via, FIXED, &mut row)?;
    }
    row.compare(SPARSE, AtMost(2.0), FIXED);
    runner.add([row]);
    Ok(())
}

fn store(
    config: &Config,
    generator: &impl Generator,
    via: Via,
    contender: &str,
    row: &mut Row,
) -> Result<()> {
    let gateway = Gateway::start(config)?;
    let send = || match via {
        Via::Lines => {
            lines::send(&gateway.endpoint.write_url(), generator, config.sustained_batches())
        }
        Via::Mqtt => {
            PIPELINED.connect(gateway.endpoint.mqtt)?.publish(generator, config.sustained())
        }
    };
    let (outcome, usage, note) = gateway.measure_load(generator, send)?;
    let nanos = usage.cpu_seconds * 1e9 / outcome.of(generator).values as f64;
    let rate = rounded(outcome.rate());
    row.record(contender, nanos).usage(usage).note(format!("{rate} points/s; {note}"));
    Ok(())
}
