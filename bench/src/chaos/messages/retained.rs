//! Retained messages, with a topic for each time in a ledger.

use anyhow::{Context, Result, bail};

use crate::base::mqtt::{Client, Packet, Publisher, RETAIN, Session};
use crate::chaos::ledger::{Ledger, Point};
use crate::chaos::plain::Route;

/// In the place of a time. It is the newest and sorts last, so it ends what a subscriber is sent.
const END: &str = "end";

/// One of discovery, which is no reject.
pub fn topic(ledger: &Ledger, time: impl std::fmt::Display) -> String {
    format!("homeassistant/sensor/{}/{time}/config", ledger.device)
}

/// Fails unless a new subscriber gets what was last acknowledged on each topic, or tried later.
pub fn check(ledger: &Ledger, route: Route) -> Result<()> {
    let mut publisher = Publisher::connect(route.mqtt, END, route.timeout)?;
    publisher.publish_with(RETAIN, &topic(ledger, END), "{}")?;
    publisher.acknowledgement()?;
    let mut client = Client::connect(route.mqtt, "retained", Session::Clean, route.timeout)?;
    client.subscribe(&topic(ledger, '+'), 0)?;
    let (mut stored, mut buffer) = (Vec::new(), Vec::new());
    loop {
        let message = match client.receive(&mut buffer)? {
            Packet::Publish(message) if message.flags & RETAIN != 0 => message,
            // Published live, by a connection that a stall has held up.
            Packet::Publish(_) => continue,
            other => bail!("a subscriber to retained messages got {other:?}"),
        };
        match str::from_utf8(message.topic)?.split('/').nth(3).context("a short topic")? {
            END => break,
            time => {
                let metrics = serde_json::from_slice(message.payload)?;
                stored.push(Point { ts: time.parse()?, metrics });
            }
        }
    }
    match &ledger.losses(&stored)?[..] {
        [] => Ok(()),
        lost @ [time, ..] => bail!(
            "{} acknowledged retained messages or removals are lost; {}",
            lost.len(),
            ledger.describe(*time, &stored)
        ),
    }
}
