//! The command line of `saltline-bench`.

use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use saltline_bench::lab::Lab;
use saltline_bench::report::{Format, Report};
use saltline_bench::rows::{Study, compare, hbase, load, queries, row_names, scale};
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
    lab: Lab,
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
        #[arg(value_parser = row_names(compare::GROUPS))]
        rows: Vec<String>,
    },
    /// Saltline with a million devices, many connections, a long history, a crash, and on a device
    Scale {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(scale::GROUPS))]
        rows: Vec<String>,
    },
    /// Saltline on Apache HBase, and its HBase client beside the official one
    Hbase {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(hbase::GROUPS))]
        rows: Vec<String>,
    },
    /// Aggregates, a fleet's latest values, and the memory of an export
    Queries {
        /// The rows to measure [default: all]
        #[arg(value_parser = row_names(queries::GROUPS))]
        rows: Vec<String>,
    },
    /// Kills, power cuts and other faults. Fails if anything acknowledged is lost, changed or doubled
    Chaos(chaos::Chaos),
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
    run(Arguments::parse()).map_or_else(
        |error| {
            eprintln!("saltline-bench: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(Arguments { command, format, out, lab }: Arguments) -> Result<()> {
    // Thousands of connections need it, here and in the servers, which inherit it.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    let (mut study, out) = (Study::new(&lab)?, out.as_deref());
    match command {
        Command::Load(options) => load::load(&mut study, &options)?,
        Command::Mqtt => study.run(compare::GROUPS, vec!["mqtt".into()], out)?,
        Command::Hour(route) => load::hour(&mut study, &route)?,
        Command::Compare { rows } => study.run(compare::GROUPS, rows, out)?,
        Command::Scale { rows } => study.run(scale::GROUPS, rows, out)?,
        Command::Hbase { rows } => study.run(hbase::GROUPS, rows, out)?,
        Command::Queries { rows } => study.run(queries::GROUPS, rows, out)?,
        Command::Chaos(options) => return chaos::run(&lab, &options),
        Command::ChaosDevice(program) => return program.run(),
        Command::Soak(options) => return soak::run(&lab, &options),
        Command::Render { files } => study.report = join(&files)?,
        Command::Ceiling { port, log } => ceiling::serve(port, log.as_deref())?,
    }
    let report = study.report;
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
