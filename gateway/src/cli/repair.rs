//! `saltline rename`, `scale` and `reprocess`, and what they share with `delete`.

use std::io::{IsTerminal, Write as _, stdin, stdout};

use anyhow::ensure;
use clap::ValueEnum;
use saltline_sdk::http::{Method, Params};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::output::{Format, print_list, printable};
use super::selection::{Period, SelectionArgs, device_id};
use crate::ingest::repair::Conflicts;

#[derive(clap::Args)]
pub struct Confirmation {
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first, on a terminal
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(clap::Args)]
pub struct RenameArgs {
    /// The device's id, or with --metric the metric's name
    old: String,
    new: String,
    /// Join it with NEW, which exists: for a sensor that has been replaced
    #[arg(long, conflicts_with = "metric")]
    merge: bool,
    /// OLD and NEW are names of a metric, in the devices that --device, --prefix or --tag select
    #[arg(long)]
    metric: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    range: TimeArgs,
    /// What happens where NEW has a different value at the same time
    #[arg(long, default_value = "refuse", ignore_case = true)]
    conflicts: Conflicts,
    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("numbers").required(true).multiple(true))]
#[command(group = clap::ArgGroup::new("times").args(["from", "to"]).required(true).multiple(true))]
pub struct ScaleArgs {
    #[arg(value_parser = device_id)]
    device: Option<String>,
    #[arg(long, value_name = "NAME")]
    metric: String,
    /// Multiply each value by this
    #[arg(long, group = "numbers", allow_negative_numbers = true, value_parser = finite)]
    factor: Option<f64>,
    /// Then add this
    #[arg(long, group = "numbers", allow_negative_numbers = true, value_parser = finite)]
    offset: Option<f64>,
    /// Also scale what was scaled by the same numbers before. To resume such a run, leave this out
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    range: TimeArgs,
    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(clap::Args)]
#[command(mut_arg("last", |last| last.help("How far back to begin, such as 2d [default: all that is kept]")))]
pub struct ReprocessArgs {
    /// [default: every device, or those that the flags select]
    #[arg(value_parser = device_id)]
    device: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    period: Period,
    /// What happens to a value that has been changed or deleted since its message made it
    #[arg(long, default_value = "refuse", ignore_case = true)]
    conflicts: Conflicts,
    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(clap::Args)]
pub struct TimeArgs {
    /// The earliest time, as RFC 3339 or an epoch number [default: the beginning, which is 0]
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// The time to stop before [default: no end]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone of a time without an offset, such as Europe/Berlin [default: the gateway's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
}

impl TimeArgs {
    pub fn add_to(&self, params: Params) -> Params {
        let from = self.from.as_deref().unwrap_or("0");
        params.with("from", [from]).with("to", &self.to).with("timezone", &self.timezone)
    }
}

#[derive(Deserialize)]
struct Report {
    devices: u64,
    device_examples: Vec<String>,
    values: u64,
    first: Option<String>,
    last: Option<String>,
    conflicts: u64,
    skipped: u64,
    messages: u64,
    examples: Vec<Value>,
    conflict_examples: Vec<Value>,
}

pub fn rename(args: &RenameArgs) -> anyhow::Result<()> {
    let RenameArgs { old, new, selection, range, .. } = args;
    if args.metric {
        let params = with_conflicts(range.add_to(selection.params(None)?), args.conflicts);
        let action = json!({ "action": "rename_metric", "metric": old, "to": new });
        return run(
            &format!("Renaming the metric {old:?} to {new:?}"),
            &action,
            &params,
            &args.confirmation,
        );
    }
    ensure!(
        selection.is_empty() && range.from.is_none() && range.to.is_none(),
        "a device is renamed whole; to rename a metric, add --metric"
    );
    let params = with_conflicts(Params::default().with("device", [old]), args.conflicts);
    let title = if args.merge {
        format!("Merging {old:?} into {new:?}")
    } else {
        format!("Renaming {old:?} to {new:?}")
    };
    run(
        &title,
        &json!({ "action": "rename_device", "to": new, "merge": args.merge }),
        &params,
        &args.confirmation,
    )
}

