//! Line protocol, bare or in the sections that `influx_inspect export` writes.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use itertools::Itertools;

use crate::base::limits::IMPORT_ROW_BYTES_MAX;
use crate::base::time::Unit;
use crate::decode::file::Options;
use crate::decode::file::reader::{Entry, Rows, Sink, Text, shown, utf8};
use crate::decode::time::TimeFormat;

const EXPORT_BANNER: &str = "INFLUXDB EXPORT";
const DATABASE: &str = "CONTEXT-DATABASE:";
const POLICY: &str = "CONTEXT-RETENTION-POLICY:";
/// InfluxDB's statistics on itself, which an export includes unasked.
const INTERNAL: &str = "_internal/monitor";
const DATABASES_MAX: usize = 10_000;

pub struct LineFile<'a> {
    /// The value of `--database`.
    given: Option<&'a str>,
    unit: Option<Unit>,
    /// Those that have lines, and after the first pass those that are wanted.
    databases: BTreeSet<String>,
    /// The names that the gateway has a place for.
    known: BTreeSet<String>,
    /// Each `db/rp` that stands for `db`.
    only_policies: BTreeSet<String>,
    is_settled: bool,
}

/// What the comments above a line have said.
#[derive(Default)]
struct Section {
    is_ddl: bool,
    database: Option<String>,
    policy: Option<String>,
}

/// Whether the file starts with the comments of an export.
pub fn is_export(head: &[u8]) -> bool {
    let lines =
        head.split(|byte| b"\r\n".contains(byte)).filter_map(|line| str::from_utf8(line).ok());
    let mut comments = lines.take(20).filter_map(comment);
    comments.any(|text| text == "DDL" || text == "DML" || text.starts_with(DATABASE))
}

fn comment(line: &str) -> Option<&str> {
    line.trim_ascii_start().strip_prefix('#').map(str::trim)
}

impl<'a> LineFile<'a> {
    pub fn new(options: &'a Options) -> anyhow::Result<Self> {
        let unit = match options.time_format {
            None => None,
            Some(TimeFormat::Epoch(unit)) => Some(unit),
            Some(_) => {
                bail!("line protocol has epoch times, so --time-format must be s, ms, us or ns")
            }
        };
        let given = options.database.as_deref();
        let (databases, known, only_policies) = Default::default();
        Ok(Self { given, unit, databases, known, only_policies, is_settled: false })
    }

    pub fn with_known_databases(self, known: BTreeSet<String>) -> Self {
        Self { known, ..self }
    }
}

/// `db` of `db/rp`.
fn without_policy(name: &str) -> &str {
    name.split_once('/').map_or(name, |(database, _)| database)
}

