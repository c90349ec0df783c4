//! Millions of devices with tags: holding them, deleting them, and letting them expire.

use std::fs;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use itertools::Itertools;
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::{Admin, Catalog, Order};

use super::tools::{acknowledgements_during, in_parallel, send, wait_until};
use crate::base::figure::{count, rounded};
use crate::base::http::{self, items};
use crate::base::mqtt::Publisher;
use crate::base::process::TIMEOUT;
use crate::config::Config;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::endpoint::Endpoint;
use crate::servers::gateway::Gateway;
use crate::workload::METRICS;

const DELETING_MAX: Duration = Duration::from_secs(60);
/// The catalog's keys of the reject log, which has a size of its own.
const REJECT_KEYS: &[&str] = &["reject/", "reject-index/", "reject-device/"];

pub fn tagged(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (devices, mut gateway) = (config.count(5_000_000, 500), start(config, &[])?);
    let mut micros = [0.0; 2];
    for (cost, numbers) in micros.iter_mut().zip([0..devices / 10, devices / 10..devices]) {
        for _ in 0..2 {
            report(gateway.endpoint, numbers.clone(), METRICS.len())?;
        }
        gateway.process.wait_until_idle(TIMEOUT)?;
        *cost = gateway.process.cpu_seconds()? * 1e6 / f64::from(2 * numbers.end);
    }
    // So that the kill leaves a log to replay.
    report(gateway.endpoint, 0..devices / 10, METRICS.len())?;
    let (peak, killed) = (gateway.process.peak_mib()?, Instant::now());
    gateway.restart()?;
    report(gateway.endpoint, 0..1, 1)?;
    let seconds = killed.elapsed().as_secs_f64();
    let last = http::get_json(&gateway.endpoint.url("latest", &[("device", &id(devices - 1))]))?;
    let [tags, metrics] =
        ["tags", "metrics"].map(|part| last["devices"][0][part].as_object().map(|all| all.len()));
    ensure!((tags, metrics) == (Some(2), Some(METRICS.len())), "the last device has {last}");

    let work = format!("Peak with {} devices of ten metrics and two tags", count(devices));
    runner.figure(("tagged-memory", work), (peak, "MiB"), AtMost(1024.0), "");
    runner.growth(Row::new("tagged-cpu", "Two points from each", "CPU µs a point"), micros);
    let row = ("tagged-restart", "From SIGKILL to the next acknowledgement");
    runner.figure(row, (seconds, "s"), AtMost(3.0), "");
    Ok(())
}

