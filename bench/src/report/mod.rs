//! Results, and the forms in which they are printed.

mod chart;
pub mod figure;
mod row;
mod tables;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
pub use row::{Bound, Entry, Row, Target};
use serde::{Deserialize, Serialize};

use crate::process::proc_number;
use crate::servers::About;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Markdown,
    /// A chart of the ratios
    Svg,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The machine, the build and the size of the run.
    pub setting: String,
    pub servers: Vec<About>,
    pub rows: Vec<Row>,
    /// Measurements that Saltline did not get through. Any of them fails the command.
    pub failures: Vec<String>,
}

impl Report {
    pub fn introduce(&mut self, about: &About) {
        if !self.servers.contains(about) {
            self.servers.push(about.clone());
        }
    }

    /// Adds the rows of `later`, each in the place of any row of its name.
    pub fn merge(&mut self, later: Self) {
        if !self.setting.contains(&later.setting) {
            self.setting = format!("{} {}", self.setting, later.setting).trim().into();
        }
        later.servers.iter().for_each(|about| self.introduce(about));
        self.failures.extend(later.failures);
        for row in later.rows {
            match self.rows.iter_mut().find(|known| known.name == row.name) {
                Some(known) => *known = row,
                None => self.rows.push(row),
            }
        }
    }

    pub fn render(&self, format: Format) -> Result<String> {
        Ok(match format {
            Format::Table => tables::plain(self),
            Format::Json => serde_json::to_string_pretty(self)? + "\n",
            Format::Markdown => tables::markdown(self),
            Format::Svg => chart::svg(self),
        })
    }

    /// Writes `stem` with the endings .json, .md and .svg.
    pub fn save(&self, stem: &Path) -> Result<()> {
        stem.parent().map(fs::create_dir_all).transpose()?;
        for (format, ending) in
            [(Format::Json, "json"), (Format::Markdown, "md"), (Format::Svg, "svg")]
        {
            let file = stem.with_added_extension(ending);
            fs::write(&file, self.render(format)?)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(())
    }
}

/// The hardware and the build, as a sentence.
pub fn describe_machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Ok(format!(
        "{} cores of {} shared with the load source, {:.0} GiB, Linux {}, {} build.",
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, model)| model.trim()),
        proc_number(Path::new("/proc/meminfo"), "MemTotal")? / f64::from(1 << 20),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        if cfg!(debug_assertions) { "debug" } else { "release" },
    ))
}
