//! The memory that offline sessions and retained messages take.

use std::net::SocketAddr;
use std::thread;

use anyhow::{Context, Result, bail, ensure};

use crate::base::figure::count;
use crate::base::mqtt::{Client, PUBACK, Packet, Publisher, RETAIN, Session, ack_packet};
use crate::base::process::TIMEOUT;
use crate::load::subscribers::{Digest, Subscribers};
use crate::report::Row;
use crate::rows::{Runner, tolerate_peer_failure};
use crate::servers::broker::{Broker, PERSISTENT_MOSQUITTOS};
use crate::servers::gateway::{Gateway, SALTLINE};

const RETAINED_PER_DEVICE: u32 = 10;
/// Stays below the shortest usual listen queue.
const CLIENTS_AT_ONCE: u32 = 64;
const IN_FLIGHT: usize = 1000;

pub fn memory(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let fleet = Fleet { devices: config.count(100_000, 100) };
    let (sessions, retained) = (count(fleet.devices), count(fleet.devices * RETAINED_PER_DEVICE));
    let work =
        format!("Peak memory with {sessions} offline sessions and {retained} retained messages");
    let mut row = Row::new("broker-memory", work, "MiB");
    for _ in 0..config.runs(1) {
        let mut gateway = Gateway::start(config)?;
        fleet.leave(gateway.endpoint.mqtt)?;
        let before = gateway.process.peak_mib()?;
        gateway.restart()?;
        fleet.come_back(gateway.endpoint.mqtt)?;
        let peak = before.max(gateway.process.peak_mib()?);
        row.record(SALTLINE, peak).note("every message arrived, after SIGKILL");
        drop(gateway);

        let [peer, _] = PERSISTENT_MOSQUITTOS;
        let result = Broker::mosquitto(config, peer).and_then(|broker| {
            runner.report.add_server(&broker.info);
            fleet.leave(broker.address)?;
            fleet.come_back(broker.address)?;
            row.record(peer, broker.process.peak_mib()?).note("every message arrived");
            Ok(())
        });
        tolerate_peer_failure(peer, result, [&mut row])?;
    }
    runner.add_limited([(row, 512.0)]);
    Ok(())
}

/// Each device has a session in which a command waits, and retained discovery messages.
struct Fleet {
    devices: u32,
}

impl Fleet {
    fn leave(&self, address: SocketAddr) -> Result<()> {
        self.for_each(address, |client, device| Ok(client.subscribe(&command(device).0, 1)?))?;
        publish(address, 0, (0..self.devices).map(command))?;
        publish(address, RETAIN, self.retained())
    }

    /// Fails unless each device gets its command, and one subscriber all the retained messages.
    fn come_back(&self, address: SocketAddr) -> Result<()> {
        self.for_each(address, |client, device| {
            ensure!(client.is_resumed, "the session of device {device} is lost");
            let ((topic, payload), mut buffer) = (command(device), Vec::new());
            match client.receive(&mut buffer).context("a queued message did not arrive")? {
                Packet::Publish(got)
                    if got.topic == topic.as_bytes() && got.payload == payload.as_bytes() =>
                {
                    Ok(client.send(&ack_packet(PUBACK, got.id))?)
                }
                other => bail!("device {device} got {other:?} in place of its command"),
            }
        })?;
        let mut sent = Digest::default();
        self.retained().for_each(|(topic, text)| sent.add(topic.as_bytes(), text.as_bytes()));
        let subscriber = Subscribers::start(address, 1, Session::Clean, "homeassistant/#")?;
        subscriber.finish(sent.messages, || Ok(sent)).map(drop)
    }

    fn retained(&self) -> impl Iterator<Item = (String, String)> {
        (0..self.devices * RETAINED_PER_DEVICE).map(|number| {
            let (device, sensor) = (number / RETAINED_PER_DEVICE, number % RETAINED_PER_DEVICE);
            let payload = format!(
                r#"{{"name":"Sensor {sensor}","stat_t":"tele/plug{device}/SENSOR","uniq_id":"plug{device}-{sensor}","unit_of_meas":"W"}}"#
            );
            (format!("homeassistant/sensor/plug{device}/s{sensor}/config"), payload)
        })
    }

    /// Connects each device to its session for one `visit`.
    fn for_each(
        &self,
        address: SocketAddr,
        visit: impl Fn(&mut Client, u32) -> Result<()> + Sync,
    ) -> Result<()> {
        let share = &|first: u32| {
            for device in (first..self.devices).step_by(CLIENTS_AT_ONCE as usize) {
                let id = format!("plug{device}");
                let mut client = Client::connect(address, &id, Session::Persistent, TIMEOUT)?;
                visit(&mut client, device)?;
                client.disconnect()?;
            }
            anyhow::Ok(())
        };
        thread::scope(|scope| {
            let start = |first| scope.spawn(move || share(first));
            let threads = Vec::from_iter((0..CLIENTS_AT_ONCE).map(start));
            threads.into_iter().try_for_each(|one| one.join().ok().context("a client panicked")?)
        })
    }
}

/// Its topic and payload.
fn command(device: u32) -> (String, String) {
    (format!("cmnd/plug{device}/Dimmer"), (device % 101).to_string())
}

fn publish(
    address: SocketAddr,
    flags: u8,
    messages: impl Iterator<Item = (String, String)>,
) -> Result<()> {
    let (mut publisher, mut in_flight) = (Publisher::connect(address, "writer", TIMEOUT)?, 0);
    for (topic, payload) in messages {
        if in_flight == IN_FLIGHT {
            publisher.acknowledgement()?;
            in_flight -= 1;
        }
        publisher.publish_with(flags, &topic, &payload)?;
        in_flight += 1;
    }
    Ok((0..in_flight).try_for_each(|_| publisher.acknowledgement())?)
}
