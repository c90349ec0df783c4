//! One flipped bit in a segment of corrections.

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;

use super::tools::{send, wait_until};
use crate::base::figure::count;
use crate::base::http::{self, items};
use crate::report::Bound::AtMost;
use crate::rows::Runner;
use crate::servers::endpoint::buckets;
use crate::servers::gateway::Gateway;
use crate::workload::{SECOND, Workload};

/// Corrections are from this value on, and what they replace is below it.
const CORRECTED: u32 = 9000;

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let fleet = Workload::new(config.count(200, 4), 5000);
    if runner.wants("damage-answers") {
        let gateway = damaged(runner, &fleet)?;
        let (mut wrong, mut refused) = (0, 0_u32);
        // Twice, since the first query to meet the damage may be the only one that fails.
        for device in (0..fleet.devices).chain(0..fleet.devices) {
            for is_right in answers(&gateway, &fleet, device)? {
                wrong += u32::from(is_right == Some(false));
                refused += u32::from(is_right.is_none());
            }
        }
        let work = format!("Wrong answers with status 200, of {}", count(6 * fleet.devices));
        let note = format!("{refused} were refused");
        runner.figure(("damage-answers", work), (wrong.into(), "answers"), AtMost(0.0), note);
    }
    if runner.wants("damage-scrub") {
        let gateway = damaged(runner, &fleet)?;
        let url = http::url(gateway.endpoint.http, "/metrics", &[]);
        let is_found = |text: Vec<u8>| !String::from_utf8_lossy(&text).contains("damage_found 0");
        let (seconds, note) = wait_until(config, || http::get(&url).is_ok_and(is_found));
        let row = ("damage-scrub", "From the start until it is found without a query");
        runner.figure(row, (seconds, "s"), AtMost(60.0), note);
    }
    Ok(())
}

fn damaged(runner: &Runner, fleet: &Workload) -> Result<Gateway> {
    let mut gateway = Gateway::start(runner.config)?;
    let line = |least: u32, number: u32| {
        let time = fleet.start + i64::from(number / fleet.devices) * SECOND;
        let value = least + fastrand::Rng::with_seed(number.into()).u32(..100);
        format!("m,device={} v={value} {time}", fleet.device_id(number % fleet.devices))
    };
    send(gateway.endpoint, 0..fleet.points() as u32, |number| line(0, number))?;
    gateway.settle()?;
    let older = gateway.segments()?;
    send(gateway.endpoint, 0..fleet.points() as u32, |number| line(CORRECTED, number))?;
    gateway.stop()?;
    let newer = gateway.segments()?.into_iter().filter(|file| !older.contains(file));
    let largest = newer.max_by_key(|file| file.metadata().map_or(0, |file| file.len()));
    let file = largest.context("the corrections are in no segment")?;
    let mut bytes = fs::read(&file)?;
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes)?;
    gateway.restart()?;
    Ok(gateway)
}

/// Whether a device's aggregate, points and latest value are right. `None` for one that is refused for damage.
fn answers(gateway: &Gateway, fleet: &Workload, device: u32) -> Result<[Option<bool>; 3]> {
    let id = fleet.device_id(device);
    let ask = |path: &str, query: &[_]| match http::get_json(&gateway.endpoint.url(path, query)) {
        // An answer that meets the damage after it has begun is cut.
        Err(error) if ["damage", "broke off"].iter().any(|it| error.to_string().contains(it)) => {
            Ok(None)
        }
        answer => answer.map(Some),
    };
    let is_corrected = |value: &Value| value.as_u64() >= Some(CORRECTED.into());
    let query = [("device", &*id), ("from", "0"), ("fn", "count,min")];
    let aggregate = ask("aggregate", &query)?.map(|answer| {
        buckets(&answer).any(|all| all["count"] == fleet.rounds && is_corrected(&all["min"]))
    });
    let query = [("from", "0"), ("format", "columns"), ("epoch", "s")];
    let points = ask(&format!("devices/{id}/points"), &query)?.map(|answer| {
        let values = items(&answer["chunks"]).flat_map(|chunk| items(&chunk["metrics"]["m.v"]));
        values.filter(|value| is_corrected(value)).count() == fleet.rounds as usize
    });
    let latest = ask(&format!("devices/{id}/latest"), &[])?;
    let latest = latest.map(|answer| is_corrected(&answer["metrics"]["m.v"]["value"]));
    Ok([aggregate, points, latest])
}
