//! The measurements. A group is one experiment, and gives one or more rows of a report.

pub mod compare;
pub mod hbase;
pub mod load;
pub mod queries;
pub mod scale;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use crate::lab::Lab;
use crate::report::{Report, Row, describe_machine};
use crate::servers::database::{Database, Kind, Schema};
use crate::servers::gateway::{Gateway, SALTLINE};

pub struct Group {
    pub rows: &'static [&'static str],
    pub run: fn(&mut Study) -> Result<()>,
}

/// Lets the command line list and check the names of the rows.
pub fn row_names(groups: &[Group]) -> PossibleValuesParser {
    groups.iter().flat_map(|group| group.rows).into()
}

/// A report in the making.
pub struct Study<'a> {
    pub lab: &'a Lab,
    pub report: Report,
    /// Empty for all rows.
    wanted: Vec<String>,
}

impl<'a> Study<'a> {
    pub fn new(lab: &'a Lab) -> Result<Self> {
        let size = match lab.size {
            _ if lab.tiny => " Tiny run: the figures mean nothing.".into(),
            1.0 => String::new(),
            size => format!(" Run at {size} times the usual size."),
        };
        let report = Report { setting: describe_machine()? + &size, ..Report::default() };
        Ok(Self { lab, report, wanted: Vec::new() })
    }

    /// Runs the groups that give the `wanted` rows. One that fails does not stop the others, and
    /// what has been measured is saved at `stem` after each.
    pub fn run(
        &mut self,
        groups: &[Group],
        wanted: Vec<String>,
        stem: Option<&Path>,
    ) -> Result<()> {
        self.report.introduce(&Gateway::about(self.lab)?);
        self.wanted = wanted;
        for group in groups {
            if !group.rows.iter().any(|name| self.wants(name)) {
                continue;
            }
            let (started, names) = (Instant::now(), group.rows.join(", "));
            if let Err(error) = (group.run)(self) {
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
        self.report.introduce(&kind.about(self.lab)?);
        kind.start(self.lab, schema)
    }

    pub fn wants(&self, row: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|wanted| wanted == row)
    }

    pub fn add(&mut self, rows: impl IntoIterator<Item = Row>) {
        for mut row in rows {
            if self.lab.tiny {
                row.targets.iter_mut().for_each(|target| target.met = None);
            }
            if self.wants(&row.name) {
                self.report.rows.push(row);
            }
        }
    }
}

/// Marks a peer that failed as not run in `rows`. A failure of Saltline is passed on.
pub fn excuse_peer<'a>(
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
