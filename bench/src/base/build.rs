//! Building the programs and libraries that a run needs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::process::remove_variables;

pub fn checkout() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Builds a `--bin` or `--example` in the bench's own profile, and returns its path.
pub fn build(package: &str, kind: &str, name: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(checkout()).args(["build", kind, name]);
    // A release has the features that users get; a debug build shares the tests' artifacts.
    // Those have the features of the dev-dependencies, which `--examples` turns on.
    let selection: &[&str] = match cfg!(debug_assertions) {
        true => &["--workspace", "--examples"],
        false => &["--release", "-p", package],
    };
    cargo.args(selection).arg("--message-format=json-render-diagnostics");
    // `cargo run` sets these, and build scripts that watch them would run again.
    for prefix in ["CARGO_PKG_", "CARGO_MANIFEST_"] {
        remove_variables(&mut cargo, prefix);
    }
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo could not build {name}");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    messages
        .flatten()
        .filter(|message: &serde_json::Value| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo named no program for {name}"))
}

/// Compiles C `source` in `folder`, to a library for `LD_PRELOAD`.
pub fn compile_library(folder: &Path, source: &str) -> Result<PathBuf> {
    let (file, library) = (folder.join("preload.c"), folder.join("preload.so"));
    fs::write(&file, source)?;
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&library).arg(file);
    ensure!(cc.status().context("cannot run cc")?.success(), "cc could not build a library");
    Ok(library)
}
