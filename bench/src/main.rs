//! The command line of `saltline-bench`.

use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use saltline_bench::config::Config;
use saltline_bench::report::Report;
use saltline_bench::report::output::Format;
use saltline_bench::rows::{
    Runner, broker, compare, hbase, load, queries, row_names, scale, stress,
};
use saltline_bench::servers::ceiling;
use saltline_bench::{chaos, soak};

/// Measures Saltline, alone and beside its peers. It fails if anything that Saltline acknowledged
/// is missing or changed, and not for a missed target.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[arg(long, value_enum, default_value_t = Format::Table, global = true)]
    format: Format,
    /// Also save the report as STEM.json, STEM.md and STEM.svg
    #[arg(long, value_name = "STEM", global = true)]
    out: Option<PathBuf>,
    #[command(flatten)]
    config: Config,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send points flat out or at a fixed rate, and read them back
    Load(load::Load),
    /// Stored MQTT messages a second, beside what Mosquitto merely acknowledges
    Mqtt,
    /// Memory, disk and query time for 1,000 devices over an hour at 1 Hz
    Hour(load::Route),
    /// Saltline beside Mosquitto, VictoriaMetrics, QuestDB and InfluxDB
    Compare {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(compare::EXPERIMENTS))]
        rows: Vec<String>,
    },
    /// Deliveries to subscribers, and the memory of sessions and retained messages, beside Mosquitto
    Broker {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(broker::EXPERIMENTS))]
        rows: Vec<String>,
    },
    /// Saltline with a million devices, many connections, a long history, a crash, and on a device
    Scale {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(scale::EXPERIMENTS))]
        rows: Vec<String>,
    },
    /// Saltline with a store that is old, wide, full or damaged
    Stress {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(stress::EXPERIMENTS))]
        rows: Vec<String>,
    },
    /// Saltline on Apache HBase, and its HBase client beside the official one
    Hbase {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(hbase::EXPERIMENTS))]
        rows: Vec<String>,
    },
    /// Aggregates, a fleet's latest values, and the memory of an export
    Queries {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(queries::EXPERIMENTS))]
        rows: Vec<String>,
    },
    /// Kills, power cuts and other faults. Fails if anything acknowledged is lost, changed or doubled
    Chaos(chaos::Chaos),
    /// The same promise on HBase over HDFS, while region servers, data nodes and gateways are killed and paused
    ChaosHbase(chaos::cluster::Options),
    /// A steady load with retention on. Fails if memory, disk use or open files grow
    Soak(soak::Soak),
    /// Join saved JSON reports. A later row replaces an earlier one of its name
    Render {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Acknowledge MQTT messages on a loopback port without parsing them
    #[command(hide = true)]
    Ceiling { port: u16, log: Option<PathBuf> },
    /// A device program that `chaos` starts
    #[command(hide = true)]
    ChaosDevice(chaos::device::Program),
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("saltline-bench: {error:#}");
    ExitCode::FAILURE
}

fn run(Arguments { command, format, out, config }: Arguments) -> Result<()> {
    // Thousands of connections need it, here and in the servers, which inherit it.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    let (mut runner, out) = (Runner::new(&config)?, out.as_deref());
    match command {
        Command::Load(options) => load::load(&mut runner, &options)?,
        Command::Mqtt => runner.run(compare::EXPERIMENTS, vec!["mqtt".into()], out)?,
        Command::Hour(route) => load::hour(&mut runner, &route)?,
        Command::Compare { rows } => runner.run(compare::EXPERIMENTS, rows, out)?,
        Command::Broker { rows } => runner.run(broker::EXPERIMENTS, rows, out)?,
        Command::Scale { rows } => runner.run(scale::EXPERIMENTS, rows, out)?,
        Command::Stress { rows } => runner.run(stress::EXPERIMENTS, rows, out)?,
        Command::Hbase { rows } => runner.run(hbase::EXPERIMENTS, rows, out)?,
        Command::Queries { rows } => runner.run(queries::EXPERIMENTS, rows, out)?,
        Command::Chaos(options) => return chaos::run(&config, &options),
        Command::ChaosHbase(options) => return chaos::cluster::run(&config, &options),
        Command::ChaosDevice(program) => return program.run(),
        Command::Soak(options) => return soak::run(&config, &options),
        Command::Render { files } => runner.report = join(&files)?,
        Command::Ceiling { port, log } => ceiling::serve(port, log.as_deref())?,
    }
    let report = runner.report;
    out.map(|stem| report.save(stem)).transpose()?;
    stdout().write_all(report.render(format)?.as_bytes())?;
    ensure!(report.failures.is_empty(), "{}", report.failures.join("; "));
    Ok(())
}

fn join(files: &[PathBuf]) -> Result<Report> {
    let mut report = Report::default();
    for file in files {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(file)?)?);
        report.merge(read().with_context(|| format!("cannot read the report {}", file.display()))?);
    }
    Ok(report)
}
