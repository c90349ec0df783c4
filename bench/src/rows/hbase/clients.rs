//! The Rust client beside the official Java client, on the same rows and the same server.

use std::cell::RefCell;
use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use itertools::Itertools;
use saltline_engine::hbase::{self, Location};
use saltline_hbase::{Mutations, Scan, Table};
use saltline_sdk::{RowKey, Timestamp};

use crate::base::build::checkout;
use crate::base::figure::count;
use crate::base::process::cpu_seconds;
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::hbase::HBase;
use crate::workload::{METRICS, Workload};

const RUST: &str = "Saltline's client";
const JAVA: &str = "Official Java client";
const FAMILY: &[u8] = b"d";
const CALLS_IN_FLIGHT: usize = 2;
const ROWS_PER_CALL: usize = 2_000;

type Fields = Vec<Vec<u8>>;

/// What both clients hold in memory before the clock starts.
struct Job {
    /// A key, then a value for each metric.
    rows: Vec<Fields>,
    /// The first and last key of each device.
    ranges: Vec<Fields>,
}

struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    /// The sum of all value bytes that were written or read.
    sum: u64,
}

#[derive(Clone, Copy)]
enum Task {
    Write,
    Scan,
}

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    runner.report.add_server(&HBase::info()?);
    let workload = Workload::new(config.count(40, 4), config.pick(3600, 600));
    let job = Job::new(&workload)?;
    let expected_sum: u64 = job.rows.iter().flat_map(|row| &row[1..]).map(|value| sum(value)).sum();
    let (server, folder) = (HBase::start(config)?, config.scratch()?);
    let mut java = JavaPeer::start(&server, &job, &folder.path().join("job"))?;

    let [mut writes, mut scans] =
        [("write", "Writing"), ("scan", "Scanning")].map(|(name, doing)| {
            let work = format!("{doing} {} rows of ten cells", count(workload.points()));
            let cpu = format!("{work}: the client's CPU");
            let cpu = Row::new(&format!("client-{name}-cpu"), cpu, "µs a row");
            [Row::new(&format!("client-{name}"), work, "rows/s"), cpu]
        });
    // Run 0 only warms up the server's JVM and the peer's.
    for run in config.pick(0, 1)..=config.runs(5) {
        let turns = if run % 2 == 0 { [RUST, JAVA] } else { [JAVA, RUST] };
        for (writer, other) in [turns.into(), (turns[1], turns[0])] {
            let location =
                server.location(&format!("run_{run}_{}?layout=plain", u8::from(writer == RUST)))?;
            server.runtime.block_on(hbase::HBase::open(&location))?;
            for (task, client) in [(Task::Write, writer), (Task::Scan, writer), (Task::Scan, other)]
            {
                let cost = if client == RUST {
                    job.perform(task, &server, &location)?
                } else {
                    java.perform(task, &location)?
                };
                ensure!(cost.sum == expected_sum, "{client} handled other values than the job's");
                let [speed, cpu] =
                    if matches!(task, Task::Write) { &mut writes } else { &mut scans };
                if run > 0 {
                    speed.record(client, job.rows.len() as f64 / cost.seconds);
                    cpu.record(client, cost.cpu_seconds * 1e6 / job.rows.len() as f64);
                }
            }
            // Otherwise its rows would be flushed during someone else's turn.
            server.runtime.block_on(server.client.admin().drop_table(&location.points))?;
        }
    }
    for [speed, cpu] in [&mut writes, &mut scans] {
        speed.compare(RUST, AtLeast(1.0), JAVA);
        cpu.compare(RUST, AtMost(0.5), JAVA);
    }
    runner.add(writes.into_iter().chain(scans));
    Ok(())
}

fn sum(bytes: &[u8]) -> u64 {
    bytes.iter().copied().map(u64::from).sum()
}

impl Job {
    fn new(workload: &Workload) -> Result<Self> {
        let key = |device, time| {
            let id = workload.device_id(device);
            anyhow::Ok(RowKey::new(&id, Timestamp::from_nanos(time))?.encode())
        };
        let rows = workload.in_turn().map(|point| {
            let values = point.metrics().map(|(_, value)| value.to_string().into_bytes());
            anyhow::Ok([key(point.device, point.time)?].into_iter().chain(values).collect())
        });
        let times = workload.range();
        let ranges = (0..workload.devices)
            .map(|device| anyhow::Ok(vec![key(device, times.end)?, key(device, times.start)?]));
        Ok(Self { rows: rows.try_collect()?, ranges: ranges.try_collect()? })
    }

