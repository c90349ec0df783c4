//! `saltline completions`.

use std::io::Write;

use clap::CommandFactory;

#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // Gathered first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "saltline", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