impl Rows for LineFile<'_> {
    fn read(&mut self, mut text: Text<'_>, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        let (mut bytes, mut section) = (Vec::new(), Section::default());
        let (mut is_announced, mut is_wanted) = (true, true);
        while let Some(number) = text.read_line(&mut bytes)? {
            let line = utf8(&bytes, number)?;
            if let Some(comment) = comment(line) {
                if comment.starts_with(EXPORT_BANNER) {
                    self.unit.get_or_insert(Unit::Nanos);
                }
                is_announced &= !section.follow(comment);
            } else if !(line.trim_ascii().is_empty() || section.is_ddl && is_statement(line)) {
                if !std::mem::replace(&mut is_announced, true)
                    && let Some(name) = section.name()
                {
                    if !self.is_settled {
                        let has_room = self.databases.len() < DATABASES_MAX;
                        ensure!(has_room, "the file has over {DATABASES_MAX} databases");
                        self.databases.insert(name.clone());
                    }
                    is_wanted = self.databases.contains(&name);
                    let is_plain = self.only_policies.contains(&name);
                    let name = if is_plain { without_policy(&name) } else { &name };
                    sink(number, Entry::Database(self.given.unwrap_or(name)))?;
                }
                read_rest_of_string(&mut text, &mut bytes)?;
                if is_wanted {
                    sink(number, Entry::Line(&bytes, self.unit))?;
                }
            }
            bytes.clear();
        }
        Ok(())
    }

    fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        let databases = &mut self.databases;
        if self.given != Some(INTERNAL) && databases.remove(INTERNAL) {
            notes.push(format!(
                "InfluxDB's statistics on itself are left out; --database {INTERNAL} imports them"
            ));
        }
        let all = databases.iter().take(30).map(|name| shown(name)).join(", ");
        // An export does not say which policy is the default, which clients mean by the plain name.
        let policies = databases.iter().map(|name| without_policy(name)).counts();
        let is_only = |name: &&String| {
            name.contains('/') && policies[without_policy(name)] == 1 && !self.known.contains(*name)
        };
        self.only_policies = databases.iter().filter(is_only).cloned().collect();
        for name in self.only_policies.iter().filter(|_| self.given.is_none()).take(30) {
            let [name, plain] = [name.as_str(), without_policy(name)].map(shown);
            notes.push(format!(
                "{name} is the file's only retention policy of {plain}, and is imported as {plain}; \
                 --database {name} keeps it apart"
            ));
        }
        let is_given = |name: &String| {
            self.given == Some(name.as_str())
                || self.only_policies.contains(name) && self.given == Some(without_policy(name))
        };
        match self.given {
            _ if databases.len() < 2 => {}
            Some(given) if databases.iter().any(is_given) => {
                notes.push(format!("of the databases {all}, only {} is read", shown(given)));
                databases.retain(is_given);
            }
            Some(given) => bail!(
                "--database {} would merge the file's databases ({all}); name one of them, or leave it out",
                shown(given)
            ),
            None => notes.push(format!(
                "the file has several databases ({all}), and the gateway needs a device prefix for \
                 all but one; --database NAME imports one alone"
            )),
        }
        self.is_settled = true;
        Ok(())
    }
}

impl Section {
    /// Takes a comment, and says whether it names a database or a retention policy.
    fn follow(&mut self, comment: &str) -> bool {
        if let Some(name) = comment.strip_prefix(DATABASE) {
            *self = Self { database: Some(name.trim().into()), ..Self::default() };
        } else if let Some(name) = comment.strip_prefix(POLICY) {
            self.policy = Some(name.trim().into());
        } else {
            self.is_ddl = comment == "DDL" || (self.is_ddl && comment != "DML");
            return false;
        }
        true
    }

    /// As a write over HTTP names it.
    fn name(&self) -> Option<String> {
        let database = self.database.as_ref()?;
        Some(match self.policy.as_deref() {
            None | Some("" | "autogen") => database.clone(),
            Some(policy) => format!("{database}/{policy}"),
        })
    }
}

fn is_statement(line: &str) -> bool {
    let verb = line.split_whitespace().next().unwrap_or_default();
    ["create", "alter", "drop", "grant"].iter().any(|known| verb.eq_ignore_ascii_case(known))
}

/// Appends the lines that a string goes on into, so that none of them is taken for a comment.
fn read_rest_of_string(text: &mut Text<'_>, bytes: &mut Vec<u8>) -> anyhow::Result<()> {
    if !bytes.contains(&b'"') {
        return Ok(());
    }
    // A quote in the measurement or a tag starts no string.
    let line = bytes.trim_ascii_start();
    let fields = line.windows(2).position(|pair| pair[0] != b'\\' && pair[1] == b' ');
    let mut in_string = ends_in_string(&line[fields.unwrap_or(0)..], false);
    while in_string && bytes.len() < IMPORT_ROW_BYTES_MAX {
        let start = bytes.len();
        let Some(number) = text.read_line(bytes)? else { break };
        in_string = ends_in_string(utf8(&bytes[start..], number)?.as_bytes(), true);
    }
    Ok(())
}

fn ends_in_string(line: &[u8], mut in_string: bool) -> bool {
    for quote in memchr::memchr_iter(b'"', line) {
        let backslashes = line[..quote].iter().rev().take_while(|&&byte| byte == b'\\').count();
        in_string = if in_string { backslashes % 2 == 1 } else { line[..quote].ends_with(b"=") };
    }
    in_string
}
