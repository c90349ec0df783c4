//! Asking a gateway what it holds, and what it says that it has lost.

use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::ledger::Point;
use crate::base::http;
use crate::base::process::Process;

#[derive(Clone, Copy)]
pub struct Reader(pub SocketAddr);

/// As the gateway has recorded it.
#[derive(Debug, PartialEq)]
pub struct Loss {
    pub id: u64,
    pub cause: String,
    /// With no device, it is of any.
    gaps: Vec<(Option<String>, Range<i64>)>,
}

impl Loss {
    pub fn times_of<'a>(&'a self, device: &'a str) -> impl Iterator<Item = &'a Range<i64>> {
        let own = self.gaps.iter().filter(move |(id, _)| id.as_ref().is_none_or(|id| id == device));
        own.map(|(_, times)| times)
    }

    /// Whether all that it may have cost is from before `time`.
    pub fn ends_before(&self, time: i64) -> bool {
        self.gaps.iter().all(|(_, times)| times.end <= time)
    }

    pub fn is_of_any_device(&self) -> bool {
        self.gaps.iter().any(|(id, _)| id.is_none())
    }
}

/// A device's points.
pub struct Answer {
    pub points: Vec<Point>,
    /// Whether the gateway gave them only when asked for a partial answer.
    pub is_partial: bool,
}

impl Reader {
    /// Null for a 404.
    pub fn get(self, path: &str, query: &[(&str, &str)]) -> Result<Value> {
        let body = http::get_if_found(&http::url(self.0, path, query))?;
        Ok(body.map(|body| serde_json::from_slice(&body)).transpose()?.unwrap_or_default())
    }

    pub fn points(self, device: &str) -> Result<Answer> {
        let path = format!("/api/v1/devices/{device}/points");
        let query = [("from", "0"), ("epoch", "ns"), ("partial", "true")];
        let (mut answer, is_partial) = match self.get(&path, &query[..2]) {
            Err(refusal) if is_loss(&refusal) => (self.get(&path, &query)?, true),
            whole => (whole?, false),
        };
        let is_marked = http::items(&answer["partial"]).next().is_some();
        ensure!(is_marked == is_partial, "a partial answer of {device} is not marked as one");
        let points = answer.get_mut("points").map(Value::take).map(serde_json::from_value);
        Ok(Answer { points: points.transpose()?.unwrap_or_default(), is_partial })
    }

    pub fn losses(self) -> Result<Vec<Loss>> {
        let nanos = |time: &Value| {
            let time: jiff::Timestamp = time.as_str().context("a gap lacks a time")?.parse()?;
            anyhow::Ok(time.as_nanosecond() as i64)
        };
        let gap = |gap: &Value| {
            Ok((gap["device"].as_str().map(String::from), nanos(&gap["from"])?..nanos(&gap["to"])?))
        };
        let loss = |loss: &Value| {
            Ok(Loss {
                id: loss["id"].as_u64().context("a loss has no id")?,
                cause: loss["cause"].as_str().unwrap_or_default().into(),
                gaps: http::items(&loss["gaps"]).map(gap).collect::<Result<_>>()?,
            })
        };
        http::items(&self.get("/api/v1/losses", &[])?["losses"]).map(loss).collect()
    }

    pub fn accept(self, loss: &Loss) -> Result<()> {
        let url = http::url(self.0, &format!("/api/v1/losses/{}/accept", loss.id), &[]);
        http::post(&url, b"").map(drop)
    }

    /// False if nothing is known of the device.
    pub fn delete(self, device: &str, times: &Range<i64>) -> Result<bool> {
        let (from, to) = (times.start.to_string(), times.end.to_string());
        let range = [("from", &*from), ("to", &*to)];
        let range = if times.end == i64::MAX { &range[..1] } else { &range };
        match http::delete(&http::url(self.0, &format!("/api/v1/devices/{device}/points"), range)) {
            Err(error) if error.to_string().contains("answered 404") => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    pub fn write(self, device: &str, json: &str) -> Result<()> {
        let url = http::url(self.0, &format!("/api/v1/devices/{device}/points"), &[]);
        http::post(&url, json.as_bytes()).map(drop)
    }

    pub fn backup(self) -> Result<Vec<u8>> {
        http::get(&http::url(self.0, "/api/v1/backup", &[]))
    }
}

/// Whether a query was refused because it overlaps a loss.
pub fn is_loss(error: &anyhow::Error) -> bool {
    error.to_string().contains("damage may have cost")
}

/// `saltline serve` on free ports.
pub fn serve(program: &Path, data: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("serve").arg("--data").arg(data);
    command.args(["--mqtt", "127.0.0.1:0", "--http", "127.0.0.1:0", "--max-future", "2d"]);
    command
}

/// Waits for the MQTT address and the HTTP one in its log.
pub fn addresses(gateway: &mut Process) -> Result<(SocketAddr, Reader)> {
    let ready_on = |log: &str| {
        let (line, _) = log.split_once("ready on mqtt://")?.1.split_once('\n')?;
        let (mqtt, http) = line.split_once(" and http://")?;
        Some((mqtt.parse().ok()?, Reader(http.parse().ok()?)))
    };
    gateway.wait_for(|process| ready_on(&process.output())).context("the gateway did not start")
}
