//! A report as tables, for a terminal or in Markdown.

use itertools::Itertools;

use super::{Entry, Report, Row, Target};
use crate::base::figure::{median, rounded};
use crate::base::process::Usage;

const ENTRY_HEAD: [&str; 6] = ["Median", "Range", "Runs", "CPU s", "Peak MiB", "Check"];

pub fn plain(report: &Report) -> String {
    let mut text = format!("{}\n", report.setting);
    for row in &report.rows {
        text += &format!("\n{}: {} ({})\n", row.name, row.work, row.unit);
        let head = [""].iter().chain(&ENTRY_HEAD).map(|title| title.to_string()).collect();
        text += &aligned(
            &[head]
                .into_iter()
                .chain(row.entries.iter().map(|entry| entry_cells(report, entry)))
                .collect_vec(),
        );
        for target in &row.targets {
            let [goal, result] = target_cells(row, target);
            text += &format!("  Target {goal}: {result}\n");
        }
    }
    text += "\nAn acknowledgement means:\n";
    for info in &report.servers {
        text += &format!("  {}: {}\n", report.versioned(&info.name), info.promise);
    }
    text + &failures(report)
}

pub fn markdown(report: &Report) -> String {
    let targets = report.rows.iter().flat_map(|row| {
        row.targets.iter().map(move |target| {
            let figure = |contender: &str| figure(row, contender);
            let peer = target
                .peer
                .as_ref()
                .map(|peer| format!("{}: {}", report.versioned(peer), figure(peer)));
            let [goal, result] = target_cells(row, target);
            let work = format!("`{}` {}", row.name, row.work);
            vec![work, figure(&target.subject), peer.unwrap_or_default(), goal, result]
        })
    });
    let entries = report.rows.iter().flat_map(|row| {
        row.entries.iter().enumerate().map(move |(index, entry)| {
            let name =
                if index == 0 { format!("`{}`, {}", row.name, row.unit) } else { String::new() };
            [vec![name], entry_cells(report, entry)].concat()
        })
    });
    let servers = (report.servers.iter())
        .map(|info| vec![info.name.clone(), info.version.clone(), info.promise.clone()]);
    format!(
        "{}\n\n{}\n{}\n{}{}",
        report.setting,
        piped(&["Work", "Saltline", "Against", "Target", "Result"], targets),
        piped(&[&["Row", "Contender"], &ENTRY_HEAD[..]].concat(), entries),
        piped(&["Server", "Version", "An acknowledgement means"], servers),
        failures(report),
    )
}

fn entry_cells(report: &Report, entry: &Entry) -> Vec<String> {
    let usage = |part: fn(&Usage) -> f64| {
        median(entry.usage.iter().map(part)).map(rounded).unwrap_or_default()
    };
    vec![
        report.versioned(&entry.contender),
        entry.median.map_or("not run".into(), rounded),
        range(entry).unwrap_or_default(),
        entry.runs.len().to_string(),
        usage(|usage| usage.cpu_seconds),
        usage(|usage| usage.peak_mib),
        entry.note.clone(),
    ]
}

/// The median with its unit, and the range.
fn figure(row: &Row, contender: &str) -> String {
    let Some(median) = row.median(contender) else { return "not run".into() };
    let range = row.entries.iter().find(|entry| entry.contender == contender).and_then(range);
    let range = range.map(|range| format!(" ({range})")).unwrap_or_default();
    format!("{} {}{range}", rounded(median), row.unit)
}

/// A single run has none.
fn range(entry: &Entry) -> Option<String> {
    let (low, high) = entry.runs.iter().copied().minmax().into_option()?;
    (entry.runs.len() > 1).then(|| format!("{} to {}", rounded(low), rounded(high)))
}

/// The goal, and how the measurement stands to it.
fn target_cells(row: &Row, target: &Target) -> [String; 2] {
    let (bound, verdict) = (target.bound, target.verdict());
    match (&target.peer, target.measured) {
        (Some(peer), Some(ratio)) => {
            [format!("{bound} × {peer}"), format!("{} ×, {verdict}", rounded(ratio))]
        }
        (Some(peer), None) => [format!("{bound} × {peer}"), verdict.into()],
        (None, _) => [format!("{bound} {}", row.unit), verdict.into()],
    }
}

fn failures(report: &Report) -> String {
    report.failures.iter().map(|failure| format!("\nFAILED {failure}\n")).join("")
}

/// The first and last columns are text, and the others figures.
fn aligned(lines: &[Vec<String>]) -> String {
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let align = |line: &Vec<String>| {
        let mut cells = line.iter().enumerate().map(|(column, cell)| match column {
            0 => format!("{cell:0$}", width(0)),
            last if last == line.len() - 1 => cell.replace(char::is_control, " "),
            _ => format!("{cell:>0$}", width(column)),
        });
        format!("  {}\n", cells.join("  ").trim_end())
    };
    lines.iter().map(align).collect()
}

fn piped(head: &[&str], lines: impl Iterator<Item = Vec<String>>) -> String {
    let escape = |cell: &String| {
        cell.replace('|', "\\|").replace('<', "&lt;").replace(char::is_control, " ")
    };
    let body = lines.map(|line| format!("| {} |\n", line.iter().map(escape).join(" | "))).join("");
    format!("| {} |\n|{}\n{body}", head.join(" | "), "---|".repeat(head.len()))
}