pub fn scale(args: &ScaleArgs) -> anyhow::Result<()> {
    let ScaleArgs { metric, factor, offset, again, .. } = args;
    let action = json!({ "action": "scale", "metric": metric, "factor": factor, "offset": offset, "again": again });
    let title =
        format!("Scaling {metric:?} by {}, plus {},", factor.unwrap_or(1.0), offset.unwrap_or(0.0));
    run(
        &title,
        &action,
        &args.range.add_to(args.selection.params(args.device.as_ref())?),
        &args.confirmation,
    )
}

pub fn reprocess(args: &ReprocessArgs) -> anyhow::Result<()> {
    let params = with_conflicts(
        args.period.add_to(args.selection.params(args.device.as_ref())?),
        args.conflicts,
    );
    run("Reprocessing", &json!({ "action": "reprocess" }), &params, &args.confirmation)
}

/// Shows what the repair will change, asks on a terminal, and makes it.
pub fn run(
    title: &str,
    action: &Value,
    params: &Params,
    confirmation: &Confirmation,
) -> anyhow::Result<()> {
    let client = confirmation.connection.client()?;
    let send = |params| {
        client.request(Method::POST, &["repairs"], params).body(action.to_string()).json::<Report>()
    };
    let dry = params.clone().with("dry_run", [true]);
    let (preview, kind) = (send(&dry)?, action["action"].as_str().unwrap_or_default());
    preview.print(title, kind)?;
    if confirmation.dry_run {
        return Ok(writeln!(stdout(), "Nothing was changed.")?);
    }
    ensure!(confirmation.agrees("Go ahead?")?, "nothing was changed");
    Ok(writeln!(stdout(), "Done: {} changed.", counted(send(params)?.values, "value"))?)
}

impl Confirmation {
    pub fn asks(&self) -> bool {
        !self.yes && stdin().is_terminal()
    }

    pub fn agrees(&self, question: &str) -> anyhow::Result<bool> {
        if !self.asks() {
            return Ok(true);
        }
        eprint!("{question} [y/N] ");
        let answer = stdin().lines().next().transpose()?.unwrap_or_default();
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}

impl Report {
    fn print(&self, title: &str, kind: &str) -> anyhow::Result<()> {
        let mut text = format!("{title} changes {}", counted(self.values, "value"));
        if let Some((first, last)) = self.first.as_ref().zip(self.last.as_ref()) {
            text += &format!(", from {first} to {last}");
        }
        if self.devices > 0 && kind != "rename_device" {
            let more = if self.devices > self.device_examples.len() as u64 { ", …" } else { "" };
            text += &format!(
                ", in {}: {}{more}",
                counted(self.devices, "device"),
                self.device_examples.join(", ")
            );
        }
        let (skipped, messages) = (self.skipped, self.messages);
        let remark = match kind {
            "scale" if skipped > 0 => format!(
                "It leaves {} that had this scaling before; --again takes those too.",
                counted(skipped, "value")
            ),
            "reprocess" if skipped > 0 => {
                format!("It leaves {} that today's rules cannot read.", counted(skipped, "message"))
            }
            "delete" if messages > 0 => {
                format!("It also deletes {}, whole.", counted(messages, "original message"))
            }
            _ => String::new(),
        };
        let table = |rows: &[Value]| match rows {
            [] => Ok(()),
            _ => print_list(
                Format::Table,
                "",
                &["device", "ts", "metric", "before", "after"],
                rows.iter().cloned().map(Ok),
            ),
        };
        writeln!(stdout(), "{}", printable(format!("{text}. {remark}").trim_end()))?;
        table(&self.examples)?;
        if self.conflicts > 0 {
            writeln!(
                stdout(),
                "A different value is stored in the place of {}, such as:",
                counted(self.conflicts, "value")
            )?;
        }
        table(&self.conflict_examples)
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn with_conflicts(params: Params, conflicts: Conflicts) -> Params {
    params.with("conflicts", conflicts.to_possible_value().iter().map(|word| word.get_name()))
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or("expected a number such as 0.1 or -40")
}
