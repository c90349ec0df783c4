//! The measurements. An experiment gives one or more rows of a report.

pub mod broker;
pub mod compare;
pub mod hbase;
pub mod load;
pub mod queries;
pub mod scale;
mod show;
pub mod stress;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use crate::config::Config;
use crate::report::{Bound, Report, Row, describe_machine};
use crate::servers::database::{Database, Schema};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::servers::kind::Kind;

/// How a row's description names a load that is less regular than the usual one.
const JITTER: &str = ", nanosecond times with 10 ms of jitter";
const REAL: &str = ", NYC's values";

pub struct Experiment {
    pub rows: &'static [&'static str],
    pub run: fn(&mut Runner) -> Result<()>,
}

/// Lets the command line list and check the names of the rows.
pub fn row_names(experiments: &[Experiment]) -> PossibleValuesParser {
    experiments.iter().flat_map(|experiment| experiment.rows).into()
}

/// A report in the making.
pub struct Runner<'a> {
    pub config: &'a Config,
    pub report: Report,
    /// Empty for all rows.
    wanted: Vec<String>,
}

impl<'a> Runner<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let size = match config.size {
            _ if config.tiny => " Tiny run: the figures mean nothing.".into(),
            1.0 => String::new(),
            size => format!(" Run at {size} times the usual size."),
        };
        let report = Report { setting: describe_machine()? + &size, ..Report::default() };
        Ok(Self { config, report, wanted: Vec::new() })
    }

    /// Runs the experiments that give the `wanted` rows. One that fails does not stop the others, and
    /// what has been measured is saved at `stem` after each.
    pub fn run(
        &mut self,
        experiments: &[Experiment],
        wanted: Vec<String>,
        stem: Option<&Path>,
    ) -> Result<()> {
        self.report.add_server(&Gateway::info(self.config)?);
        self.wanted = wanted;
        for experiment in experiments {
            if !experiment.rows.iter().any(|name| self.wants(name)) {
                continue;
            }
            let (started, names) = (Instant::now(), experiment.rows.join(", "));
            if let Err(error) = (experiment.run)(self) {
                eprintln!("{names}: FAILED: {error:#}");
                self.report.failures.push(format!("{names}: {error:#}"));
            }
            eprintln!("{names}: took {:.0?}", started.elapsed());
            stem.map(|stem| self.report.save(stem)).transpose()?;
        }
        Ok(())
    }

    /// Starts a store, and names it in the report.
    pub fn start(&mut self, kind: Kind, schema: &Schema) -> Result<Box<dyn Database>> {
        self.report.add_server(&kind.info(self.config)?);
        kind.start(self.config, schema)
    }

    pub fn wants(&self, row: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|wanted| wanted == row)
    }

    /// Adds each row with this limit for Saltline's own figure.
    pub fn add_limited(&mut self, rows: impl IntoIterator<Item = (Row, f64)>) {
        for (mut row, most) in rows {
            row.limit(SALTLINE, Bound::AtMost(most));
            self.add([row]);
        }
    }

    pub fn add(&mut self, rows: impl IntoIterator<Item = Row>) {
        for mut row in rows {
            if self.config.tiny {
                row.targets.iter_mut().for_each(|target| target.met = None);
            }
            if self.wants(&row.name) {
                self.report.rows.push(row);
            }
        }
    }
}

/// Marks a peer that failed as not run in `rows`. A failure of Saltline is passed on.
pub fn tolerate_peer_failure<'a>(
    contender: &str,
    result: Result<()>,
    rows: impl IntoIterator<Item = &'a mut Row>,
) -> Result<()> {
    match result {
        Err(cause) if contender != SALTLINE => {
            rows.into_iter().for_each(|row| row.not_run(contender, &cause));
            Ok(())
        }
        result => result,
    }
}
