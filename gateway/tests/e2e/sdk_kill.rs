//! A gateway and a writing device, each killed with SIGKILL again and again.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use saltline_sdk::{Client, Error, Value, WhenFull, metrics};

use crate::harness::{Gateway, Process, TIMEOUT, wait_until};
use crate::sdk::{builder, stored, time};

const KILLS_EACH: usize = 20;
const SEED: u64 = 1;
const TEST_NAME: &str = "sdk_kill::every_acknowledged_or_spooled_point_survives_kills_of_both_ends";
/// Makes this test binary a device. Holds the run's number, the gateway's address and a folder.
const DEVICE_VARIABLE: &str = "SALTLINE_TEST_DEVICE";

fn ledger(folder: &Path, run: usize) -> PathBuf {
    folder.join(format!("run-{run}"))
}

/// How many of a run's points were safe, by the word of `sync` or `flush`.
fn promised(folder: &Path, run: usize) -> usize {
    let ledger = fs::read_to_string(ledger(folder, run)).unwrap_or_default();
    ledger
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n')?.parse().ok())
        .max()
        .unwrap_or(0)
}

/// Writes each point as a draft and corrects it with the next, so that a replay out of order shows.
fn be_a_device(run: usize, address: &str, folder: &Path) {
    let builder = Client::builder(address).batch_points(8).spool_bytes_max(128 << 10);
    let client = builder.when_full(WhenFull::Wait(TIMEOUT)).open(folder.join("spool")).unwrap();
    assert_eq!(client.recovery().damaged_bytes, 0);
    let mut ledger = File::create(ledger(folder, run)).unwrap();
    let (device, mut random, start) =
        (format!("run-{run}"), fastrand::Rng::with_seed(run as u64), Instant::now());
    // It ends by itself, should the test die first.
    for number in (0..).take_while(|_| start.elapsed() < TIMEOUT) {
        client
            .write_point(&device, time(number), metrics! { "n" => number, "draft" => true })
            .unwrap();
        if number > 0 {
            client.write_point(&device, time(number - 1), [("draft", false)]).unwrap();
        }
        let outcome = match random.u8(..20) {
            0 => client.flush_blocking(Duration::from_millis(20)),
            1 | 2 => client.sync_blocking(),
            _ => continue,
        };
        match outcome {
            Ok(()) => ledger.write_all(format!("{}\n", number + 1).as_bytes()).unwrap(),
            Err(Error::Timeout { .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }
}

fn start_device(gateway: &Gateway, run: usize) -> Process {
    let role = format!("{run} {} {}", gateway.mqtt.address(), gateway.folder.path().display());
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", TEST_NAME, "--nocapture"]);
    Process(command.env(DEVICE_VARIABLE, role).stdout(Stdio::null()).spawn().unwrap())
}

#[test]
fn every_acknowledged_or_spooled_point_survives_kills_of_both_ends() {
    if let Ok(role) = std::env::var(DEVICE_VARIABLE) {
        let [run, address, folder] = role.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{role}")
        };
        return be_a_device(run.parse().unwrap(), address, folder.as_ref());
    }
    let (mut gateway, mut random) = (Gateway::start(), fastrand::Rng::with_seed(SEED));
    let folder = gateway.folder.path().to_owned();
    let mut kills_gateway = [[true, false]; KILLS_EACH].concat();
    random.shuffle(&mut kills_gateway);
    kills_gateway.push(false);

    let (mut run, mut device) = (0, None);
    for kills_gateway in kills_gateway {
        let running = device.get_or_insert_with(|| start_device(&gateway, run));
        // Most kills wait for traffic, so that a busy machine does not empty the test. The others
        // may hit the device's recovery.
        let before = promised(&folder, run);
        if random.u8(..4) > 0 {
            wait_until("the device writes", || promised(&folder, run) > before);
            sleep(Duration::from_millis(random.u64(..200)));
        }
        sleep(Duration::from_micros(random.u64(..10_000)));
        assert_eq!(running.0.try_wait().unwrap(), None, "the device ended by itself");
        if kills_gateway {
            gateway.kill();
            gateway.run();
        } else {
            (run, device) = (run + 1, None);
        }
    }

    builder(&gateway).open(folder.join("spool")).unwrap().flush_blocking(TIMEOUT).unwrap();
    gateway.kill();
    gateway.run();
    for run in 0..run {
        let (points, promised) = (stored(&gateway, &format!("run-{run}")), promised(&folder, run));
        assert!(points.len() >= promised, "run {run} has {} points of {promised}", points.len());
        // No gap and no double. Only the last two can lack their corrections.
        for (number, point) in points.iter().enumerate() {
            assert_eq!(
                (point.time, &point.metrics["n"]),
                (time(number as i64), &number.into()),
                "run {run}"
            );
            let is_corrected = point.metrics["draft"] == Value::Bool(false);
            assert!(
                is_corrected || (number + 1 >= promised && number + 2 >= points.len()),
                "run {run}: {point:?}"
            );
        }
    }
    assert!(gateway.rejects().is_empty());
}