pub fn deletes(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (devices, mut gateway) = (config.count(2_000_000, 500), start(config, &[])?);
    let (endpoint, many) = (gateway.endpoint, config.count(10_000, 20));
    report(endpoint, 0..devices, 1)?;
    gateway.settle()?;
    let acks = acknowledgements_during(endpoint, || {
        in_parallel(8, 8, |job| delete(endpoint, job * (many / 8) * (devices / many) + 1))?;
        // The purge follows within seconds.
        std::thread::sleep(config.idle_time());
        gateway.process.wait_until_idle(TIMEOUT).map(drop)
    })?;
    let work = format!("The longest acknowledgement around 8 deletes among {}", count(devices));
    let note = format!("p50 {} ms", rounded(acks.millis(0.5)));
    runner.figure(("delete-ack", work), (acks.millis(1.0), "ms"), AtMost(50.0), note);

    let (started, done) = (Instant::now(), AtomicU32::new(0));
    in_parallel(16, many, |job| {
        if started.elapsed() < DELETING_MAX {
            delete(endpoint, job * (devices / many))?;
            done.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    })?;
    let (seconds, done) = (started.elapsed().as_secs_f64(), done.into_inner());
    let note = if done < many { format!("given up after {}", count(done)) } else { String::new() };
    let work = format!("Deleting {} of them, 16 requests at a time", count(many));
    runner.figure(("delete-many", work), (seconds, "s"), AtMost(10.0 * config.size), note);
    Ok(())
}

pub fn expired(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let mut gateway = start(config, &["--max-rejects", "64KiB"])?;
    let (endpoint, devices) = (gateway.endpoint, config.count(300_000, 200));
    // While the log has a message that any device may have sent, each delete leaves a note.
    let mut stranger = Publisher::connect(endpoint.mqtt, "stranger", TIMEOUT)?;
    stranger.publish_with(0, "no/rule", "1").and_then(|()| stranger.acknowledgement())?;
    let deleted = config.count(300, 30);
    report(endpoint, 0..deleted, 1)?;
    (0..deleted).try_for_each(|device| delete(endpoint, device))?;
    for _ in 0..config.count(3000, 200) {
        ensure!(http::post(&endpoint.write_url(), &[b'?'; 1000]).is_err(), "a bad line was stored");
    }
    let evicted = http::get_json(&endpoint.url("rejects", &[]))?["evicted"].as_u64();
    gateway.stop()?;
    let notes = (deleted as usize, "deleted/".into());
    ensure!(
        evicted > Some(0) && kinds_of_keys(&gateway)?.contains(&notes),
        "nothing could pile up"
    );

    let retention = config.pick("20s", "2s");
    gateway.restart_with(&["--retention", retention, "--confirm-retention", retention])?;
    report(endpoint, deleted..devices, 1)?;
    let list = endpoint.url("devices", &[("limit", "1")]);
    let is_empty = |page: serde_json::Value| items(&page["devices"]).count() == 0;
    let (_, gave_up) = wait_until(config, || http::get_json(&list).is_ok_and(is_empty));
    std::thread::sleep(config.idle_time());
    gateway.process.wait_until_idle(TIMEOUT)?;
    let bytes = gateway.stop()?;

    let kinds = kinds_of_keys(&gateway)?;
    let left: usize = kinds.iter().map(|(keys, _)| keys).sum();
    let kinds = kinds.iter().map(|(keys, kind)| format!("{keys} {kind}")).join(", ");
    let note = format!("{kinds}; {} bytes on disk. {gave_up}", count(bytes));
    let work = format!("In the catalog once {} tagged devices have expired", count(devices));
    runner.figure(("expired-keys", work), (left as f64, "keys"), AtMost(20.0), note.trim_end());
    Ok(())
}

/// How many keys a stopped gateway has under each prefix, but for the reject log's.
fn kinds_of_keys(gateway: &Gateway) -> Result<Vec<(usize, String)>> {
    let entries = tokio::runtime::Runtime::new()?.block_on(async {
        let options = Options { bulk_prefixes: REJECT_KEYS, ..Options::default() };
        let store = Embedded::open(gateway.data_folder(), options).await?;
        let entries = store.catalog_scan(vec![0]..vec![0xff], Order::Ascending, usize::MAX).await;
        store.close().await.and(entries)
    })?;
    let kind = |key: &[u8]| key.split_inclusive(|&byte| byte == b'/').next().map(<[u8]>::to_vec);
    let kinds = entries.iter().filter_map(|entry| String::from_utf8(kind(&entry.key)?).ok());
    Ok(kinds.filter(|kind| !REJECT_KEYS.contains(&&**kind)).dedup_with_count().collect())
}

fn start(config: &Config, flags: &[&str]) -> Result<Gateway> {
    Gateway::start_in(config, config.scratch()?, |serve, folder| {
        let file = folder.join("saltline.toml");
        serve.args(flags).args(["--max-devices", "100000000", "--config"]).arg(&file);
        Ok(fs::write(file, "[line_protocol]\ndevice_tags = ['site', 'model']")?)
    })
}

fn id(device: u32) -> String {
    format!("meter-{device:08}")
}

/// Sends a point of each device, with its tags.
fn report(gateway: Endpoint, devices: Range<u32>, metrics: usize) -> Result<()> {
    let field = |name| format!("{name}={}.{}", fastrand::u8(10..100), fastrand::u8(10..100));
    let fields = (0..997).map(|_| METRICS[..metrics].iter().map(field).join(",")).collect_vec();
    send(gateway, devices, |device| {
        let (site, model, fields) = (device % 1000, device % 7, &fields[device as usize % 997]);
        format!("m,device={},model=m{model},site=s{site} {fields}", id(device))
    })
}

fn delete(gateway: Endpoint, device: u32) -> Result<()> {
    http::delete(&gateway.url(&format!("devices/{}/points", id(device)), &[("from", "0")]))
        .map(drop)
}
