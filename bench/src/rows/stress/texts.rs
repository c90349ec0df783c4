//! Large texts.

use anyhow::{Result, ensure};

use super::reads::expect_rows;
use super::tools::{MB, Noise, acknowledgements_during, in_parallel, send};
use crate::base::figure::{count, rounded};
use crate::base::http;
use crate::base::process::TIMEOUT;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::database::fill;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{SECOND, Workload};

const TEXT_BYTES: usize = 64 << 10;

pub fn one_device(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let log = Workload::new(1, config.count(20_000, 20));
    let (mut gateway, texts) = (Gateway::start(config)?, count(log.rounds));
    let (endpoint, filler) = (gateway.endpoint, "all is well. ".repeat(TEXT_BYTES / 13));
    let line = |number: u32| {
        let time = log.start + i64::from(number) * SECOND;
        format!("log,device=camera text=\"{number} {filler}\" {time}")
    };
    let mut millis = [0.0; 2];
    for (cost, numbers) in millis.iter_mut().zip([0..log.rounds / 10, log.rounds / 10..log.rounds])
    {
        send(endpoint, numbers.clone(), line)?;
        gateway.process.wait_until_idle(TIMEOUT)?;
        *cost = gateway.process.cpu_seconds()? * 1000.0 / f64::from(numbers.end);
    }
    let work = format!("Storing and merging {texts} compressible texts of 64 KiB from one device");
    runner.growth(Row::new("texts-cpu", work, "CPU ms a text"), millis);
    let files = (gateway.process.open_files()? as f64, "files");
    let note = format!("{} segments", gateway.segments()?.len());
    runner.figure(("texts-files", "Open after that"), files, AtMost(100.0), note);

    gateway.settle()?;
    let url = endpoint.url("devices/camera/points", &[("from", "0"), ("format", "csv")]);
    in_parallel(2, 2, |_| expect_rows(&url, log.rounds.into()))?;
    let (work, peak) = (format!("Two reads of all {texts} at once"), gateway.process.peak_mib()?);
    runner.figure(("texts-memory", work), (peak, "MiB"), AtMost(512.0), "every row came");
    Ok(())
}

pub fn latest(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (mut gateway, noise) = (Gateway::start(config)?, Noise::new());
    let (endpoint, texts) = (gateway.endpoint, config.count(100, 5));
    let one_time = Workload::new(1, 1).start;
    send(endpoint, 0..2 * texts, |number| {
        let text = noise.text(number, 1_000_000);
        match number.checked_sub(texts) {
            None => format!("m,device=spread t{number}=\"{text}\""),
            Some(number) => format!("m,device=at-once t{number}=\"{text}\" {one_time}"),
        }
    })?;
    gateway.settle()?;
    in_parallel(16, 16, |job| {
        let device = ["spread", "at-once"][job as usize % 2];
        let url = match job % 4 {
            0 | 1 => endpoint.url(&format!("devices/{device}/latest"), &[]),
            _ => endpoint.url("latest", &[("device", device)]),
        };
        let bytes = http::count_bytes(&url)?;
        ensure!(bytes > u64::from(texts) * 1_000_000, "{url} gave only {bytes} bytes");
        Ok(())
    })?;
    let work = format!("16 reads at once of a device's latest {} texts of 1 MB", count(texts));
    runner.figure(("latest-memory", work), (gateway.process.peak_mib()?, "MiB"), AtMost(512.0), "");
    Ok(())
}

pub fn checkpoint(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (devices, noise) = (config.count(4000, 10), Noise::new());
    let busy = Workload::new(1, config.count(600_000, 1000));
    let work = format!(
        "Writes for {} points of one device, beside {} devices with a text of 64 KiB",
        count(busy.rounds),
        count(devices)
    );
    let (mut written, alone) = (Row::new("checkpoint-written", work, "MB"), "an empty store");
    let mut longest = [0.0; 2];
    for ((name, devices), longest) in
        [(alone, 0), (SALTLINE, devices)].into_iter().zip(&mut longest)
    {
        let mut gateway = Gateway::start(config)?;
        send(gateway.endpoint, 0..devices, |device| {
            format!("log,device=camera-{device} text=\"{}\"", noise.text(device, TEXT_BYTES))
        })?;
        gateway.settle()?;
        let before = gateway.process.written_bytes()?;
        let acks = acknowledgements_during(gateway.endpoint, || {
            fill(&gateway, &busy)?;
            gateway.process.wait_until_idle(TIMEOUT).map(drop)
        })?;
        *longest = acks.millis(1.0);
        written.record(name, (gateway.process.written_bytes()? - before) / MB);
    }
    written.compare(SALTLINE, AtMost(1.5), alone);
    runner.add([written]);
    let note = format!("{} ms in an empty store", rounded(longest[0]));
    let row = ("checkpoint-ack", "The longest acknowledgement meanwhile");
    runner.figure(row, (longest[1], "ms"), AtMost(250.0), note);
    Ok(())
}
