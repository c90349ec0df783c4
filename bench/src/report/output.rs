//! Printing and saving a report.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Report, chart, tables};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Markdown,
    /// A chart of the ratios
    Svg,
}

impl Report {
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