    /// Three sections, each a 4-byte count of lists. A list and its fields have 1-byte sizes.
    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for section in [&vec![METRICS.map(Vec::from).into()], &self.rows, &self.ranges] {
            bytes.extend((section.len() as u32).to_be_bytes());
            for fields in section {
                bytes.push(fields.len() as u8);
                fields
                    .iter()
                    .for_each(|field| bytes.extend([field.len() as u8].iter().chain(field)));
            }
        }
        bytes
    }

    fn perform(&self, task: Task, server: &HBase, location: &Location) -> Result<Cost> {
        let table = server.client.table(&location.points);
        let (calls, ranges) =
            (RefCell::new(self.rows.chunks(ROWS_PER_CALL)), RefCell::new(self.ranges.iter()));
        let worker = async || match task {
            Task::Write => write(&table, std::iter::from_fn(|| calls.borrow_mut().next())).await,
            Task::Scan => scan(&table, std::iter::from_fn(|| ranges.borrow_mut().next())).await,
        };
        let own_cpu = || cpu_seconds(Path::new("/proc/self"));
        let (cpu_before, started) = (own_cpu()?, Instant::now());
        let sums = server.runtime.block_on(try_join_all((0..CALLS_IN_FLIGHT).map(|_| worker())))?;
        Ok(Cost {
            seconds: started.elapsed().as_secs_f64(),
            cpu_seconds: own_cpu()? - cpu_before,
            sum: sums.iter().sum(),
        })
    }
}

async fn write(table: &Table, calls: impl Iterator<Item = &[Fields]>) -> Result<u64> {
    let (mut batch, mut total) = (Mutations::default(), 0);
    for rows in calls {
        batch.clear();
        let now_ms = Timestamp::now().as_nanos() / 1_000_000;
        for row in rows {
            let mut put = batch.put(&row[0], FAMILY, now_ms);
            for (metric, value) in METRICS.iter().zip(&row[1..]) {
                put.cell(metric.as_bytes(), value);
                total += sum(value);
            }
        }
        table.mutate(&batch).await.into_iter().try_collect::<_, (), _>()?;
    }
    Ok(total)
}

async fn scan(table: &Table, ranges: impl Iterator<Item = &Fields>) -> Result<u64> {
    let mut total = 0;
    for range in ranges {
        let mut scanner =
            table.scan(Scan::family(FAMILY).from(range[0].clone()).through(range[1].clone()));
        while let Some(rows) = scanner.next_page().await? {
            total +=
                rows.iter().flat_map(|row| row.cells()).map(|cell| sum(cell.value)).sum::<u64>();
        }
    }
    Ok(total)
}

struct JavaPeer {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl JavaPeer {
    fn start(server: &HBase, job: &Job, job_file: &Path) -> Result<Self> {
        fs::write(job_file, job.encode())?;
        let mut command = server.script();
        command.arg("java").arg(checkout().join("bench/src/rows/hbase/HBasePeer.java"));
        command.arg(server.location("any")?.seeds[0].to_string()).arg(job_file);
        command.args([CALLS_IN_FLIGHT, ROWS_PER_CALL].map(|number| number.to_string()));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(process.stdout.take().context("no pipe")?).lines();
        let mut peer = Self { process, answers };
        // Its start must not take CPU from the first turn.
        peer.answer()?;
        Ok(peer)
    }

    fn perform(&mut self, task: Task, location: &Location) -> Result<Cost> {
        let verb = if matches!(task, Task::Write) { "write" } else { "scan" };
        writeln!(self.process.stdin.as_ref().context("no pipe")?, "{verb} {}", location.points)?;
        let answer = self.answer()?;
        let (seconds, cpu_seconds, sum) =
            answer.split(' ').collect_tuple().context("an odd answer from the Java client")?;
        Ok(Cost { seconds: seconds.parse()?, cpu_seconds: cpu_seconds.parse()?, sum: sum.parse()? })
    }

    fn answer(&mut self) -> Result<String> {
        Ok(self.answers.next().context("the Java client ended")??)
    }
}

impl Drop for JavaPeer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
